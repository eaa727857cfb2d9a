"""The benchmark's own, untimed, work on the server."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from delay import delayed

PSQL = ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]


class Contents(NamedTuple):
    """What a table holds, in whatever order."""

    rows: int
    checksum: int


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


class Database:
    def __init__(self, conninfo: str) -> None:
        self.conninfo = conninfo

    @contextmanager
    def seen_from_afar(self, round_trip: float) -> Iterator["Database"]:
        if round_trip == 0:
            yield self
            return
        with delayed(int(conninfo_to_dict(self.conninfo)["port"] or 0), round_trip) as port:
            yield Database(make_conninfo(self.conninfo, port=port))

    def psql(self, *commands: str) -> list[str]:
        """The command line that runs `commands` in one session."""
        return [*PSQL, self.conninfo, *(f"--command={command}" for command in commands)]

    def run(self, *commands: str) -> None:
        subprocess.run(self.psql(*commands), check=True, stdout=subprocess.DEVNULL)

    def row(self, query: str) -> tuple[Any, ...]:
        with psycopg.connect(self.conninfo) as connection:
            [row] = connection.execute(query).fetchall()
            return row

    def contents(self, table: str) -> Contents:
        def summed(hashed: str) -> tuple[Any, ...]:
            return self.row(f"SELECT count(*), coalesce(sum({hashed}), 0) FROM {table} r")

        try:
            rows, checksum = summed("hash_record_extended(r, 0)")
        except psycopg.errors.UndefinedFunction:
            # The types of extensions have no such hash. Such a table has an id, and then one more
            # column, whose bytes follow the oid of its type.
            rows, checksum = summed("hashtextextended(md5(substr(record_send(r), 25)), 0) + id")
        return Contents(rows, int(checksum))
