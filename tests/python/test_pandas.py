"""pandas' frames, and the helper for to_sql()."""

import datetime as dt
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import sqlalchemy

import headrace
from support import MANY, NUMBERED_TABLE

SOME_UUID = uuid.uuid4()


def typed_frame():
    return pd.DataFrame(
        {
            "id": [1, 2],
            "gappy": [7, None],
            "small": np.array([0.1, np.nan], np.float32),
            "nullable": pd.array([None, 2**62 + 1], "Int64"),
            "word": pd.Categorical(["a", None]),
            "text": ["é", None],
            "at": pd.to_datetime(["2024-03-04 05:06:07.000000900", None]).tz_localize("Asia/Tokyo"),
            "day": pd.to_datetime(["2024-03-04", None]),
            "span": pd.to_timedelta(["90 min", None]),
            "flag": pd.array([True, None], "boolean"),
        }
    )


@pytest.fixture(params=["through Arrow", "row by row"])
def either_path(request, monkeypatch):
    if request.param == "row by row":
        monkeypatch.setattr(headrace._frames, "as_arrow", lambda frame: None)


@pytest.mark.parametrize("odd_objects", [False, True])
def test_a_frame_loads_alike_on_either_path(db, into, either_path, odd_objects):
    db.execute(f"ALTER DATABASE {db.name} SET timezone = UTC")
    db.execute("""CREATE TABLE t (id int, gappy int, small numeric, nullable bigint, word text,
        text text, at timestamptz, day date, span interval, flag bool, odd text)""")
    frame = typed_frame()
    into(frame.assign(odd=[SOME_UUID, np.nan]) if odd_objects else frame)
    at, odd = "2024-03-03 20:06:07.000001+00", str(SOME_UUID) if odd_objects else None
    assert db.texts() == [
        ("1", "7", "0.1", None, "a", "é", at, "2024-03-04", "01:30:00", "t", odd),
        ("2", None, None, str(2**62 + 1), *[None] * 7),
    ]


def test_objects_keep_their_own_shapes(db, into):
    frame = pd.DataFrame(
        {
            "json": [{"a": 1}, {"b": 2.5}],
            "money": [Decimal("1.5"), Decimal("0.125")],
            "day": [dt.date(2024, 1, 2), pd.NaT],
            "mixed": [1, "x"],
        }
    )
    into(frame, create=True)
    assert db.texts() == [
        ('{"a": 1}', "1.5", "2024-01-02", "1"),
        ('{"b": 2.5}', "0.125", None, "x"),
    ]


def test_only_a_named_index_is_loaded(db, into):
    frame = pd.DataFrame({"id": [1, 2, 3], "body": ["a", "b", "c"]})
    into(frame[frame.id != 2].sort_values("id", ascending=False), create=True)
    into(frame.set_index("id").loc[[2]])
    assert db.table() == [(1, "a"), (2, "b"), (3, "c")]


def test_numbered_columns_go_by_position(db, into):
    db.execute(NUMBERED_TABLE)
    into(pd.DataFrame([(1, "a")]))
    assert db.table() == [(1, "a")]


def test_a_period_is_not_loaded_as_its_ordinal(db, into):
    db.execute("CREATE TABLE t (month text)")
    with pytest.raises(headrace.BadRowError, match="type Period"):
        into(pd.DataFrame({"month": pd.period_range("2024-01", periods=1, freq="M")}))


@pytest.fixture
def engine(db):
    made = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: db.connect(autocommit=False)
    )
    yield made
    made.dispose()


FRAME = pd.DataFrame({"id": [1, 2, 3], "Odd % Name": ["a", None, "c"]})


def test_to_sql_makes_appends_and_replaces(db, engine):
    method = headrace.to_sql_method()
    assert FRAME.to_sql("T.1", engine, method=method, index=False) == 3
    assert (
        FRAME.to_sql("T.1", engine, method=method, index=False, if_exists="append", chunksize=2)
        == 3
    )
    assert db.value('SELECT count(*) FROM "T.1"') == 6
    assert FRAME.to_sql("T.1", engine, method=method, if_exists="replace") == 3
    assert db.table('"T.1"') == [(0, 1, "a"), (1, 2, None), (2, 3, "c")]


def test_to_sql_takes_a_schema_and_options(db, engine):
    db.execute('CREATE SCHEMA other; CREATE TABLE other.t (id int PRIMARY KEY, "Odd % Name" text)')
    db.execute("INSERT INTO other.t VALUES (1, 'old')")
    method = headrace.to_sql_method(upsert_key="id")
    FRAME.to_sql("t", engine, schema="other", method=method, index=False, if_exists="append")
    assert db.table("other.t") == [(1, "a"), (2, None), (3, "c")]


def test_to_sql_does_not_commit_the_callers_changes(db, engine):
    db.execute("CREATE TABLE log (n int)")
    with (
        pytest.raises(headrace.UsageError, match="commit them first"),
        engine.begin() as connection,
    ):
        connection.exec_driver_sql("INSERT INTO log VALUES (1)")
        FRAME.to_sql("t", connection, method=headrace.to_sql_method())
    assert (db.table("log"), db.exists()) == ([], False)


def test_to_sql_leaves_the_old_rows_rather_than_risk_them(db, engine):
    FRAME.to_sql("t", engine)
    with pytest.raises(headrace.UsageError, match="old rows"):
        FRAME.to_sql("t", engine, if_exists="delete_rows", method=headrace.to_sql_method())
    assert len(db.table()) == 3


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("chunksize", [None, 1])
def test_a_failed_to_sql_leaves_the_table_as_it_was(db, engine, mode, chunksize):
    db.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (7)")
    options = {"if_exists": mode, "chunksize": chunksize, "dtype": {"n": sqlalchemy.Integer}}
    with pytest.raises(headrace.BadRowError):
        pd.DataFrame({"n": ["1", "x"]}).to_sql(
            "t", engine, index=False, method=headrace.to_sql_method(), **options
        )
    assert db.table() == [(7,)]


def test_to_sql_stores_what_its_dtypes_would(db, engine):
    Colour = enum.Enum("Colour", {"red": "r"})
    frame = pd.DataFrame({"json": ["123", {"a": 1}], "colour": [Colour.red, None]})
    dtype = {"json": sqlalchemy.JSON, "colour": sqlalchemy.Enum(Colour)}
    frame.to_sql("plain", engine, dtype=dtype)
    frame.to_sql("t", engine, dtype=dtype, method=headrace.to_sql_method())
    assert db.table() == db.table("plain")
    db.execute("ALTER TABLE plain ALTER colour TYPE text")
    frame.to_sql("t", engine, dtype=dtype, method=headrace.to_sql_method(), if_exists="replace")
    assert db.table() == db.table("plain")
    with pytest.raises(headrace.UsageError, match="converts its values"):
        frame.to_sql(
            "u", engine, dtype={"json": sqlalchemy.PickleType}, method=headrace.to_sql_method()
        )


def test_a_new_table_has_the_dtypes_even_where_values_are_missing(db, into, either_path):
    into(typed_frame().iloc[1:].assign(odd=[SOME_UUID]), create=True)
    assert ", ".join(db.types()) == (
        "bigint, double precision, real, bigint, text, text, timestamp with time zone, "
        "timestamp without time zone, interval, boolean, uuid"
    )


def test_odd_objects_stay_with_their_rows(db, into, either_path):
    db.execute("CREATE TABLE t (id int, odd jsonb, n int)")
    bad = {1: object(), 4097: object(), 8193: "not JSON", 9000: object()}
    odd = [bad.get(i, [i] if i % 1000 else f"[{i}]") for i in range(1, MANY + 1)]
    frame = pd.DataFrame({"id": range(1, MANY + 1), "odd": odd, "n": range(MANY)})
    assert [reject.line for reject in into(frame, max_errors=9).rejects] == list(bad)
    good = db.value("SELECT count(*) FROM t WHERE odd = jsonb_build_array(id) AND n = id - 1")
    assert good == MANY - len(bad)


@pytest.mark.parametrize("form", [dict, lambda frame: (row for _, row in frame.iterrows())])
def test_series_have_null_for_nan(db, into, form):
    db.execute(NUMBERED_TABLE)
    into(form(pd.DataFrame({"body": ["a", None], "id": [1, 2]})))
    assert db.table() == [(1, "a"), (2, None)]
