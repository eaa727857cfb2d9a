"""Fixtures for the tests that drive the programs. Run them under scripts/with-postgres."""

import os
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from throwaway_postgres import ThrowawayPostgres

ROOT = Path(__file__).resolve().parent.parent


class Database:
    """Every call uses a new connection, so it survives restarts and holds no connection slot."""

    def __init__(self, conninfo):
        self.conninfo = conninfo

    def connect(self, *, autocommit=True, **options):
        return psycopg.connect(self.conninfo, autocommit=autocommit, **options)

    def execute(self, sql, params=None):
        with self.connect() as connection:
            connection.execute(sql, params)

    def rows(self, sql, params=None):
        with self.connect() as connection:
            return connection.execute(sql, params).fetchall()

    def value(self, sql, params=None):
        [(value,)] = self.rows(sql, params)
        return value


class OwnServer(ThrowawayPostgres):
    @property
    def db(self):
        return Database(self.conninfo)


@pytest.fixture
def db():
    """A new, empty database on the server that the PG* variables name."""
    if "PGHOST" not in os.environ:
        pytest.fail("PGHOST is not set. Run: scripts/with-postgres pytest", pytrace=False)
    server = Database("")
    name = f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE DATABASE {name}")
    address = {key: os.environ.get(f"PG{key.upper()}") for key in ("host", "port", "user")}
    yield Database(make_conninfo(dbname=name, **address))
    server.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def headrace():
    path = ROOT / "build/release/bin/headrace"
    if not path.exists():
        pytest.fail(f"{path} is missing. Run: scripts/build", pytrace=False)
    return path


@pytest.fixture
def load(headrace, db):
    """Runs `headrace load` into `db`, or into `conninfo`. `stdin` is text or bytes."""

    def run(*args, stdin=None, timeout=60, conninfo=db.conninfo):
        result = subprocess.run(
            [headrace, "load", *map(str, args), "--db", conninfo],
            input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
            capture_output=True,
            timeout=timeout,
        )
        result.stdout = result.stdout.decode(errors="replace")
        result.stderr = result.stderr.decode(errors="replace")
        return result

    return run


@pytest.fixture
def own_server():
    """Starts servers that a test may restart or configure. Takes ThrowawayPostgres's arguments."""
    with ExitStack() as servers:
        yield lambda *args, **options: servers.enter_context(OwnServer(*args, **options))
