"""--create makes a missing table, and never changes a value to do it."""

import pytest

from support import NUMBERED_TABLE, body, loaded, numbered, refused

GUESSES = [
    (["1", "-9223372036854775808"], "bigint"),
    (["1", "2.50"], "numeric"),
    (["1", "9223372036854775808"], "numeric"),
    (["7", "007"], "text"),
    (["+4930123", "+15550100"], "text"),
    (["12E3", "1"], "text"),
    (["1", "NaN"], "text"),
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


def test_a_repeated_name_is_refused(db, load_text):
    refused(load_text("twin,twin\n1,2\n", "--create"), "twin")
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


@pytest.mark.parametrize("surprise", ["007", "1.5", "word"])
def test_a_late_surprise_is_an_error_and_leaves_no_table(db, load_text, surprise):
    result = load_text(numbered(90_000) + f"{surprise},x\n", "--create")
    refused(result, "line 90002", '"id"', surprise)
    assert not db.exists()


def test_a_late_key_is_never_dropped_in_silence(db, load_text):
    early = "".join(f'{{"id":{i},"body":"{body(i)}"}}\n' for i in range(80_000))
    result = load_text(early + '{"id":-1,"latecomer":1}\n', "--create", name="a.jsonl")
    assert "latecomer" in result.stderr


def test_a_surprise_in_a_second_file_never_changes_the_value(db, load, write):
    files = write("code,n\n1,1\n", "a.csv"), write("code,n\n007,2\n", "b.csv")
    result = load(*files, "--target", "t", "--create")
    if result.returncode == 0:
        assert db.texts() == [("007", "2"), ("1", "1")]
    else:
        refused(result, "b.csv", "007")
        assert not db.exists()


def test_create_reads_a_pipe_once(db, load):
    loaded(load("-", "--target", "t", "--create", stdin=numbered(90_000)))
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(90_000, 90_000)]


def test_an_empty_file_makes_no_table(db, load_text):
    refused(load_text("", "--create"), "empty")
    assert not db.exists()


def test_a_json_document_is_not_called_empty(db, load_text):
    refused(load_text('[{"id":1}]\n', "--create", name="a.json"), "object")
    assert not db.exists()


def test_a_system_columns_name_suggests_rename(db, load_text):
    refused(load_text("id,xmin\n1,2\n", "--create"), "xmin", "--rename")
    loaded(load_text("id,xmin\n1,2\n", "--create", "--rename", "xmin=west"))
    assert db.table() == [(1, 2)]
