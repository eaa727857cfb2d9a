"""headrace.load() of Python's own rows and values."""

import dataclasses
import datetime as dt
import enum
import ipaddress
import sqlite3
import time
import uuid
from collections import OrderedDict, namedtuple
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import headrace
from support import MANY, NUMBERED_TABLE, assert_numbered, body

Named = namedtuple("Named", ["body", "id"])


@dataclasses.dataclass
class Record:
    body: str
    id: int


class Colour(enum.Enum):
    RED = "red"


def reused_dict(ids):
    row = {}
    for row["id"] in ids:
        row["body"] = body(row["id"])
        yield row


def sqlite_cursor(ids):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    connection.execute("CREATE TABLE t (body, id)")
    connection.executemany("INSERT INTO t VALUES (?, ?)", ((body(i), i) for i in ids))
    return connection.execute("SELECT * FROM t")


FORMS = {
    "tuples": lambda ids: [(i, body(i)) for i in ids],
    "lists": lambda ids: tuple([i, body(i)] for i in ids),
    "a generator": lambda ids: ((i, body(i)) for i in ids),
    "dicts": lambda ids: [{"BODY": body(i), "id": i} for i in ids],
    "other mappings": lambda ids: [OrderedDict(body=body(i), id=i) for i in ids],
    "named tuples": lambda ids: [Named(body(i), i) for i in ids],
    "dataclasses": lambda ids: [Record(body(i), i) for i in ids],
    "columns": lambda ids: {"body": map(body, ids), "id": np.array(ids)},
    "records": lambda ids: np.array([(body(i), i) for i in ids], [("body", "U100"), ("id", "i4")]),
    "one dict that keeps changing": reused_dict,
    "a cursor that is tied to its thread": sqlite_cursor,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows_loads(db, into, form):
    db.execute(NUMBERED_TABLE)
    report = into(FORMS[form](range(1, MANY + 1)))
    assert (report.rows_loaded, report.rows_rejected, report.rejects) == (MANY, 0, [])
    assert_numbered(db)


BERLIN = ZoneInfo("Europe/Berlin")
SOME_UUID = uuid.UUID("12345678-1234-5678-1234-567812345678")
VALUES = [
    ("boolean", True, "t"),
    ("boolean", np.False_, "f"),
    ("bigint", -(2**63), "-9223372036854775808"),
    ("bigint", np.uint32(7), "7"),
    ("bigint", 3.0, "3"),
    ("numeric", 10**30, "1" + "0" * 30),
    ("numeric", Decimal("0.100000000000000000000001"), "0.100000000000000000000001"),
    ("numeric", np.float32(0.1), "0.1"),
    ("float8", float("nan"), "NaN"),
    ("float8", 0.1, "0.1"),
    ("real", 0.1, "0.1"),
    ("text", "é\t\\N\n😀", "é\t\\N\n😀"),
    ("text", "", ""),
    ("text", Colour.RED, "red"),
    ("text", np.str_("a"), "a"),
    ("bytea", b"\0\xff", "\\x00ff"),
    ("bytea", bytearray(b"a"), "\\x61"),
    ("uuid", SOME_UUID, str(SOME_UUID)),
    ("inet", ipaddress.ip_interface("10.0.0.1/8"), "10.0.0.1/8"),
    ("date", dt.date(1, 1, 1), "0001-01-01"),
    ("date", np.datetime64("2024-02-29"), "2024-02-29"),
    ("time", dt.time(23, 59, 59, 999999), "23:59:59.999999"),
    ("timetz", dt.time(1, 2, tzinfo=dt.UTC), "01:02:00+00"),
    ("timestamp", dt.datetime(1969, 12, 31, 23, 59, 59, 5), "1969-12-31 23:59:59.000005"),
    ("timestamp", np.datetime64("2024-01-01T00:00:00.000000900"), "2024-01-01 00:00:00.000001"),
    ("timestamptz", dt.datetime(2024, 10, 27, 2, 30, tzinfo=BERLIN), "2024-10-27 00:30:00+00"),
    (
        "timestamptz",
        dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=BERLIN),
        "2024-10-27 01:30:00+00",
    ),
    ("interval", dt.timedelta(days=-1, seconds=1), "-23:59:59"),
    ("interval", np.timedelta64(1500, "ms"), "00:00:01.5"),
    ("jsonb", {"a": [1, None, Decimal("0.10")], 2: "é"}, '{"2": "é", "a": [1, null, 0.10]}'),
    ("jsonb", '{"a": 1}', '{"a": 1}'),
    ("int[]", [[1, 2], [3, None]], "{{1,2},{3,NULL}}"),
    ("text[]", ("a,b", '"'), '{"a,b","\\""}'),
    ("float8[]", np.array([0.5, np.nan, -np.inf]), "{0.5,NaN,-Infinity}"),
    ("date[]", [dt.date(2024, 3, 4)], "{2024-03-04}"),
    ("bytea[]", [b"a"], '{"\\\\x61"}'),
    ("uuid[]", [SOME_UUID], f"{{{SOME_UUID}}}"),
]


@pytest.mark.parametrize("neighbour", [None, "text"])
def test_a_value_loads_the_same_whatever_type_its_neighbour_has(db, into, neighbour):
    db.execute(f"ALTER DATABASE {db.name} SET timezone = UTC")
    columns = ", ".join(f"c{i} {kind}" for i, (kind, _, _) in enumerate(VALUES))
    db.execute(f"CREATE TABLE t (id int, {columns})")
    texts = tuple(text for _, _, text in VALUES)
    # Bytes and JSON would cut the batch for all columns, so each column also gets a load alone.
    second = texts if neighbour else (None,) * len(texts)
    into([(1, *(value for _, value, _ in VALUES)), (2, *second)])
    assert db.texts() == [("1", *texts), ("2", *second)]
    for i, (_, value, text) in enumerate(VALUES):
        into([(3, value), (4, second[i])], columns=["id", f"c{i}"])
        assert db.texts(f"(SELECT c{i} FROM t WHERE id = 3)") == [(text,)]
        db.execute("DELETE FROM t WHERE id > 2")


def test_large_integers_among_floats_keep_their_digits(db, into):
    db.execute("CREATE TABLE t (n numeric)")
    into([(0.5,), (2**53 + 1,)])
    assert db.texts() == [("0.5",), ("9007199254740993",)]


def test_a_missing_key_takes_the_default_and_none_is_null(db, into):
    db.execute("CREATE TABLE t (id int, body text DEFAULT 'default')")
    into([*({"id": i} for i in range(5000)), {"id": 5000, "body": None}, {"id": 5001}])
    assert db.rows("SELECT id FROM t WHERE body IS DISTINCT FROM 'default'") == [(5000,)]
    assert db.value("SELECT count(*) FROM t") == 5002


def test_columns_names_tuples_and_picks_keys(db, into):
    db.execute(NUMBERED_TABLE)
    into([("a", 1), {"id": 2, "body": "b", "other": 0}], columns=["body", "id"])
    assert db.table() == [(1, "a"), (2, "b")]


def holds_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize("as_iterator", [False, True])
def test_bad_rows_are_set_aside_with_their_numbers(db, into, as_iterator):
    db.execute("CREATE TABLE t (id int CHECK (id > 0), body text)")
    bad = {
        1: (1,),
        7: ("x", "y"),
        4096: (1, object()),
        4097: (-1, "negative"),
        5000: (1, "\ud800"),
        5001: (1, "a\0b"),
        6000: 42,
        7000: (1, 2, 3),
        8000: (2**40, "large"),
        9000: (1, holds_itself()),
        9001: {"id": 1},
        MANY: (1.5, "fraction"),
    }
    rows = [bad.get(i, (i, body(i))) for i in range(1, MANY + 1)]
    report = into(iter(rows) if as_iterator else rows, max_errors="unlimited")
    assert [reject.line for reject in report.rejects] == list(bad)
    assert (report.rows_loaded, report.rows_rejected) == (MANY - len(bad), len(bad))
    by_line = {reject.line: reject for reject in report.rejects}
    assert (by_line[7].column, by_line[7].raw, by_line[7].sqlstate) == ("id", "x,y", "22P02")
    assert by_line[4096].error == "a value of type object cannot be loaded"
    assert by_line[7000].error == "the row has 3 values, but should have 2"
    assert_numbered(db, without=bad)


def test_create_takes_types_from_the_values(db, into):
    row = {"n": 1, "x": 1, "d": Decimal("1.50"), "s": "007", "j": {}, "at": dt.datetime.now(dt.UTC)}
    into(iter([row, row | {"x": 0.5}]), create=True)
    zoned = "timestamp with time zone"
    assert db.types() == ["bigint", "double precision", "numeric", "text", "jsonb", zoned]


def test_a_schema_fixes_the_types(db, into):
    schema = {"id": "int16", "tags": "list of text"}
    report = into([(1, ["a"]), (2**20, [])], create=True, schema=schema, max_errors=1)
    assert db.types() == ["smallint", "text[]"]
    assert db.table() == [(1, ["a"])]
    assert [(reject.line, reject.column) for reject in report.rejects] == [(2, "id")]


@pytest.mark.parametrize("nothing", [[], iter([]), {}, {"id": []}])
def test_no_rows_load_nothing(db, into, nothing):
    db.execute(NUMBERED_TABLE)
    assert into(nothing).rows_loaded == 0


def test_an_upsert_follows_the_order_of_an_iterator(db, into):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, turn int)")
    into(((i % 100, i) for i in range(MANY)), upsert_key="id", parallel=4)
    assert db.table() == [(i, MANY - 100 + i) for i in range(100)]


@pytest.mark.parametrize(
    ("data", "mention"),
    [
        (42, "neither Arrow data"),
        ({"id": 1, "body": "a"}, "a dict is read as columns"),
        ({"id": [1, 2], "body": ["a"]}, "from 1 to 2 values"),
        ([1, 2], "not int"),
        ([[(1, "a"), (2, "b")]], "chain.from_iterable"),
        (iter([Path("a.csv")]), "paths must come in a list"),
    ],
)
def test_what_is_not_rows_is_refused(db, into, data, mention):
    db.execute(NUMBERED_TABLE)
    with pytest.raises(headrace.Error, match=mention):
        into(data)
    assert db.table() == []


@pytest.mark.parametrize(
    "names", [{"columns": ["id", "body"]}, {"schema": {"id": "int32", "body": "text"}}]
)
def test_named_tuples_go_by_name_also_when_names_are_given(db, into, names):
    db.execute(NUMBERED_TABLE)
    into([Named("7", 1), namedtuple("Other", "x y")(2, "8")], **names)
    assert db.table() == [(1, "7"), (2, "8")]


def test_a_key_that_the_schema_lacks_rejects_its_row(db, into):
    db.execute(NUMBERED_TABLE)
    with pytest.raises(headrace.BadRowError, match='"bdoy": the key is not in `schema`'):
        into([{"id": 1, "bdoy": "a"}], schema={"id": "int32", "body": "text"})


def test_a_slow_iterators_first_row_does_not_set_the_shape(db, into):
    def rows():
        yield (1,)
        time.sleep(0.2)
        yield from [(2, "b"), (3, "c")]

    db.execute(NUMBERED_TABLE)
    into(rows(), max_errors=9)
    assert db.table() == [(2, "b"), (3, "c")]


def test_an_instant_in_a_column_without_a_zone_keeps_its_clock(db, into):
    db.execute("CREATE TABLE t (at timestamp)")
    into([(dt.datetime(2024, 1, 1, 0, 30, tzinfo=BERLIN),)])
    assert db.texts() == [("2024-01-01 00:30:00",)]
