"""Arrow as pyarrow, Polars and DuckDB really give it."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import headrace
from support import MANY, NUMBERED_TABLE, assert_numbered, body

IDS = range(1, MANY + 1)
TABLE = pa.table({"Body": [body(i) for i in IDS], "id": IDS})


class OnlyStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.__arrow_c_stream__()


class OnlyArray:
    def __arrow_c_array__(self, requested_schema=None):
        return TABLE.to_batches()[0].__arrow_c_array__()


FORMS = {
    "a table": lambda: TABLE,
    "a record batch": lambda: TABLE.to_batches()[0],
    "a reader": lambda: TABLE.to_reader(999),
    "a list of batches": lambda: TABLE.to_batches(999),
    "a generator of frames": lambda: (batch.to_pandas() for batch in TABLE.to_batches(999)),
    "Polars": lambda: pl.DataFrame(TABLE),
    "pandas": TABLE.to_pandas,
    "DuckDB": lambda: duckdb.from_arrow(TABLE),
    "any stream": OnlyStream,
    "any array": OnlyArray,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_loads_by_name_and_numbers_its_rows(db, into, form):
    db.execute("CREATE TABLE t (id int CHECK (id <> 12345), body text)")
    report = into(FORMS[form](), max_errors=1)
    assert [reject.line for reject in report.rejects] == [12345]
    assert_numbered(db, without=[12345])


def test_polars_types(db, into):
    frame = pl.DataFrame(
        {
            "word": pl.Series(["a", None], dtype=pl.Categorical),
            "level": pl.Series(["low", "high"], dtype=pl.Enum(["low", "high"])),
            "pair": pl.Series([[1, 2], None], dtype=pl.Array(pl.UInt8, 2)),
            "parts": [{"a": "longer than twelve bytes"}, None],
            "nothing": [None, None],
            "span": [dt.timedelta(seconds=1), None],
        }
    )
    into(frame, create=True)
    assert db.table() == [
        ("a", "low", [1, 2], {"a": "longer than twelve bytes"}, None, dt.timedelta(seconds=1)),
        (None, "high", None, None, None, None),
    ]


def test_duckdb_types(db, into):
    query = """SELECT 170141183460469231731687303715884105::hugeint AS huge, MAP {1: 'a'} AS map,
                      INTERVAL '1 month 2 days 3 seconds' AS span, [[1], [2, 3]] AS ragged"""
    into(duckdb.sql(query), create=True)
    huge = "170141183460469231731687303715884105"
    assert db.texts() == [(huge, '{"1": "a"}', "1 mon 2 days 00:00:03", "[[1], [2, 3]]")]


UNION = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])


@pytest.mark.parametrize("odd", [UNION, pa.ListArray.from_arrays([0, 1], UNION)])
@pytest.mark.parametrize("form", [lambda table: table, pa.Table.to_reader])
def test_an_unsupported_type_is_refused_by_name_before_any_row(db, into, odd, form):
    db.execute("CREATE SEQUENCE s; CREATE TABLE t (n int DEFAULT nextval('s'), id int, odd text)")
    with pytest.raises(headrace.InputError, match='field "odd" has an Arrow type'):
        into(form(pa.table({"id": [1], "odd": odd})))
    assert db.value("SELECT is_called FROM s") is False


def test_one_column_is_no_table(into):
    with pytest.raises(headrace.InputError, match="one column, not a table"):
        into(pa.chunked_array([[1]]))


def test_a_null_record_is_refused_rather_than_filled_in(db, into):
    db.execute(NUMBERED_TABLE)
    with pytest.raises(headrace.InputError, match="null as a whole"):
        into(pa.array([{"id": 1}, None]))


@pytest.mark.parametrize("form", [lambda table: table, pa.Table.to_reader, pl.DataFrame])
def test_an_empty_table_still_makes_its_columns(db, into, form):
    assert into(form(TABLE.slice(0, 0)), create=True).rows_loaded == 0
    assert db.types() == ["text", "bigint"]


def test_a_stream_that_fails_loads_nothing(db, into):
    db.execute(NUMBERED_TABLE)

    def batches():
        yield from TABLE.to_batches(999)
        raise KeyError("the end is missing")

    class Opaque:
        __arrow_c_stream__ = pa.RecordBatchReader.from_batches(
            TABLE.schema, batches()
        ).__arrow_c_stream__

    with pytest.raises(KeyError):
        into(pa.RecordBatchReader.from_batches(TABLE.schema, batches()))
    with pytest.raises(headrace.InputError, match="the end is missing"):
        into(Opaque())
    assert db.table() == []


def test_a_large_dictionary_under_few_rows(db, into):
    words = pa.array([f"word number {i}" for i in range(100_000)], pa.string_view())
    column = pa.DictionaryArray.from_arrays(pa.array([99_999, None, 7], pa.uint32()), words)
    into(pa.table({"word": column}), create=True)
    assert db.table() == [("word number 7",), ("word number 99999",), (None,)]


def test_floats_reach_integer_and_real_columns_as_their_text_would(db, into):
    db.execute("CREATE TABLE t (id int, whole bigint, narrow real)")
    wholes = [2.0**62, -0.0, None, 0.5, 2.0**63, float("nan"), 1, 1, 1, 1]
    narrows = [0.1, 1 + 2**-24, 1e-40, 1, 1, 1, 1e39, 1e-50, float("-inf"), float("nan")]
    table = pa.table({"id": range(1, 11), "whole": wholes, "narrow": narrows})
    report = into(table, max_errors=10)
    assert [reject.line for reject in report.rejects] == [4, 5, 6, 7, 8]
    assert db.texts() == [
        ("1", str(2**62), "0.1"),
        ("2", "0", "1.0000001"),
        ("3", None, "1e-40"),
        ("9", "1", "-Infinity"),
        ("10", "1", "NaN"),
    ]


def test_a_batch_shares_arrows_numbers_and_exports_every_type():
    table = pa.table(
        {
            "n": [1, None, 3],
            "flag": [True, None, False],
            "money": pa.array([Decimal("1.50"), None, Decimal("-0.01")], pa.decimal128(38, 2)),
            "id": pa.array([uuid.uuid4().bytes, None, bytes(16)], pa.uuid()),
            "json": pa.array([json.dumps({"a": 1}), None, "2"], pa.json_()),
            "words": [["a", None], None, []],
            "at": pa.array([1, None, 3], pa.timestamp("us", "UTC")),
            "span": pa.array([(1, 2, 3000), None, (0, 1, 0)], pa.month_day_nano_interval()),
        }
    )
    graph, sink = headrace.Graph(), headrace.MemorySink()
    graph.read(table).to(sink)
    graph.run()
    [batch] = sink.batches()
    exported = pa.record_batch(batch)
    assert exported["n"].buffers()[1].address == table["n"].chunk(0).buffers()[1].address
    for part, wanted in (
        (batch, table),
        (batch.slice(1), table[1:]),
        (batch.take([2, 0]), table.take([2, 0])),
    ):
        pa.record_batch(part).validate(full=True)
        assert pa.table(part) == wanted


def test_text_that_is_not_utf8_does_not_become_arrow(write):
    graph = headrace.Graph()
    path = write(b"id,body\n1,a\n2,\xff\n")
    graph.read(path, header=True).then(pa.record_batch).to(headrace.Discard())
    with pytest.raises(headrace.BadRowError, match="`encoding`") as caught:
        graph.run()
    assert (caught.value.line, caught.value.column) == (3, "body")


def test_polars_objects_are_loaded_rather_than_their_addresses(db, into):
    some = uuid.uuid4()
    into(pl.DataFrame({"id": pl.Series([some], dtype=pl.Object)}), create=True)
    assert db.table() == [(some,)]


def test_bool8_is_a_boolean(db, into):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, -1, None], pa.int8()))
    into(pa.table({"flag": flags}), create=True)
    assert db.table() == [(False,), (True,), (None,)]


def test_a_variant_is_refused_by_name(into):
    values = pa.array([{"metadata": b"\x01", "value": b"\x00"}])
    field = pa.field("v", values.type, metadata={"ARROW:extension:name": "arrow.parquet.variant"})
    with pytest.raises(headrace.InputError, match=r'"v".*variant'):
        into(pa.table([values], pa.schema([field])), create=True)
