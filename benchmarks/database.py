"""The benchmark's own, untimed, work on the server."""

import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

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
        rows, checksum = self.row(
            f"SELECT count(*), coalesce(sum(hash_record_extended(r, 0)), 0) FROM {table} r"
        )
        return Contents(rows, int(checksum))
