"""One shape's rows in every form that is loaded. Each file is made on first use, and kept."""

import gzip
import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import flights
import parquet
from database import Contents, Database, literal
from shapes import Shape

SPOILED_ONE_IN = 1000


class Dataset:
    def __init__(self, shape: Shape, scale: float, db: Database, cache: Path) -> None:
        self.shape = shape
        self.db = db
        least = min(SPOILED_ONE_IN, shape.rows) if shape.generator else shape.rows
        self.rows = max(least, round(shape.rows * scale)) if least < shape.rows else least
        definition = hashlib.sha256(repr(shape).encode()).hexdigest()[:8]
        self._folder = cache / f"{shape.name}-{self.rows}-{definition}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._has_reference = False

    def csv(self) -> Path:
        def generate(path: Path) -> None:
            query = (
                f"SELECT * FROM (SELECT {self.shape.generator}"
                f" FROM generate_series(0, {self.rows - 1}) i) g ({', '.join(self.shape.columns)})"
            )
            self.db.run("SELECT setseed(0.42)", _copy_out(query, path, self.shape.csv_options))

        return self._cached("rows.csv", generate if self.shape.generator else flights.download)

    def gzip(self) -> Path:
        def pack(path: Path) -> None:
            with self.csv().open("rb") as rows, gzip.open(path, "wb", compresslevel=6) as out:
                shutil.copyfileobj(rows, out, 1 << 20)

        return self._cached("rows.csv.gz", pack)

    def parquet(self) -> Path:
        return self._cached("rows.parquet", lambda to: parquet.convert(self.shape, self.csv(), to))

    def jsonl(self) -> Path:
        # JSON never holds these control characters raw, so CSV quotes nothing.
        options = r"FORMAT csv, DELIMITER E'\x01', QUOTE E'\x02'"
        return self._export("rows.jsonl", "SELECT to_json(reference) FROM reference", options)

    def binary_parts(self, count: int) -> list[Path]:
        size = -(-self.rows // count)
        return [
            self._export(
                f"part-{part + 1}-of-{count}.bin",
                f"SELECT * FROM reference OFFSET {part * size} LIMIT {size}",
            )
            for part in range(count)
        ]

    def stale_half(self) -> Path:
        """Every other row, in binary, with one value changed so that a missed update shows."""
        values = [
            f"{name} + 1" if name == self.shape.integer else name for name in self.shape.columns
        ]
        numbered = "SELECT *, row_number() OVER () AS n FROM reference"
        return self._export(
            "stale-half.bin", f"SELECT {', '.join(values)} FROM ({numbered}) r WHERE n % 2 = 0"
        )

    def spoiled(self, value: str) -> Path:
        """The CSV file, with one row in a thousand spoiled in its integer column.

        The text there is `value` and the row's number, so that no two are the same.
        """
        return self._cached(f"spoiled-by-{value}.csv", lambda path: self._spoil(path, value))

    def repeated(self, times: int, path: Path) -> None:
        with self.csv().open("rb") as source, path.open("wb") as out:
            header = source.readline()
            out.write(header)
            for _ in range(times):
                source.seek(len(header))
                shutil.copyfileobj(source, out, 1 << 20)

    def contents(self) -> Contents:
        """What psql's \\copy makes of the CSV file."""

        def measure() -> Contents:
            self._load_reference()
            return self.db.contents("reference")

        return self._cached_contents("contents.json", measure)

    def unspoiled_contents(self) -> Contents:
        """What psql's \\copy makes of the rows that `spoiled` leaves alone."""

        def measure() -> Contents:
            path = self._folder / f"unspoiled.{os.getpid()}"
            self._spoil(path, None)
            self._load("unspoiled", path)
            path.unlink()
            return self.db.contents("unspoiled")

        return self._cached_contents("unspoiled-contents.json", measure)

    def drop_tables(self) -> None:
        self.db.run("DROP TABLE IF EXISTS reference, unspoiled")
        self._has_reference = False

    def _spoil(self, path: Path, value: str | None) -> None:
        column = list(self.shape.columns).index(self.shape.integer)
        with self.csv().open("rb") as source, path.open("wb") as out:
            for number, line in enumerate(source):
                if number % SPOILED_ONE_IN != SPOILED_ONE_IN // 2:
                    out.write(line)
                elif value is not None:
                    fields = line.split(b",", column + 1)
                    fields[column] = f"{value}{number}".encode()
                    out.write(b",".join(fields))

    def _load(self, table: str, csv: Path) -> None:
        self.db.run(
            self.shape.create(table),
            f"ALTER TABLE {table} SET UNLOGGED",
            rf"\copy {table} FROM {literal(csv)} ({self.shape.csv_options})",
        )

    def _load_reference(self) -> None:
        if not self._has_reference:
            self._load("reference", self.csv())
            self._has_reference = True

    def _export(self, name: str, query: str, options: str = "FORMAT binary") -> Path:
        def export(path: Path) -> None:
            self._load_reference()
            # Every scan must see the rows in the file's order.
            self.db.run(
                "SET synchronize_seqscans = off",
                "SET max_parallel_workers_per_gather = 0",
                _copy_out(query, path, options),
            )

        return self._cached(name, export)

    def _cached_contents(self, name: str, measure: Callable[[], Contents]) -> Contents:
        path = self._cached(name, lambda to: to.write_text(json.dumps(measure())))
        return Contents(*json.loads(path.read_text()))

    def _cached(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self._folder / name
        if not path.exists():
            partial = self._folder / f"{name}.{os.getpid()}"
            try:
                make(partial)
                partial.rename(path)
            finally:
                partial.unlink(missing_ok=True)
        return path


def _copy_out(query: str, path: Path, options: str) -> str:
    # A backslash command ends at the first newline.
    return rf"\copy ({query.replace('\n', ' ')}) TO {literal(path)} ({options})"
