"""The command lines of the loaders. Each loads table `t`."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from database import Database, literal
from dataset import Dataset
from shapes import Shape

HEADRACE = "headrace"
PSQL = "psql"
PARALLEL_COPY = "timescaledb-parallel-copy"
PGLOADER = "pgloader"
DUCKDB = "duckdb"
CEILING = "ceiling"
ADBC = "adbc_ingest"
PGPQ = "pgpq"
PSYCOPG = "psycopg"
TO_SQL = "to_sql"
DLT = "dlt"
SLING = "sling"
NAMES = (
    HEADRACE,
    PSQL,
    PARALLEL_COPY,
    PGLOADER,
    DUCKDB,
    DLT,
    SLING,
    ADBC,
    PGPQ,
    PSYCOPG,
    TO_SQL,
    CEILING,
)

DUCKDB_PEER = Path(__file__).with_name("duckdb_peer.py")

Commands = list[list[str]]  # run side by side


def _fed(file: Path, command: list[str]) -> list[str]:
    """Gives the command the file's text on standard input."""
    path, rest = shlex.quote(str(file)), shlex.join(command)
    return [
        "sh",
        "-c",
        f"gzip -dc {path} | {rest}" if file.suffix == ".gz" else f"exec {rest} <{path}",
    ]


@dataclass(frozen=True)
class Contenders:
    db: Database
    workers: int
    headrace_program: Path
    parallel_copy_program: str

    def headrace(self, shape: Shape, file: Path, *flags: str) -> Commands:
        if shape.null and ".csv" in file.suffixes:
            flags = (*flags, "--null-as", shape.null)
        # No peer analyzes its table.
        target = ["--target", "t", "--db", self.db.conninfo, "--no-analyze"]
        return [[str(self.headrace_program), "load", str(file), *target, "--json", *flags]]

    def python(self, loader: str, form: str, data: Dataset, processes: int) -> Commands:
        script = Path(__file__).with_name("python_loaders.py")
        arguments = [loader, form, str(data.parquet()), self.db.conninfo, str(processes)]
        return [[sys.executable, str(script), *arguments]]

    def psql(self, shape: Shape, file: Path) -> Commands:
        return [_fed(file, self.db.psql(rf"\copy t FROM pstdin ({shape.csv_options})"))]

    def psql_upsert(self, shape: Shape, file: Path) -> Commands:
        changes = ", ".join(f"{c} = excluded.{c}" for c in shape.columns if c != shape.key)
        return [
            self.db.psql(
                "CREATE TEMP TABLE staging (LIKE t)",
                rf"\copy staging FROM {literal(file)} ({shape.csv_options})",
                f"INSERT INTO t TABLE staging ON CONFLICT ({shape.key}) DO UPDATE SET {changes}",
            )
        ]

    def parallel_copy(self, shape: Shape, file: Path) -> Commands:
        command = [
            self.parallel_copy_program,
            f"--connection={self.db.conninfo}",
            "--table=t",
            "--skip-header",
            f"--copy-options=CSV NULL '{shape.null}'",
            f"--workers={self.workers}",
        ]
        return [_fed(file, command)]

    def pgloader(self, shape: Shape, file: Path, scratch: Path) -> Commands:
        uri = "postgresql://{user}@{host}:{port}/{dbname}".format(
            **conninfo_to_dict(self.db.conninfo)
        )
        null = f" [null if '{shape.null}']" if shape.null else ""
        fields = ", ".join(name + null for name in shape.columns)
        script = scratch / "pgloader.load"
        script.write_text(f"""
            LOAD CSV FROM stdin WITH ENCODING UTF8 HAVING FIELDS ({fields})
            INTO {uri} TARGET TABLE t
            WITH skip header = 1, fields terminated by ',', keep unquoted blanks,
                fields escaped by double-quote, on error stop,
                workers = {2 * self.workers}, concurrency = {self.workers};
        """)
        # Its default heap is too small for long rows.
        options = ["--dynamic-space-size", "8192", "--quiet", "--root-dir", f"{scratch}/"]
        return [_fed(file, [PGLOADER, *options, str(script)])]

    def duckdb(self, shape: Shape, file: Path) -> Commands:
        return [[sys.executable, str(DUCKDB_PEER), str(file), shape.null, self.db.conninfo]]

    def ceiling(self, data: Dataset) -> Commands:
        """The server's share of the work alone: the rows are binary already."""
        return [
            self.db.psql(rf"\copy t FROM {literal(part)} (FORMAT binary)")
            for part in data.binary_parts(self.workers)
        ]
