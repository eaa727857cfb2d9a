"""Open files, datasets, SQLAlchemy and asyncio."""

import asyncio
import gzip
import io
import os
import tempfile

import pyarrow
import pyarrow.dataset
import pyarrow.parquet
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict

import headrace
from support import (
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    loader_backends,
    numbered,
    numbered_rows,
    wait_until,
)

TABLE = pyarrow.table(list(zip(*numbered_rows(), strict=True)), ["id", "body"])


@pytest.fixture(autouse=True)
def table(db):
    db.execute(NUMBERED_TABLE)


def spooled(content):
    file = tempfile.SpooledTemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def parquet():
    pyarrow.parquet.write_table(TABLE, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        lambda: numbered().encode(),
        lambda: memoryview(parquet()),
        lambda: io.StringIO(numbered()),
        lambda: gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(numbered().encode()))),
        lambda: spooled(parquet()),
        lambda: [io.BytesIO(numbered(5).encode()), io.StringIO(numbered(MANY - 5, first=6))],
        lambda: pyarrow.dataset.dataset(TABLE),
        lambda: pyarrow.dataset.dataset(TABLE).scanner(filter=pyarrow.dataset.field("id") > 0),
    ],
)
def test_bytes_open_files_and_datasets_load(into, db, make):
    assert into(make()).rows_loaded == MANY
    assert_numbered(db)


def test_an_open_file_is_read_from_where_it_stands_and_stays_open(into, db, write):
    with write("skipped\n1,größe\n".encode("latin1")).open(encoding="latin1") as file:
        file.readline()
        into(file)
        assert not file.closed
    assert db.table() == [(1, "größe")]


def test_what_a_file_raises_comes_out_and_nothing_is_loaded(into, db):
    with pytest.raises(EOFError):
        into(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(numbered().encode())[:-20])))
    assert db.table() == []


@pytest.mark.parametrize("form", ["text", "url", "engine", "arguments"])
def test_sqlalchemy_says_where_the_server_is(db, form):
    known = conninfo_to_dict(db.conninfo)
    query = {"host": known["host"], "port": known["port"]}
    url = sqlalchemy.URL.create(
        "postgresql+psycopg", known["user"], "p@ss'/", database=known["dbname"], query=query
    )
    given = {
        "text": url.render_as_string(hide_password=False),
        "url": url,
        "engine": sqlalchemy.create_engine(url),
        "arguments": sqlalchemy.create_engine("postgresql+psycopg://", connect_args=known),
    }[form]
    headrace.load([(1, "a")], "t", given)
    headrace.load(headrace.read_postgres(given, query="SELECT 2 id, 'b' body"), "t", given)
    assert db.table() == [(1, "a"), (2, "b")]
    with pytest.raises(headrace.UsageError, match="sqlite"):
        headrace.load([(1, "a")], "t", sqlalchemy.create_engine("sqlite://"))


def test_shaping_and_drift_work_on_rows_in_memory(into, db):
    rows = [{"n": 1, "user": {"name": "a"}, "score": 0.5}, {"n": 2, "user": None, "score": 1.0}]
    into(rows, set={"id": "n * 10"}, where="n < 2", rename={"user.name": "body"}, new_fields="add")
    assert db.table() == [(10, "a", 0.5)]


def test_new_files_load_once_and_problems_are_raised_at_the_end(into, db, write, tmp_path):
    write("id,body\n1,a\nx,b\n", "a.csv")
    options = {"new_files": True, "quiet_period": 0, "max_errors": 1}
    assert into(tmp_path, dry_run=True, **options).preview.rows == [("1", "a")]
    report = into(tmp_path, **options)
    assert (report.files_loaded, [reject.line for reject in report.rejects]) == (1, [3])
    write("id,body\n", "a.csv")
    write("id,body\n2,b\n", "b.csv")
    with pytest.raises(headrace.InputError) as raised:
        into(os.fspath(tmp_path / "*.csv"), **options)
    assert [each.has_changed for each in raised.value.report.file_problems] == [True]
    assert db.table() == [(1, "a"), (2, "b")]


async def rows(failure=None):
    for row in numbered_rows():
        yield row
    if failure:
        raise failure


def test_a_load_can_be_awaited_also_with_an_asynchronous_iterable(db):
    with pytest.raises(KeyError):
        asyncio.run(headrace.load_async(rows(KeyError("gone")), "t", db.conninfo))
    assert asyncio.run(headrace.load_async(rows(), "t", db.conninfo)).rows_loaded == MANY
    assert_numbered(db)


@pytest.mark.parametrize("make", [lambda: TABLE, rows])
def test_a_cancelled_load_is_rolled_back_while_the_loop_goes_on(db, make):
    async def cancel_at(gate):
        task = asyncio.create_task(headrace.load_async(make(), "t", db.conninfo))
        while not gate.waiters():
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with Gate(db, MANY - 1) as gate:
        asyncio.run(cancel_at(gate))
    wait_until(lambda: not loader_backends(db), "the connections to end")
    assert db.table() == []
