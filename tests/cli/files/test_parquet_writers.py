"""What the writers of Parquet keep outside a column's plain values: in folders, footers and marks."""

import datetime as dt

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import loaded, refused, report

SALES = pa.table(
    {
        "id": [1, 2, 3, 4],
        "region": ["eu", "a/b=c d+é%20", None, "eu"],
        "year": [2024, 2024, 2025, None],
        "day": [dt.date(2024, 1, 15)] * 4,
    }
)
KEYS = ["region", "year", "day"]
SALES_ROWS = [tuple(row.values()) for row in SALES.to_pylist()]


def by_duckdb(folder):
    keys = ", ".join(KEYS)
    with duckdb.connect() as duck:
        duck.register("sales", SALES)
        duck.execute(f"COPY sales TO '{folder}' (FORMAT parquet, PARTITION_BY ({keys}))")


def files_in(folder):
    return sorted(folder.rglob("*.parquet"))


def written(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table if isinstance(table, pa.Table) else pa.table(table), path, **options)
    return path


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda folder: pq.write_to_dataset(SALES, folder, KEYS),
        lambda folder: pl.DataFrame(SALES).write_parquet(folder, partition_by=KEYS),
        by_duckdb,
    ],
    ids=["pyarrow", "polars", "duckdb"],
)
def test_hive_folders_are_fields(db, load, tmp_path, write, create):
    write(tmp_path / "sales")
    if not create:
        db.execute("CREATE TABLE t (id bigint, region text, year bigint, day date)")
    loaded(load(*files_in(tmp_path), "--target", "t", *["--create"] * create))
    assert db.table() == SALES_ROWS
    assert db.types() == ["bigint", "text", "bigint", "date"]


def test_a_new_column_has_a_type_for_every_folder(db, load, tmp_path):
    written(tmp_path / "code=1/size=1/p.parquet", {"id": [1]})
    written(tmp_path / "code=x/size=2.5/p.parquet", {"id": [2]})
    loaded(load(*files_in(tmp_path), "--target", "t", "--create"))
    assert db.types() == ["bigint", "text", "numeric"]
    assert db.texts() == [("1", "1", "1"), ("2", "x", "2.5")]


def test_the_file_overrules_its_folders_and_an_inner_folder_an_outer(db, load, tmp_path):
    db.execute("CREATE TABLE t (id int, region text DEFAULT 'none')")
    written(tmp_path / "Region=eu/p=1.parquet", {"id": [1], "region": ["us"]})
    written(tmp_path / "Region=eu/Region=100%/p.parquet", {"id": [2]})
    written(tmp_path / "region=eu.parquet", {"id": [3]})
    loaded(load(*files_in(tmp_path), "--target", "t"))
    assert db.table() == [(1, "us"), (2, "100%"), (3, "none")]


def test_a_folder_without_a_column_is_passed_over_in_silence(db, load, tmp_path):
    db.execute("CREATE TABLE t (id int, area text, note text)")
    path = written(tmp_path / "run=7/region=eu/p.parquet", {"id": [1]})
    result = loaded(load(path, "--target", "t", "--rename", "region=area"))
    assert "ignored" not in result.stderr
    assert db.table() == [(1, "eu", None)]


def test_a_folder_can_give_the_key_or_a_bad_row(db, load, tmp_path):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    for key in ("1", "x"):
        written(tmp_path / f"id={key}/p.parquet", {"n": [5]})
    flags = "--target", "t", "--upsert-key", "id"
    refused(load(*files_in(tmp_path), *flags), "id=x")
    loaded(load(files_in(tmp_path)[0], *flags))
    assert db.table() == [(1, 5)]


@pytest.mark.parametrize("ids", [range(101, 104), range(50_000, -10_000, -3)])
@pytest.mark.parametrize("create", [False, True])
def test_a_named_range_index_is_a_field(db, load, tmp_path, ids, create):
    frame = pd.DataFrame({"twice": [2 * n for n in ids]}, pd.RangeIndex(ids, name="id"))
    frame.to_parquet(path := tmp_path / "p.parquet", row_group_size=7000)
    if not create:
        db.execute("CREATE TABLE t (id serial, twice int)")
    loaded(load(path, "--target", "t", *["--create"] * create))
    assert db.table() == [(n, 2 * n) for n in sorted(ids)]


def test_an_index_without_a_name_is_no_field(db, load, tmp_path):
    pd.DataFrame({"n": [7]}, pd.RangeIndex(5, 6)).to_parquet(path := tmp_path / "p.parquet")
    loaded(load(path, "--target", "t", "--create"))
    assert db.table() == [(7,)]


def test_an_index_of_other_rows_is_refused_if_it_has_a_column(db, load, tmp_path):
    frame = pd.DataFrame({"n": [7, 8, 9]}, pd.RangeIndex(101, 104, name="id"))
    path = written(tmp_path / "p.parquet", pa.table(frame).slice(1))
    db.execute("CREATE TABLE t (id serial, n int); CREATE TABLE plain (n int)")
    refused(load(path, "--target", "t"), "index", "reset_index()")
    assert report(load(path, "--target", "plain", "--json"))["rows_loaded"] == 2


SPARK = "org.apache.spark."
# The days that Spark stores, in its legacy calendar, for these dates.
LEGACY_DAYS = {
    -719164: "0001-01-01",
    -354221: "1000-03-01",  # The Julian 29 February.
    -354220: "1000-03-01",
    -141428: "1582-10-04",
    -141427: "1582-10-15",
    19737: "2024-01-15",
}


@pytest.mark.parametrize(
    ("footer", "dates", "int96"),
    [
        ({"version": "2.4.8"}, True, True),
        ({"version": "3.0.3"}, False, True),
        ({"version": "4.0.0", "legacyDateTime": ""}, True, False),
        ({"version": "4.0.0", "legacyINT96": ""}, False, True),
        ({"version": "4.0.0"}, False, False),
    ],
)
@pytest.mark.parametrize("as_int96", [False, True])
def test_sparks_footer_names_the_calendar(db, load, tmp_path, footer, dates, int96, as_int96):
    db.execute("CREATE TABLE t (day date, at timestamp, days date[], nested jsonb)")
    # Both calendars have this day, as 25 February and as 2 March of the year 1000.
    days = pa.array([-354225], pa.date32())
    columns = {
        "day": days,
        "at": pa.array([-354225 * 86_400_000_000 + 5], pa.timestamp("us", "UTC")),
        "days": pa.ListArray.from_arrays([0, 1], days),
        "nested": pa.StructArray.from_arrays([days], ["on"]),
    }
    table = pa.table(columns, metadata={SPARK + key: value for key, value in footer.items()})
    path = written(tmp_path / "p.parquet", table, use_deprecated_int96_timestamps=as_int96)
    loaded(load(path, "--target", "t"))
    day, at = (
        "1000-02-25" if old else "1000-03-02" for old in (dates, int96 if as_int96 else dates)
    )
    assert db.texts() == [(day, f"{at} 00:00:00.000005", f"{{{day}}}", f'{{"on": "{day}"}}')]


def test_legacy_days_keep_their_dates(db, load, tmp_path):
    columns = {"day": pa.array([*LEGACY_DAYS, None], pa.date32())}
    table = pa.table(columns, metadata={SPARK + "legacyDateTime": ""})
    loaded(load(written(tmp_path / "p.parquet", table), "--target", "t", "--create"))
    assert db.texts() == [(day,) for day in [*LEGACY_DAYS.values(), None]]


def test_legacy_instants_keep_the_clock_of_the_writers_zone(db, load, tmp_path):
    db.execute("CREATE TABLE t (at timestamp)")
    midnight = (-719164 * 24 + 8) * 3_600_000
    footer = {SPARK + "legacyDateTime": "", SPARK + "timeZone": "America/Los_Angeles"}
    table = pa.table({"at": pa.array([midnight], pa.timestamp("ms", "UTC"))}, metadata=footer)
    path = written(tmp_path / "p.parquet", table)
    loaded(load(path, "--target", "t", "--timezone", "America/Los_Angeles"))
    assert db.texts() == [("0001-01-01 00:00:00",)]


def test_duckdbs_intervals_zoned_times_and_infinities(db, load, tmp_path):
    db.execute(f"ALTER DATABASE {db.name} SET timezone = 'America/New_York'")
    duckdb.sql("""
        SELECT span, [span, NULL] AS spans, at_, [at_] AS ats, 'infinity'::timestamp_ns AS never
        FROM (SELECT INTERVAL '14 months 2 days 3.004 seconds' AS span, TIMETZ '03:00:01+00' AS at_)
    """).write_parquet(str(path := tmp_path / "p.parquet"))
    loaded(load(path, "--target", "t", "--create"))
    span = "1 year 2 mons 2 days 00:00:03.004"
    assert db.texts() == [(span, f'{{"{span}",NULL}}', "03:00:01+00", "{03:00:01+00}", "infinity")]
    db.execute("CREATE TABLE plain (at_ time)")
    loaded(load(path, "--target", "plain"))
    assert db.texts("plain") == [("03:00:01",)]


def test_duckdbs_own_types_by_way_of_pyarrow(db, load, tmp_path):
    with duckdb.connect(config={"arrow_lossless_conversion": True}) as duck:
        query = "SELECT (-5)::hugeint AS h, '101'::bit AS b, (-300)::bignum AS n"
        path = written(tmp_path / "p.parquet", pa.table(duck.sql(query)))
    loaded(load(path, "--target", "t", "--create"))
    assert db.texts() == [("-5", "101", "-300")]


def test_the_extremes_of_pandas_are_not_infinite(db, load, tmp_path):
    frame = pd.DataFrame({"at": [pd.Timestamp.min, pd.Timestamp.max]})
    frame.to_parquet(path := tmp_path / "p.parquet")
    loaded(load(path, "--target", "t", "--create"))
    assert db.texts() == [("1677-09-21 00:12:43.145224",), ("2262-04-11 23:47:16.854776",)]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.period_range("2024-01", periods=1, freq="M"), "period"),
        (pd.interval_range(0, 1), "interval"),
    ],
)
def test_periods_and_intervals_of_pandas_are_refused(db, load, tmp_path, values, kind):
    frame = pd.DataFrame({"odd": values})
    frame.to_parquet(path := tmp_path / "p.parquet")
    refused(load(path, "--target", "t", "--create"), "odd", f"pandas.{kind}", "astype(str)")
    frame.astype(str).to_parquet(path)
    loaded(load(path, "--target", "t", "--create"))
    assert db.table() == [(str(values[0]),)]


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [
        ("citext", b"Hi", "Hi"),
        ("name", b"Hi", "Hi"),
        ("xml", b"<a/>", "<a/>"),
        ("text[]", [b"Hi", None], "{Hi,NULL}"),
        ("citext[]", [b"Hi"], "{Hi}"),
        ("uuid[]", [bytes(16)], "{00000000-0000-0000-0000-000000000000}"),
        ("bytea[]", [b"Hi"], r'{"\\x4869"}'),
    ],
)
def test_unmarked_binary_is_text_where_the_column_is(db, load, tmp_path, column, value, text):
    db.execute(f"CREATE EXTENSION citext; CREATE TABLE t (v {column})")
    loaded(load(written(tmp_path / "p.parquet", {"v": [value]}), "--target", "t"))
    assert db.rows("SELECT v::text FROM t") == [(text,)]


def test_binary_that_is_no_text_is_a_bad_row(db, load, tmp_path):
    db.execute("CREATE TABLE t (v text[])")
    path = written(tmp_path / "p.parquet", {"v": [[b"a"], [b"\xff"]]})
    refused(load(path, "--target", "t", "--max-errors", "1"), "line 2", status=3)
    assert db.table() == [(["a"],)]


def test_an_instant_has_its_own_clock_or_that_of_the_flag(db, load, tmp_path):
    db.execute("CREATE TABLE t (tokyo date, utc timestamp)")
    at = pd.to_datetime(["2024-01-15 08:00"]).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame({"tokyo": at, "utc": at.tz_convert("UTC")})
    frame.to_parquet(path := tmp_path / "p.parquet")
    for flags in ([], ["--timezone", "europe/paris"], ["--timezone=-02:30"]):
        loaded(load(path, "--target", "t", *flags))
    clocks = "2024-01-14 20:30:00", "2024-01-14 23:00:00", "2024-01-15 00:00:00"
    assert db.texts() == [("2024-01-15", clock) for clock in clocks]
