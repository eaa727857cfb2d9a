"""A value with one meaning is read, by one format for its whole column; one with two is refused."""

import csv
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as package
from support import loaded, places, refused

UTC = "2024-01-31 10:00:00+00"
ONE_MEANING = [
    ("int", {"5.0": "5", "1e+05": "100000", "-7.00": "-7", " 1,200 ": "1200"}),
    ("int", {"NULL": None, "NA": None, "\\N": None, "": None, "#N/A": None, "nan": None}),
    ("bigint", {"12,34,567": "1234567", "1 000": "1000", "1'000": "1000"}),
    ("numeric", {"1,234.56": "1234.56", "1,200": "1200", "1.200": "1.200", "NaN": "NaN"}),
    ("numeric", {"2,5": "2.5", "1.200": "1200", "1,200": "1.200", "1\u00a0234,5": "1234.5"}),
    ("numeric", {"$1,200": "1200", "-$3.50": "-3.50", "($4.00)": "-4.00", "$ -1": "-1", "0": "0"}),
    ("float8", {"1.234,5 €": "1234.5", "2,5- €": "-2.5", "\u22123 €": "-3"}),
    ("int[]", {"[null]": "{NULL}", "[NULL]": None}),
    ("numeric", {" $ 5.50 ": "5.50", " $-   ": "0"}),
    ("interval", {"1.02:03:04": "1 day 02:03:04", "-1.02:00:00.5": "-1 days -02:00:00.5"}),
    (
        "timestamp",
        {"2024. 3. 5.": "2024-03-05 00:00:00", "2024/03/25 3:00:00 p. m.": "2024-03-25 15:00:00"},
    ),
    ("boolean", {"1.0": "t", "NULL": None, "no": "f"}),
    ("date", {"03/04/2024": "2024-04-03", "25.4.2024": "2024-04-25", "2024-01-02": "2024-01-02"}),
    ("date", {"03/04/24": "2024-03-04", "12/31/99": "1999-12-31", "NaT": None}),
    ("date", {"31012024": "2024-01-31", "01022024": "2024-02-01", "20240301": "2024-03-01"}),
    (
        "date",
        {"17JUN2003": "2003-06-17", "June 3rd, 2020": "2020-06-03", "2024年1月31日": "2024-01-31"},
    ),
    ("date[]", {'["2024-01-31", null]': "{2024-01-31,NULL}", "{25/04/2024}": "{2024-04-25}"}),
    ("time", {"1.02.03 PM": "13:02:03", "12:00 a.m.": "00:00:00", "10:00:00,5": "10:00:00.5"}),
    ("timetz", {"10:00 GMT+1": "10:00:00+01"}),
    (
        "timestamp",
        {
            "17-JUN-03 01.02.03.500000000 PM": "2003-06-17 13:02:03.5",
            "Jan 31 2024 10:00:00:123AM": "2024-01-31 10:00:00.123",
            "2024-01-31-10.00.00.000001": "2024-01-31 10:00:00.000001",
            "2024-01-31 10:00:00,250": "2024-01-31 10:00:00.25",
            "20240131100000": "2024-01-31 10:00:00",
            "2024-01-31 10:00:00 IST": "2024-01-31 10:00:00",
        },
    ),
    (
        "timestamptz",
        dict.fromkeys(
            [
                "2024-01-31 11:00:00 GMT+01:00",
                "2024-01-31T15:30:00UTC+5:30",
                "Wed Jan 31 2024 11:00:00 GMT+0100 (Central European Standard Time)",
                "Wed Jan 31 02:00:00 GMT-08:00 2024",
                "2024-01-31 10:00:00 UTC",
                "2024-01-31 02:00:00.000 -0800",
                "2024-01-31 11:00:00.0000000 +01:00",
                "2024-01-31 15:30:00 +0530 IST",
                "2024-01-31T11:00+01:00[Europe/Paris]",
                "31-JAN-2024 05.00.00.000000 AM AMERICA/NEW_YORK",
                "31/Jan/2024:03:00:00 -0700",
                "2024-01-31 05:00 EST",
                "2024-01-31 09:00:00 Etc/GMT+1",
            ],
            UTC,
        ),
    ),
    ("tstzrange", {'["2024-01-31 11:00 GMT+1",)': f'["{UTC}",)'}),
    ("bytea", {"0xDEADBEEF": "\\xdeadbeef", "0x": "\\x", "NULL": None, "": "\\x"}),
    (
        "text[]",
        {
            '["a","b, c"]': '{a,"b, c"}',
            "['a', \"it's\", None]": "{a,it's,NULL}",
            "[0:0]={x}": "[0:0]={x}",
        },
    ),
    ("int[]", {"[[1,2],[3,4]]": "{{1,2},{3,4}}", "NULL": None}),
    ("jsonb", {"null": "null", "NULL": None, "": None, '"NA"': '"NA"'}),
    ("region", {"NA": "NA", "NULL": None, "": None}),
    ("inet", {"NULL": None, "::1": "::1"}),
    ("uuid", {"None": None}),
    ("money", {"$1,234.50": "$1,234.50", "NA": None}),
    ("text", {"NULL": "NULL", "NA": "NA", "": "", "1,5": "1,5", "0x00": "0x00"}),
]


def as_csv(values, delimiter=","):
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, delimiter=delimiter)
    writer.writerows([("id", "v"), *enumerate(values)])
    return text.getvalue()


@pytest.mark.parametrize(("type_name", "values"), ONE_MEANING)
def test_a_value_with_one_meaning_is_read_alike_from_every_source(
    db, load_text, tmp_path, type_name, values
):
    db.execute(f"""CREATE TYPE region AS ENUM ('NA', 'EU');
                   CREATE TABLE t (id int PRIMARY KEY, v {type_name})""")
    table = pa.table({"id": range(len(values)), "v": list(values)})
    pq.write_table(table, tmp_path / "a.parquet")
    ways = {
        "copy": lambda: loaded(load_text(as_csv(values))),
        "upsert": lambda: loaded(load_text(as_csv(values), "--upsert-key", "id")),
        "arrow": lambda: package.load(table, "t", db.conninfo),
        "parquet": lambda: package.load(tmp_path / "a.parquet", "t", db.conninfo),
        "rows": lambda: package.load(list(enumerate(values)), "t", db.conninfo),
        # A trigger that sees the end of the statement makes the rows go as text.
        "text": lambda: loaded(load_text(as_csv(values), "--init-sql", AFTER_TRIGGER)),
    }
    for way, run in ways.items():
        # Beside JSON's and Arrow's own numbers, 1.200 may be one of those.
        if "2,5" in values and way in ("arrow", "parquet"):
            with pytest.raises(package.BadRowError, match="thousands or decimals"):
                run()
            continue
        run()
        assert [value for _, value in db.texts()] == list(values.values()), way
        db.execute("TRUNCATE t")


AFTER_TRIGGER = """
    CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER pass AFTER INSERT ON t EXECUTE FUNCTION pass()"""


@pytest.mark.parametrize(
    ("type_name", "values", "lines"),
    [
        ("numeric", ["1,200", "3,456"], [2, 3]),
        ("numeric", ["2,5", "1.5", "1.200", "1,200"], [2, 4, 5]),
        ("numeric", ["1.250 €", "800 €"], [2]),
        ("numeric", ["1.251", "800", "2.343", "3.101", "914", "4.002", "1.999"], [2, 4, 5, 7, 8]),
        ("timestamp", ["2024-11-/5", "2024-01-31 -10:00 UTC"], [2, 3]),
        ("numeric", ["EUR 15.000", "EUR 250.000"], [2, 3]),
        ("numeric", ["$5", "$6", "€7"], [4]),
        ("numeric", ["12%", "-", "1,2,3"], [2, 3, 4]),
        ("int", ["1.000", "2.000"], [2, 3]),
        ("int", ["1.5", "2.0"], [2]),
        ("money", ["1,5", "1,23,4"], [2, 3]),
        ("date", ["25/04/2024", "04/25/2024", "03/04/2024"], [2, 3, 4]),
        ("date", ["31/04/24", "01/02/24"], [2, 3]),
        ("date", ["240315", "202401", "1700000101", "2024031"], [2, 3, 4, 5]),
        (
            "timestamptz",
            ["1700000101", "1700000101123", "1700000101.5", "-170000101"],
            [2, 3, 4, 5],
        ),
        (
            "timestamptz",
            [f"2024-01-31 10:00 {zone}" for zone in ("IST", "CST", "BST", "CET+1")],
            [2, 3, 4, 5],
        ),
        ("timestamptz[]", ['{"2024-01-31 10:00 IST"}', '["03/04/2024"]'], [2, 3]),
    ],
)
def test_a_value_with_two_meanings_or_none_is_a_bad_row(
    db, load_rejecting, write, type_name, values, lines
):
    db.execute(f"CREATE TABLE t (id int, v {type_name})")
    assert places(load_rejecting(write(as_csv(values)))) == [(line, "v") for line in lines]


@pytest.mark.parametrize(
    ("type_name", "early", "late"),
    [
        ("date", "25/04/2024", "04/25/2024"),
        ("numeric", "2,5", "1.5"),
        ("numeric", "7", "2,5"),
        ("int", "$5", "£5"),
    ],
)
def test_a_late_value_never_gets_a_second_reading(
    db, load_rejecting, write, type_name, early, late
):
    db.execute(f"CREATE TABLE t (id int, v {type_name})")
    assert places(load_rejecting(write(as_csv([early] * 50_000 + [late])))) == [(50_002, "v")]


def test_an_order_is_settled_by_a_date_far_down(db, load_text):
    db.execute("CREATE TABLE t (id int, v date)")
    loaded(load_text(as_csv(["01/02/2024"] * 50_000 + ["13/02/2024"])))
    assert db.rows("SELECT min(v)::text, max(v)::text FROM t") == [("2024-02-01", "2024-02-13")]


def test_a_text_column_says_nothing_of_the_decimal_mark(db, load_text):
    db.execute("CREATE TABLE t (weight numeric, tags text)")
    loaded(load_text('weight,tags\n1.250,"1,2"\n'))
    assert db.texts() == [("1.250", "1,2")]


def test_each_column_has_its_own_reading(db, load_text):
    db.execute("CREATE TABLE t (a date, b date, c numeric, d numeric, e inet)")
    text = "a;b;c;d;e\n25/04/2024;04/25/2024;1,5;1.5;::1\n03/04/2024;03/04/2024;1.200;1.200;::1\n"
    loaded(load_text(text))
    assert db.texts()[0] == ("2024-04-03", "2024-03-04", "1200", "1.200", "::1")


@pytest.mark.parametrize(
    ("type_name", "text", "flags", "stored"),
    [
        ("timestamptz", "2024-01-31 15:30 IST", ["--timezone", "Asia/Kolkata"], UTC),
        ("timestamptz", "2024-01-31 15:30 IST", ["--timezone", "+05:30"], UTC),
        ("timestamptz", "2024-01-31 04:00 CST", ["--timezone", "America/New_York"], UTC),
        ("timestamptz", "2024-01-31 18:00 CST", ["--timezone", "Asia/Shanghai"], UTC),
        (
            "timestamp",
            "1706695200",
            ["--time-format", "unix-second", "--timezone", "Asia/Tokyo"],
            "2024-01-31 19:00:00",
        ),
        ("date", "1706695200", ["--time-format", "unix-second"], "2024-01-31"),
        ("date", "20240131", ["--time-format", "unix-second"], "2024-01-31"),
        ("date", "031524", ["--date-order", "mdy"], "2024-03-15"),
        ("date", "03/04/2024", ["--date-order", "mdy", "--column-format", "v=dmy"], "2024-04-03"),
        ("date", "2024|031", ["--column-format", "v=%Y|%j"], "2024-01-31"),
        (
            "timestamptz",
            "31.01.2024 11h00 00.5 +0100",
            ["--column-format", "v=%d.%m.%Y %Hh%M %S.%f %z"],
            "2024-01-31 10:00:00.5+00",
        ),
        ("timestamptz", "1706695200000", ["--column-format", "v=unix-ms"], UTC),
        ("numeric", "1,200", ["--column-format", "v=decimal-point"], "1200"),
        ("numeric", "1.200", ["--decimal-comma"], "1200"),
        ("money", "1,50", ["--decimal-comma"], "$1.50"),
        ("bytea", "0x41", ["--column-format", "v=raw"], "\\x30783431"),
    ],
)
def test_a_flag_settles_what_a_value_leaves_open(db, load_text, type_name, text, flags, stored):
    db.execute(f"CREATE TABLE t (id int, v {type_name})")
    loaded(load_text(as_csv([text]), *flags))
    assert db.texts() == [("0", stored)]


def test_null_as_repeats(db, load_text):
    db.execute("CREATE TABLE t (a text, b int)")
    loaded(load_text("a,b\n-,?\nx,-\n", "--null-as", "-", "--null-as", "?"))
    assert db.table() == [("x", None), (None, None)]


def test_a_format_that_fits_nothing_is_wrong_usage_or_refused(db, load_text):
    db.execute("CREATE TABLE t (v date)")
    refused(load_text("v\n2024-01-31\n", "--column-format", "v=dmz"), "dmz", status=2)
    refused(load_text("v\n2024-01-31\n", "--column-format", "w=dmy"), '"w"')


def test_nan_in_json_is_a_float_or_else_missing(db, load_text):
    db.execute("CREATE TABLE t (a float8, b text, c int, d float8[])")
    loaded(
        load_text('{"a": -Infinity, "b": NaN, "c": NaN, "d": [NaN, 1]}\n{"a": NaN, "b": "NaN"}\n')
    )
    assert db.texts() == [("-Infinity", None, None, "{NaN,1}"), ("NaN", "NaN", None, None)]


@pytest.mark.parametrize("flags", [[], ["--upsert-key", "id"]])
def test_a_null_in_an_array_is_null_whatever_array_nulls_says(db, load_text, flags):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text[], w inet[])")
    conninfo = db.with_options(options="-c array_nulls=off")
    loaded(load_text('{"id": 1, "v": [null, "NULL"], "w": [null]}\n', *flags, conninfo=conninfo))
    assert db.table() == [(1, [None, "NULL"], [None])]


def test_an_upsert_knows_equal_keys_in_other_spellings(db, load_text):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    rows = "".join(f"{i},old\n" for i in range(30_000)) + "".join(
        f"{i}.0,new\n" for i in range(30_000)
    )
    loaded(load_text("id,v\n" + rows, "--upsert-key", "id", "--parallel", 4))
    assert db.rows("SELECT v, count(*) FROM t GROUP BY 1") == [("new", 30_000)]
