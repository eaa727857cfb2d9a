"""One value gives one result, whichever library holds it and whichever way it takes."""

import datetime as dt
import random
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import headrace

TOKYO = dt.datetime(2024, 1, 15, 8, tzinfo=ZoneInfo("Asia/Tokyo"))
# A column without a binary form makes the whole row go as text.
WAYS = {
    "binary": ("", {}),
    "text": (", other inet", {}),
    "upsert": ("", {"upsert_key": "id"}),
}


def offset(hours):
    return dt.timezone(dt.timedelta(hours=hours))


@pytest.fixture(params=WAYS)
def each_way(request, db, into):
    """Makes a table with these columns, loads one row, and gives the texts of its values."""
    extra, options = WAYS[request.param]

    def run(definition, make, row):
        db.execute(f"CREATE TABLE t (id int PRIMARY KEY, {definition}{extra})")
        other = {"other": ["10.0.0.1"]} if extra else {}
        into(make({"id": [1], **row, **other}), **options)
        return db.texts()[0][1 : 1 + len(row)]

    return run


def through(db, data, *steps, **options):
    graph = headrace.Graph()
    stream = graph.read(data, **options)
    for step in steps:
        stream = step(stream)
    stream.to(headrace.Postgres("t", db.conninfo))
    graph.run()


@pytest.mark.parametrize(
    "make", [dict, pa.table, pd.DataFrame, lambda row: pl.DataFrame(pa.table(row))]
)
def test_a_float32_keeps_its_digits(each_way, make):
    tenth = np.array([0.1], np.float32)
    row = {"one": tenth, "many": [tenth], "exact": tenth, "large": np.array([1e20], np.float32)}
    texts = each_way("one float8, many float8[], exact numeric, large float8", make, row)
    assert texts == ("0.1", "{0.1}", "0.1", "1e+20")


def test_a_float32_keeps_its_digits_through_a_function(db):
    db.execute("CREATE TABLE t (x float8)")
    table = pa.table({"x": pa.array([0.1, None, float("inf"), float("nan")], pa.float32())})
    through(db, table)
    through(db, table, lambda stream: stream.then(list))
    assert db.texts() == [(text,) for text in ("0.1", "Infinity", "NaN", None) for _ in range(2)]


@pytest.mark.parametrize("make", [dict, pa.table, pd.DataFrame, pl.DataFrame])
def test_an_instant_keeps_its_own_clock(db, each_way, make):
    db.execute(f"ALTER DATABASE {db.name} SET timezone = UTC")
    row = {name: [TOKYO] for name in "abcde"} | {"f": [[TOKYO, None]], "g": [[TOKYO]]}
    columns = "a timestamp, b date, c time, d timetz, e timestamptz, f timestamp[], g date[]"
    assert each_way(columns, make, row) == (
        "2024-01-15 08:00:00",
        "2024-01-15",
        "08:00:00",
        "08:00:00+09",
        "2024-01-14 23:00:00+00",
        '{"2024-01-15 08:00:00",NULL}',
        "{2024-01-15}",
    )


@pytest.mark.parametrize(
    "zone", ["America/New_York", "Europe/Dublin", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
def test_a_zones_clock_is_the_servers(db, into, zone):
    db.execute("CREATE TABLE t (at timestamptz, wall timestamp)")
    rng = random.Random(zone)
    seconds = [rng.randrange(-(2**36), 2**38) for _ in range(2000)]
    seconds += range(1_704_067_200, 1_735_689_600, 1800)
    at = pa.array(seconds, pa.timestamp("s", zone))
    into(pa.table({"at": at, "wall": at}))
    assert db.rows("SELECT at::text FROM t WHERE wall <> at AT TIME ZONE %s", [zone]) == []


def test_nested_lists_of_instants_keep_their_clock(db, into):
    db.execute("CREATE TABLE t (own timestamp[], clocks time[], utc date[])")
    own, utc = [[[TOKYO, None], [TOKYO, TOKYO]]], [[[TOKYO.astimezone(dt.UTC)]]]
    into(pa.table({"own": own, "clocks": own, "utc": utc}), timezone="Europe/Athens")
    query = "SELECT own[2][1]::text, clocks::text, utc::text FROM t"
    clocks = "{{08:00:00,NULL},{08:00:00,08:00:00}}"
    assert db.rows(query) == [("2024-01-15 08:00:00", clocks, "{{2024-01-15}}")]


def test_each_datetime_has_its_own_offset(db, into):
    db.execute("CREATE TABLE t (id int, at timestamp)")
    zones = [offset(9), offset(-5), ZoneInfo("Europe/London"), dt.UTC, ZoneInfo("UTC")]
    values = [TOKYO.astimezone(zone) for zone in zones]
    values += [None, pd.Timestamp(TOKYO) + pd.Timedelta(1, "ns")]
    into(list(enumerate(values)), timezone="+02:00", label="offsets")
    clocks = ["15 08", "14 18", "14 23", "15 01", "15 01", None, "15 08"]
    assert [at and at.strftime("%d %H") for _, at in db.table()] == clocks


def test_an_instant_among_other_types_keeps_its_clock(db, into):
    db.execute("CREATE TABLE t (id int, at timestamp)")
    into(list(enumerate([TOKYO, TOKYO.replace(tzinfo=None), "2024-01-15 08:00+00"])))
    assert [at for _, at in db.texts()] == ["2024-01-15 08:00:00"] * 3


def test_an_infinite_instant_stays_so_but_has_no_time_of_day(db, into):
    db.execute("CREATE TABLE t (at timestamp, day date, clocks time[])")
    kind = pa.timestamp("us", "Asia/Tokyo")
    never = pa.array([2**63 - 1] * 2, kind)
    clocks = pa.array([[0], [0, 2**63 - 1]], pa.list_(kind))
    report = into(pa.table({"at": never, "day": never, "clocks": clocks}), max_errors=1)
    assert db.texts() == [("infinity", "infinity", "{09:00:00}")]
    assert [(reject.line, reject.column) for reject in report.rejects] == [(2, "clocks")]


def test_an_unknown_zone_matters_only_for_a_wall_clock(db, into):
    db.execute("CREATE TABLE t (at timestamptz, wall timestamp)")
    values = pa.array([0], pa.timestamp("us", "Mars/Olympus"))
    assert into(pa.table({"at": values})).rows_loaded == 1
    with pytest.raises(headrace.BadRowError, match="Mars/Olympus"):
        into(pa.table({"wall": values}))


STEPS = {
    "rows": lambda stream: stream.then(list),
    "arrow": lambda stream: stream.then(pa.record_batch),
    "declared": lambda stream: stream.then(pa.record_batch, schema={"at": "timestamptz"}),
    "declared, then rows": lambda stream: STEPS["declared"](stream).then(list),
    "declared, then arrow": lambda stream: STEPS["declared"](stream).then(pa.record_batch),
    "filter": lambda stream: stream.filter(lambda row: row["at"].day == 15),
    "derive": lambda stream: stream.derive("at", "timestamptz", lambda row: row["at"]),
    "select": lambda stream: stream.select("at"),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("make", [dict, pa.table])
@pytest.mark.parametrize("schema", [None, {"at": "timestamptz"}])
@pytest.mark.parametrize("zone", [ZoneInfo("Europe/Berlin"), offset(9.5)])
def test_the_zone_outlasts_operators_and_schemas(db, step, make, schema, zone):
    db.execute("CREATE TABLE t (at timestamp)")
    walls = [dt.datetime(2024, month, 15, 0, 30) for month in (1, 7)]
    data = make({"at": [wall.replace(tzinfo=zone) for wall in walls]})
    through(db, data, STEPS[step], **({"schema": schema} if schema else {}))
    assert db.table() == [(wall,) for wall in walls]


@pytest.mark.parametrize("odd", [None, "2024-01-15 08:00"])
def test_offsets_follow_their_rows(db, into, odd):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, at timestamp)")
    rows = [(n, TOKYO.replace(tzinfo=offset(n % 23 - 11))) for n in range(20_000)]
    rows[1] = (1, odd)
    query = "SELECT count(*), array_agg(DISTINCT at::text) FROM t WHERE id > 1"

    def thinned(stream):
        return stream.filter(lambda row: row["id"] % 2 == 0)

    through(db, rows, thinned, columns=["id", "at"])
    assert db.rows(query) == [(9_999, ["2024-01-15 08:00:00"])]
    into(rows, upsert_key="id", parallel=2)
    assert db.rows(query) == [(19_998, ["2024-01-15 08:00:00"])]


def test_a_zone_outlasts_two_filters(db):
    db.execute("CREATE TABLE t (at timestamp)")
    through(db, pa.table({"at": [TOKYO]}), STEPS["filter"], STEPS["filter"])
    assert db.texts() == [("2024-01-15 08:00:00",)]


def test_a_function_may_change_the_zone(db):
    db.execute("CREATE TABLE t (at timestamp)")

    def moved(stream):
        return stream.derive("at", "timestamptz", lambda row: row["at"].astimezone(offset(-5)))

    through(db, pa.table({"at": [TOKYO]}), moved)
    assert db.texts() == [("2024-01-14 18:00:00",)]


def indexed():
    return pa.table(pd.DataFrame({"n": [7, 8, 9]}, pd.RangeIndex(101, 104, name="id")))


class OneBatch:
    def __arrow_c_array__(self, requested_schema=None):
        return indexed().to_batches()[0].__arrow_c_array__()


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("make", [indexed, lambda: indexed().to_reader(2), OneBatch])
def test_a_range_index_in_arrows_metadata_is_a_field(db, into, make, create):
    if not create:
        db.execute("CREATE TABLE t (id serial, n int)")
    into(make(), create=create)
    assert db.table() == [(101, 7), (102, 8), (103, 9)]


@pytest.mark.parametrize("change", [lambda t: t.slice(1), lambda t: pa.concat_tables([t, t])])
def test_a_range_index_of_other_rows_is_refused(db, into, change):
    db.execute("CREATE TABLE t (id serial, n int)")
    table = change(indexed())
    with pytest.raises(headrace.InputError, match="replace_schema_metadata"):
        into(table)
    assert db.table() == []
    assert into(table.replace_schema_metadata()).rows_loaded == len(table)
    db.execute("ALTER TABLE t DROP id")
    assert into(table).rows_loaded == len(table)


@pytest.mark.parametrize(
    ("kind", "text", "column"),
    [
        ("hugeint", str(-(2**127)), "numeric"),
        ("hugeint", str(2**127 - 1), "numeric"),
        ("uhugeint", str(2**128 - 1), "numeric"),
        ("bignum", "0", "numeric"),
        ("bignum", str(-(10**60) - 1), "numeric"),
        ("bit", "0010110011", "bit varying"),
        ("timetz", "12:00:01.5-03:30", "time with time zone"),
        ("timestamp_ns", "-infinity", "timestamp without time zone"),
    ],
)
def test_duckdbs_lossless_types(db, into, kind, text, column):
    with duckdb.connect(config={"arrow_lossless_conversion": True}) as duck:
        into(duck.sql(f"SELECT '{text}'::{kind} AS one, [one, NULL] AS many"), create=True)
    assert db.types() == [column, f"{column}[]"]
    assert db.texts() == [(text, f"{{{text},NULL}}")]


def test_an_unknown_type_of_duckdb_is_refused(into):
    kind = pa.opaque(pa.binary(), "novel", "DuckDB")
    with pytest.raises(headrace.InputError, match="novel"):
        into(pa.table({"v": pa.array([b"1"], kind)}), create=True)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, lambda row: pa.table(pd.DataFrame(row))])
def test_the_last_time_of_pandas_is_finite(db, into, make):
    into(make({"at": [pd.Timestamp.max], "span": [pd.Timedelta.max]}), create=True)
    seconds = Decimal("9223372036.854776")
    query = "SELECT extract(epoch FROM at), extract(epoch FROM span) FROM t"
    assert db.rows(query) == [(seconds, seconds)]


def test_a_period_in_arrow_is_refused(into):
    table = pa.table(pd.DataFrame({"month": pd.period_range("2024-01", periods=1, freq="M")}))
    with pytest.raises(headrace.InputError, match="to_timestamp"):
        into(table, create=True)
