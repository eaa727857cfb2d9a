"""The command lines of the loaders. Each loads table `t`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from database import Database, literal
from dataset import Dataset
from shapes import Shape

HEADRACE = "headrace"
PSQL = "psql"
PARALLEL_COPY = "timescaledb-parallel-copy"
CEILING = "ceiling"
ADBC = "adbc_ingest"
PGPQ = "pgpq"
PSYCOPG = "psycopg"
TO_SQL = "to_sql"
NAMES = (HEADRACE, PSQL, PARALLEL_COPY, ADBC, PGPQ, PSYCOPG, TO_SQL, CEILING)

Commands = list[list[str]]  # run side by side


@dataclass(frozen=True)
class Contenders:
    db: Database
    workers: int
    headrace_program: Path
    parallel_copy_program: str

    def headrace(self, shape: Shape, file: Path, *flags: str) -> Commands:
        if shape.null and file.suffix == ".csv":
            flags = (*flags, "--null-as", shape.null)
        target = ["--target", "t", "--db", self.db.conninfo]
        return [[str(self.headrace_program), "load", str(file), *target, "--json", *flags]]

    def python(self, loader: str, form: str, data: Dataset) -> Commands:
        script = Path(__file__).with_name("python_loaders.py")
        return [[sys.executable, str(script), loader, form, str(data.parquet()), self.db.conninfo]]

    def psql(self, shape: Shape, file: Path) -> Commands:
        return [self.db.psql(rf"\copy t FROM {literal(file)} ({shape.csv_options})")]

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
        return [
            [
                self.parallel_copy_program,
                f"--connection={self.db.conninfo}",
                "--table=t",
                f"--file={file}",
                "--skip-header",
                f"--copy-options=CSV NULL '{shape.null}'",
                f"--workers={self.workers}",
            ]
        ]

    def ceiling(self, data: Dataset) -> Commands:
        """The server's share of the work alone: the rows are binary already."""
        return [
            self.db.psql(rf"\copy t FROM {literal(part)} (FORMAT binary)")
            for part in data.binary_parts(self.workers)
        ]
