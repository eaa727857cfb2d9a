"""Fixtures for the tests that drive the programs. Run them under scripts/with-postgres."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from throwaway_postgres import ThrowawayPostgres

pytest.register_assert_rewrite("support")

from earlier import FOLDERS, Release  # noqa: E402
from support import PRESET, ROOT, succeeds, wait_until  # noqa: E402


class Database:
    """Every call uses a new connection, so it survives restarts and holds no connection slot."""

    def __init__(self, conninfo):
        self.conninfo = conninfo

    @property
    def name(self):
        return conninfo_to_dict(self.conninfo)["dbname"]

    @property
    def environment(self):
        """Variables under which a program connects here by default."""
        return os.environ | {"PGDATABASE": self.name}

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

    def table(self, name="t"):
        """Every row, in the order of the first column and then of the rest."""
        return self.rows(f"SELECT * FROM {name} AS whole_row ORDER BY 1, whole_row::text")

    def texts(self, name="t"):
        """Like `table`, with each value as the server prints it."""
        with self.connect() as connection:
            query = (
                f"COPY (SELECT * FROM {name} AS whole_row ORDER BY 1, whole_row::text) TO STDOUT"
            )
            with connection.cursor().copy(query) as copy:
                return list(copy.rows())

    def types(self, name="t"):
        query = """SELECT format_type(atttypid, atttypmod) FROM pg_attribute
                   WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
        return [kind for (kind,) in self.rows(query, [name])]

    def exists(self, name="t"):
        return self.value("SELECT to_regclass(%s) IS NOT NULL", [name])

    def with_options(self, **options):
        """The conninfo, with these keywords added or replaced."""
        return make_conninfo(self.conninfo, **options)


class OwnServer(ThrowawayPostgres):
    @property
    def db(self):
        return Database(self.conninfo)

    def freeze_as_standby_of(self, primary):
        """Becomes a standby with the primary's present data, and hears nothing after that."""
        self.stop()
        primary.stop()
        shutil.rmtree(self.data_dir)
        subprocess.run(["cp", "-a", primary.data_dir, self.data_dir], check=True)
        self.write_file("standby.signal", "")
        primary.start()
        self.start()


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


def cluster_named_by(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} names no cluster")
    return Database(os.environ[variable])


@pytest.fixture
def mpp():
    """A new database on the Greenplum cluster that HEADRACE_TEST_MPP names, for a superuser."""
    server = cluster_named_by("HEADRACE_TEST_MPP")
    name = f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE DATABASE {name}")
    yield Database(server.with_options(dbname=name))
    server.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
    )
    server.execute(f"DROP DATABASE {name}")


@pytest.fixture
def citus():
    """A new schema on the cluster that HEADRACE_TEST_CITUS names, which has at least two workers."""
    server = cluster_named_by("HEADRACE_TEST_CITUS")
    name = f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE SCHEMA {name}")
    yield Database(server.with_options(options=f"-csearch_path={name}"))
    server.execute(f"DROP SCHEMA {name} CASCADE; DROP SCHEMA IF EXISTS headrace CASCADE")


@pytest.fixture(scope="session")
def headrace():
    path = ROOT / "build" / PRESET / "bin/headrace"
    if not path.exists():
        pytest.fail(f"{path} is missing. Run: scripts/build", pytrace=False)
    return path


@pytest.fixture(autouse=True)
def sanitizer_reports(monkeypatch, tmp_path_factory):
    """A report fails the test, also if it comes from a program that the test kills or expects to fail."""
    if PRESET == "release":
        yield
        return
    folder = tmp_path_factory.mktemp("sanitizer")
    common = f"log_path={folder}/report"
    monkeypatch.setenv("ASAN_OPTIONS", common)
    monkeypatch.setenv("UBSAN_OPTIONS", f"{common}:print_stacktrace=1")
    monkeypatch.setenv("TSAN_OPTIONS", f"{common}:suppressions={ROOT}/tests/tsan.supp")
    yield
    if reports := [path.read_text()[:8000] for path in folder.iterdir()]:
        pytest.fail("\n".join(reports), pytrace=False)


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


class Running(subprocess.Popen):
    """A load in the background. Its output goes to files, so it never waits for a reader."""

    def __init__(self, command, folder):
        name = uuid.uuid4().hex
        self.outputs = folder / f"{name}.out", folder / f"{name}.err"
        with self.outputs[0].open("wb") as out, self.outputs[1].open("wb") as err:
            super().__init__(command, stdin=subprocess.PIPE, stdout=out, stderr=err)

    def feed(self, text):
        self.stdin.write(text.encode())
        self.stdin.flush()

    def result(self, timeout=60):
        """Waits for the end, and leaves standard input open."""
        self.wait(timeout)
        texts = (path.read_text(errors="replace") for path in self.outputs)
        return subprocess.CompletedProcess(self.args, self.returncode, *texts)


@pytest.fixture
def start(headrace, db, tmp_path):
    """Like `load`, but returns at once."""
    with ExitStack() as processes:

        def run(*args, conninfo=db.conninfo):
            command = [headrace, "load", *map(str, args), "--db", conninfo]
            process = processes.enter_context(Running(command, tmp_path))
            processes.callback(process.kill)
            return process

        yield run


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes exactly as given, and returns the path."""

    def save(content, name="input.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def load_text(load, write):
    """Saves text or bytes as a file, and loads it into `t`."""

    def run(content, *args, name="input.csv", **options):
        return load(write(content, name), "--target", "t", *args, **options)

    return run


@pytest.fixture
def load_rejecting(load, tmp_path):
    """Loads a file into `t` with no limit on bad rows, and returns them in line order."""

    def run(source, *args, **options):
        path = tmp_path / "rejects.jsonl"
        flags = ["--max-errors", "unlimited", "--reject-file", path, "--json"]
        result = load(source, "--target", "t", *flags, *args, **options)
        assert result.returncode in (0, 3), result.stderr
        rejects = [json.loads(line) for line in path.read_bytes().splitlines()]
        assert result.returncode == (3 if rejects else 0)
        assert json.loads(result.stdout)["rows_rejected"] == len(rejects)
        return sorted(rejects, key=lambda reject: (reject["input"], reject["line"]))

    return run


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def release(request, db):
    return Release(request.param, db)


@pytest.fixture
def role(db):
    """The name of a new role that may log in, and do nothing else."""
    name = f"role_{uuid.uuid4().hex}"
    db.execute(f"CREATE ROLE {name} LOGIN")
    yield name
    db.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.fixture
def own_server():
    """Starts servers that a test may restart or configure. Takes ThrowawayPostgres's arguments."""
    with ExitStack() as servers:
        yield lambda *args, **options: servers.enter_context(OwnServer(*args, **options))


@pytest.fixture(scope="session")
def server_with_extensions():
    folder = succeeds(ROOT / "scripts/env", "--postgres-extensions").strip()
    with OwnServer(bin_dir=Path(folder)) as server:
        server.db.execute("CREATE DATABASE extended")
        Database(server.db.with_options(dbname="extended")).execute(
            """CREATE SCHEMA elsewhere; CREATE EXTENSION vector SCHEMA elsewhere;
               CREATE EXTENSION postgis; CREATE EXTENSION hstore"""
        )
        yield server


@pytest.fixture
def extended(server_with_extensions):
    """A new database with PostGIS and hstore, and with pgvector in the schema `elsewhere`."""
    server, name = server_with_extensions.db, f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE DATABASE {name} TEMPLATE extended")
    yield Database(server.with_options(dbname=name))
    server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def pgbouncer(db, request):
    """The conninfo of a PgBouncer in transaction mode, whose pool size is the parameter."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not program and os.environ.get("CI") != "true":
        pytest.skip("pgbouncer is not installed")
    assert program, "pgbouncer is not installed"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    conninfo = db.with_options(host="127.0.0.1", port=port)
    # PgBouncer refuses to run as root.
    account = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None

    def answers():
        try:
            psycopg.connect(conninfo).close()
        except psycopg.OperationalError:
            return False
        return True

    with tempfile.NamedTemporaryFile("w", suffix=".ini", dir="/tmp") as settings:
        Path(settings.name).chmod(0o644)
        settings.write(
            f"[databases]\n{conninfo_to_dict(db.conninfo)['dbname']} = {db.conninfo}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {request.param}\n"
        )
        settings.flush()
        with subprocess.Popen([program, settings.name], user=account) as process:
            try:
                wait_until(answers, "PgBouncer")
                yield conninfo
            finally:
                process.kill()
