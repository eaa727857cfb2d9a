"""--create makes a missing table, and never changes a value to do it."""

import pytest

from support import NUMBERED_TABLE, body, loaded, numbered, refused, report

GUESSES = [
    (["1", "-9223372036854775808"], "bigint"),
    (["1", "2.50"], "numeric"),
    (["1", "9223372036854775808"], "numeric"),
    (["7", "007"], "text"),
    (["+4930123", "+15550100"], "text"),
    (["12E3", "1"], "text"),
    (["NA", "NULL"], "text"),
    (["192.168.100.200", None], "text"),
    (["1.2.10", "1.2.11"], "text"),
    (["(1)", "(2)"], "text"),
    (["0x1F", "1_000"], "text"),
    (["2024-02-29", None], "date"),
    (["2024-02-29", "2023-02-29"], "text"),
    (["03/04/2024", "05/06/2024"], "text"),
    (["2024-01-01 10:00:00", "2024-01-01 10:00:00.5"], "timestamp without time zone"),
    (["2024-01-01 10:00:00+00", None], "timestamp with time zone"),
    (["2024-01-01 10:00:00+00", "2024-01-01 10:00:00"], "text"),
    (["2024-01-01 10:00:00.123456789", None], "text"),
    (["10:00:00", "23:59:59"], "time without time zone"),
    (["12345678-9abc-def0-1234-56789abcdef0", None], "uuid"),
    (["no", "yes"], "text"),
    ([None, None], "text"),
]


def columns(db):
    return db.rows("""SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
                      WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum""")


def test_types_are_guessed_so_that_every_value_reads_back(db, load_text):
    rows = [(str(n), *(values[n] for values, _ in GUESSES)) for n in (0, 1)]
    names = ["id", *(f"v{i}" for i in range(len(GUESSES)))]
    text = "".join(",".join(cell or "" for cell in row) + "\n" for row in [names, *rows])
    loaded(load_text(text, "--create"))
    assert [name for _, name in columns(db)[1:]] == [name for _, name in GUESSES]
    assert db.texts() == rows


def test_json_strings_stay_text_and_nested_values_become_jsonb(db, load_text):
    text = '{"id":1,"code":"12","ok":true,"more":{"a":1}}\n{"id":2,"late":1.5}\n'
    loaded(load_text(text, "--create", name="a.jsonl"))
    types = {"id": "bigint", "code": "text", "ok": "boolean", "more": "jsonb", "late": "numeric"}
    assert columns(db) == list(types.items())
    assert db.texts() == [("1", "12", "t", '{"a": 1}', None), ("2", None, None, None, "1.5")]


def test_odd_names_become_columns(db, load_text):
    loaded(load_text('select,"a ""b""",größe (m),x);--\n1,2,3,4\n', "--create"))
    assert [name for name, _ in columns(db)] == ["select", 'a "b"', "größe (m)", "x);--"]
    assert db.table() == [(1, 2, 3, 4)]


def test_a_name_longer_than_the_server_keeps_still_gets_its_values(db, load_text):
    loaded(load_text(f"id,{'question ' * 10}\n1,yes\n", "--create"))
    assert db.table() == [(1, "yes")]


def test_repeated_and_over_long_names_get_columns_of_their_own_on_every_night(db, load_text):
    text = f"twin,twin,twin_2,{'é' * 40}a,{'é' * 40}b\n1,2,3,4,5\n"
    for _ in range(2):
        loaded(load_text(text, "--create"))
    assert [name for name, _ in columns(db)] == [
        "twin",
        "twin_3",
        "twin_2",
        "é" * 31,
        "é" * 30 + "_2",
    ]
    assert db.table() == [(1, 2, 3, 4, 5)] * 2


@pytest.mark.parametrize(
    ("values", "type_name", "stored"),
    [
        (["1,234", "12,000,000", "NA"], "bigint", ["1234", "12000000", None]),
        (["$1.50", "($2.00)", " "], "numeric", ["1.50", "-2.00", None]),
        (["2,5", "1.200"], "numeric", ["2.5", "1200"]),
        (["1.5", "NaN", "1E3"], "numeric", ["1.5", "NaN", "1000"]),
        (["03/04/2024", "25/04/2024"], "date", ["2024-04-03", "2024-04-25"]),
        (
            ["17-JUN-2003 01.02.03.000000000 PM"],
            "timestamp without time zone",
            ["2003-06-17 13:02:03"],
        ),
        (
            ["2024-01-31 11:00:00.1234567 GMT+01:00"],
            "timestamp with time zone",
            ["2024-01-31 10:00:00.123457+00"],
        ),
        (["9:30 PM"], "time without time zone", ["21:30:00"]),
        (["0xDEADBEEF", "NULL"], "bytea", ["\\xdeadbeef", None]),
        (['[""a"",""b""]'], "jsonb", ['["a", "b"]']),
    ],
)
def test_values_as_people_write_them_get_their_type(db, load_text, values, type_name, stored):
    loaded(load_text("id,v\n" + "".join(f'{i},"{v}"\n' for i, v in enumerate(values)), "--create"))
    assert db.types() == ["bigint", type_name]
    assert [value for _, value in db.texts()] == stored


def test_one_columns_type_can_be_given(db, load_text):
    flags = ["--create", "--column-type", "zip=text", "--column-type", "price=numeric(6, 2)"]
    loaded(load_text("zip,price\n10115,1.5\n", *flags))
    assert db.types() == ["text", "numeric(6,2)"]
    db.execute("DROP TABLE t")
    for wrong in ("zip=int); CREATE TABLE u (", "zip=int --", "zip=nothing"):
        refused(load_text("zip\n1\n", "--create", "--column-type", wrong), "not a type", status=2)
    assert not db.exists()


def test_without_a_header_columns_are_numbered(db, load_text):
    loaded(load_text("1,a\n2,b\n", "--create"))
    assert columns(db) == [("c1", "bigint"), ("c2", "text")]
    assert db.table() == [(1, "a"), (2, "b")]


def test_the_value_flags_guide_the_guess(db, load_text):
    flags = ["--create", "--decimal-comma", "--null-as", "NA", "--rename", "n=count"]
    loaded(load_text("n;price\n1;1.234,50\nNA;2,5\n", *flags))
    assert columns(db) == [("count", "bigint"), ("price", "numeric")]
    assert db.texts() == [("1", "1234.50"), (None, "2.5")]


def test_the_upsert_key_becomes_the_primary_key(db, load_text):
    loaded(load_text("id,body\n1,a\n1,b\n", "--create", "--upsert-key", "id"))
    assert db.table() == [(1, "b")]


def test_a_table_that_exists_is_used_as_it_is(db, load_text):
    db.execute(NUMBERED_TABLE)
    loaded(load_text("id,body\n007,1\n", "--create"))
    assert db.table() == [(7, "1")]


@pytest.mark.parametrize(
    "way", ["file", "pipe", "--commit-every 5000", "--label a --upsert-key id"]
)
@pytest.mark.parametrize(
    ("surprise", "type_name"), [("007", "text"), ("1.5", "numeric"), ("9" * 20, "numeric")]
)
def test_a_late_value_widens_its_column(db, load, write, surprise, type_name, way):
    text = numbered(90_000) + f"{surprise},x\n"
    flags = way.split() if way.startswith("--") else []
    source = "-" if way == "pipe" else write(text)
    result = report(
        load(source, "--target", "t", "--create", "--json", "--retry-count", 0, *flags, stdin=text)
    )
    assert (result["rows_loaded"], result["retries"]) == (90_001, 0)
    assert db.types() == [type_name, "text"]
    assert db.rows(
        "SELECT count(DISTINCT id), count(*) FILTER (WHERE id::text = %s) FROM t", [surprise]
    ) == [(90_001, 1)]


def test_a_column_that_becomes_text_keeps_every_spelling(db, load, write):
    early = "".join(f'"1,234.50",2024-01-31,{body(i)}\n' for i in range(80_000))
    text = f"a,b,c\nNA,2024-01-31,x\n{early}5,2024-01-31 10:00,y\nlots,2024-01-31,z\nshort\n"
    flags = ["--target", "t", "--create", "--max-errors", 1, "--json"]
    assert report(load(write(text), *flags), status=3)["rows_rejected"] == 1
    assert db.types() == ["text", "timestamp without time zone", "text"]
    assert set(db.rows("SELECT a FROM t")) == {("NA",), ("1,234.50",), ("5",), ("lots",)}

    # A pipe cannot be read again for them.
    db.execute("DROP TABLE t")
    refused(load("-", *flags, stdin=text), "--max-errors")
    refused(
        load("-", "--target", "t", "--create", stdin=text.removesuffix("short\n")),
        "lots",
        "--column-type a=text",
    )
    assert not db.exists()


def test_a_late_key_is_never_dropped_in_silence(db, load_text):
    early = "".join(f'{{"id":{i},"body":"{body(i)}"}}\n' for i in range(80_000))
    result = load_text(early + '{"id":-1,"latecomer":1}\n', "--create", name="a.jsonl")
    assert "latecomer" in result.stderr


def test_a_surprise_in_a_second_file_never_changes_the_value(db, load, write):
    files = write("code,n\n1,1\n", "a.csv"), write("code,n\n007,2\n", "b.csv")
    loaded(load(*files, "--target", "t", "--create"))
    assert db.texts() == [("007", "2"), ("1", "1")]


def test_create_reads_a_pipe_once(db, load):
    loaded(load("-", "--target", "t", "--create", stdin=numbered(90_000)))
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(90_000, 90_000)]


def test_an_empty_file_makes_no_table(db, load_text):
    refused(load_text("", "--create"), "empty")
    assert not db.exists()


def test_a_word_for_null_among_json_numbers_leaves_them_numbers(db, load_text):
    loaded(load_text('{"a": "n/a", "b": "NA"}\n{"a": 1, "b": "NA"}\n', "--create", name="a.jsonl"))
    assert db.table() == [(1, "NA"), (None, "NA")]


def test_a_system_columns_name_suggests_rename(db, load_text):
    refused(load_text("id,xmin\n1,2\n", "--create"), "xmin", "--rename")
    loaded(load_text("id,xmin\n1,2\n", "--create", "--rename", "xmin=west"))
    assert db.table() == [(1, 2)]
