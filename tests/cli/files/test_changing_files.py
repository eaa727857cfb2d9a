"""A file that changes while it is being read fails the load."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import NUMBERED_TABLE, Gate, body, numbered, refused, report

ROWS = 400_000


def cut(path):
    os.truncate(path, path.stat().st_size * 3 // 4)


def rewrite(path):
    with path.open("r+b") as file:
        file.write(path.read_bytes())


def append(path):
    with path.open("ab") as file:
        file.write(b"12")


@pytest.mark.parametrize("change", [cut, rewrite, append])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_that_changes_is_not_loaded_nor_noted_as_loaded(
    db, load, start, write, kind, change
):
    db.execute(NUMBERED_TABLE)
    path = write(numbered(ROWS), f"a.{kind}")
    if kind == "parquet":
        table = pa.table({"id": range(1, ROWS + 1), "body": map(body, range(ROWS))})
        pq.write_table(table, path, row_group_size=10_000)
    whole = path.read_bytes()
    flags = "--target", "t", "--label", "l", "--parallel", 1, "--json"
    with Gate(db, 1) as gate:
        process = start(path, *flags)
        gate.wait_for_load()
        change(path)
    refused(process.result(), "has changed", "Nothing was committed")
    path.write_bytes(whole)
    assert report(load(path, *flags))["rows_loaded"] == ROWS
