"""Writes the rows of one CSV file in the other formats, each by a writer that is not ours."""

import bz2
import json
import lzma
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import fastavro
import pyarrow
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

MOST_SHEET_ROWS = 1_048_575
TYPES = {
    "customer": pyarrow.int32(),
    "placed": pyarrow.timestamp("us", "UTC"),
    "amount": pyarrow.decimal128(12, 2),
    "note": pyarrow.string(),
}
# The logical types for decimals and times are left out, since DuckDB and Sling each fail on one.
AVRO_TYPES = {
    "id": "long",
    "token": "string",
    "customer": "int",
    "placed": "string",
    "amount": "double",
    "status": "string",
    "note": "string",
}


def _table(csv: Path) -> Any:
    return pyarrow.csv.read_csv(csv, convert_options=pyarrow.csv.ConvertOptions(column_types=TYPES))


def _rows(csv: Path) -> Iterator[dict[str, Any]]:
    for batch in _table(csv).to_batches():
        yield from batch.to_pylist()


def _json(csv: Path, path: Path) -> None:
    with path.open("w") as file:
        for number, row in enumerate(_rows(csv)):
            text = json.dumps(row | {"amount": float(row["amount"])}, default=str)
            file.write(("," if number else "[") + text)
        file.write("]")


def _avro(csv: Path, path: Path) -> None:
    fields = [{"name": name, "type": kind} for name, kind in AVRO_TYPES.items()]
    rows = (
        row | {"placed": str(row["placed"]), "amount": float(row["amount"])} for row in _rows(csv)
    )
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, rows, "snappy")


def _arrow(csv: Path, path: Path) -> None:
    table, packing = _table(csv), pyarrow.ipc.IpcWriteOptions(compression="lz4")
    with pyarrow.ipc.new_file(path, table.schema, options=packing) as writer:
        writer.write_table(table)


def _xlsx(csv: Path, path: Path) -> None:
    with xlsxwriter.Workbook(
        path, {"remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    ) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, AVRO_TYPES)
        for number, row in enumerate(islice(_rows(csv), MOST_SHEET_ROWS), 1):
            sheet.write_row(number, 0, row.values())


def _zip(csv: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        archive.write(csv, "rows.csv")


def _tar(csv: Path, path: Path) -> None:
    with tarfile.open(path, "w:gz", compresslevel=3) as archive:
        archive.add(csv, "rows.csv")


def _packed(opener: Callable[[Path], Any]) -> Callable[[Path, Path], None]:
    def write(csv: Path, path: Path) -> None:
        with csv.open("rb") as plain, opener(path) as packed:
            shutil.copyfileobj(plain, packed)

    return write


WRITERS: dict[str, Callable[[Path, Path], None]] = {
    "json": _json,
    "avro": _avro,
    "arrow": _arrow,
    "xlsx": _xlsx,
    "zip": _zip,
    "tar.gz": _tar,
    "csv.xz": _packed(lambda path: lzma.open(path, "wb", preset=1)),  # noqa: SIM115
    "csv.bz2": _packed(lambda path: bz2.open(path, "wb")),  # noqa: SIM115
    "parquet": lambda csv, path: pyarrow.parquet.write_table(_table(csv), path, 131_072),
}


def converted(csv: Path, kind: str) -> Path:
    path = csv.with_suffix(f".{kind}")
    if not path.exists():
        WRITERS[kind](csv, unfinished := csv.with_name(f"unfinished.{kind}"))
        unfinished.rename(path)
    return path


def divided(csv: Path, rows: int, count: int) -> Path:
    """A folder of so many files, each with the header."""
    folder = csv.with_name(f"{csv.stem}-in-{count}")
    if not folder.exists():
        (unfinished := csv.with_name("unfinished")).mkdir(exist_ok=True)
        with csv.open() as lines:
            header = next(lines)
            for number in range(count):
                share = rows * (number + 1) // count - rows * number // count
                (unfinished / f"{number:06}.csv").write_text(header + "".join(islice(lines, share)))
        unfinished.rename(folder)
    return folder
