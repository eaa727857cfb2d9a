"""The sniffer reads a file's format, delimiter and quotes from its content, or names a flag."""

import pytest

from support import NUMBERED_TABLE, body, loaded, places, refused, report

ITEMS = "CREATE TABLE t (id int, name text, qty int)"
PLAIN = [(1, "Ann", 5), (2, "Bo", 7)]
QUOTED = [(1, 'the "big", one', 5), (2, "Bo", 7)]
SPELLINGS = {
    "tildes": ("id~name~qty\n1~Ann~5\n2~Bo~7\n", PLAIN),
    "carets": ("id^name^qty\n1^Ann^5\n2^Bo^7\n", PLAIN),
    "colons": ("id:name:qty\n1:Ann:5\n2:Bo:7\n", PLAIN),
    "spaces": ('id name qty\n1 "Ann B" 5\n2 Bo 7\n', [(1, "Ann B", 5), (2, "Bo", 7)]),
    "hive": ("id\x01name\x01qty\n1\x01\\N\x015\n2\x01Bo\x017\n", [(1, None, 5), (2, "Bo", 7)]),
    "broken bars": ("id¦name¦qty\n1¦Ann¦5\n2¦Bo¦7\n", PLAIN),
    "two bars": ("id||name||qty\n1||a|b||5\n2||||7\n", [(1, "a|b", 5), (2, None, 7)]),
    "two colons": ("id::name::qty\n1::Ann::5\n2::Bo::7\n", PLAIN),
    "three signs": ('id~|~name~|~qty\r\n1~|~"the ""big"", one"~|~5\r\n2~|~Bo~|~7\r\n', QUOTED),
    "backslashes": ('id,name,qty\n1,"the \\"big\\", one",5\n2,"Bo",7\n', QUOTED),
    "escaped commas": ('id,name,qty\n1,the "big"\\, one,5\n2,Bo,7\n', QUOTED),
    "a path in quotes": ('id,name,qty\n1,"C:\\",5\n2,Bo,7\n', [(1, "C:\\", 5), (2, "Bo", 7)]),
    "apostrophes": ("id,name,qty\n1,'the \"big\", one',5\n2,'Bo',7\n", QUOTED),
    "apostrophes as data": ("id,name,qty\n1,'tis,5\n2,Bo,7\n", [(1, "'tis", 5), (2, "Bo", 7)]),
    "spaces and quotes": ('id, name, qty\n1, "the ""big"", one", 5\n2, Bo, 7\n', QUOTED),
    "spaces in the rows only": ('id,name,qty\n1, "the ""big"", one", 5\n2, Bo, 7\n', QUOTED),
    "spaces but before quotes": ('id, name, qty\n1,"Ann", 5\n2, Bo, 7\n', PLAIN),
    "a comma in the title": ("Sales, May\n\nid;name;qty\n1;Ann;5,0\n2;Bo;7,0\n", PLAIN),
    "space after the quote": ('id,name,qty\n1,"Ann" ,5\n2,Bo,7\n', PLAIN),
    "quotation in csv": ('id,name,qty\n1,"Go" on,5\n2,Bo,7\n', [(1, '"Go" on', 5), (2, "Bo", 7)]),
    "open quote in tsv": ('id\tname\tqty\n1\t"Go\t5\n2\tBo\t7\n', [(1, '"Go', 5), (2, "Bo", 7)]),
    "psql": (
        " id | name | qty \n----+------+-----\n  1 | Ann  |   5\n  2 | Bo   |   7\n(2 rows)\n\n",
        PLAIN,
    ),
    "mysql": (
        "+----+------+-----+\n| id | name | qty |\n+----+------+-----+\n|  1 | Ann  |   5 |\n"
        "|  2 | Bo   |   7 |\n+----+------+-----+\n2 rows in set (0.00 sec)\n",
        PLAIN,
    ),
    "sqlcmd": (
        "id,name,qty\r\n--,----,---\r\n1,Ann,5\r\n2,Bo,7\r\n\r\n(2 rows affected)\r\n",
        PLAIN,
    ),
    "ctrl-z on the last line": ("id,name,qty\r\n1,Ann,5\r\n2,Bo,7\x1a", PLAIN),
    "json lines": ('{"id":1,"name":"Ann","qty":5}\n{"id":2,"name":"Bo","qty":7}\n', PLAIN),
    "text format": ("id\tname\tqty\n1\ta\\tb\t\\N\n2\tBo\t7\n", [(1, "a\tb", None), (2, "Bo", 7)]),
    "mysql with commas": ('id,name,qty\n1,"Ann",\\N\n2,\\N,7\n', [(1, "Ann", None), (2, None, 7)]),
    "mysql outfile": (
        "id\tname\tqty\n1\ta\\\nb\t\\N\n2\tBo\t7\n",
        [(1, "a\nb", None), (2, "Bo", 7)],
    ),
    "windows paths": ("id\tname\tqty\n1\tC:\\temp\\new\t5\n", [(1, "C:\\temp\\new", 5)]),
    "empty cells": ("id\tname\tqty\n1\t\t5\n2\tBo\t\n", [(1, None, 5), (2, "Bo", None)]),
    "empty columns": (",id,name,qty,,\n,1,Ann,5,,\n,2,Bo,7,,\n", PLAIN),
    "row names of R": ('"id" "name" "qty"\n"1" 1 "Ann" 5\n"2" 2 "Bo" 7\n', PLAIN),
    "named rows of R": (
        '"id","name","qty"\n"a",1,NA,5\n"b",2,"Bo",7\n',
        [(1, "NA", 5), (2, "Bo", 7)],
    ),
    "a blank last field": ('id;name;qty\n1;Ann;5;"\n"\n2;Bo;7; \n', PLAIN),
}


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.json", "-"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_content_decides_whatever_the_name(db, load, write, spelling, name):
    text, rows = SPELLINGS[spelling]
    db.execute(ITEMS)
    source = name if name == "-" else write(text, name)
    loaded(load(source, "--target", "t", stdin=text))
    assert db.table() == rows


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_new_table_gets_the_same_rows(db, load_text, spelling):
    text, rows = SPELLINGS[spelling]
    loaded(load_text(text, "--create"))
    assert db.rows("SELECT id, name, qty FROM t ORDER BY 1") == rows
    assert len(db.table()[0]) == (4 if spelling.endswith("of R") else 3)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "utf-8"])
def test_a_byte_order_mark_declares_the_encoding(db, load_text, encoding):
    db.execute(ITEMS)
    loaded(load_text("\ufeffid,name,qty\r\n1,山田,5\r\n".encode(encoding)))
    assert db.table() == [(1, "山田", 5)]


def test_lines_of_json_go_whole_into_a_table_of_one_column(db, load_text):
    db.execute("CREATE TABLE t (doc jsonb)")
    loaded(load_text('{"a": "x\\ny", "b": 2}\n{"a": "\\"q\\""}\n', name="a.txt"))
    assert db.rows("SELECT doc->>'a' FROM t ORDER BY 1") == [('"q"',), ("x\ny",)]


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ('{\n"type": "FeatureCollection",\n"features": [{}]\n}\n', "--json-path features"),
        ('{"type":"FeatureCollection","features":[{"type":"Feature"}]}', "--json-path features"),
        (
            '{"type":"FeatureCollection","features":[\n{"a":1},\n{"a":2}\n]}\n',
            "--json-path features",
        ),
        ('<?xml version="1.0"?>\n<rows/>\n', "XML"),
    ],
)
def test_a_document_is_refused_by_its_name(db, load_text, text, word):
    refused(load_text(text, "--create", name="a.geojson"), word)
    assert not db.exists()


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ('"a" "b"\n"1" 5.1 "x y"\n"2" 4.9 "z"\n', ("1", "5.1", "x y")),
        ("1 0.5 0.25\n2 0.6 0.35\n", ("1", "0.5", "0.25")),
    ],
)
def test_spaces_separate_the_fields_of_r_and_numpy(db, load_text, text, row):
    loaded(load_text(text, "--create", name="a.txt"))
    assert db.texts()[0] == row


@pytest.mark.parametrize("table", ["", ITEMS])
def test_columns_that_are_only_lined_up_are_refused(db, load_text, table):
    db.execute(table)
    refused(load_text("id  name  qty\n1   Ann   5\n2   Bo    7\n", "--create"), "lined up")


def test_the_comma_in_one_column_of_amounts_is_no_delimiter(db, load_text):
    db.execute("CREATE TABLE t (betrag numeric)")
    loaded(load_text("Betrag\n1,50\n2\n2,75\n"))
    assert db.texts() == [("1.50",), ("2",), ("2.75",)]


def long_file(last, separator=",", count=90_000):
    return "".join(f"{i}{separator}{body(i)}\n" for i in range(count)) + last


@pytest.mark.parametrize(
    ("separator", "name", "last", "flag"),
    [
        (",", "a.csv", '-1,"Go" on\n', "--quote none"),
        (",", "a.csv", '-1,"a \\"b\\" c"\n', "--escape backslash"),
        ("\t", "a.tsv", '-1\t"open\n-2\tshut 5"\n', "--quote none"),
        ("\t", "a.txt", "-1\ta\\tb\n", "--format text"),
        ("\t", "a.txt", "-1\t\\N\n", "--format text"),
    ],
)
def test_a_late_line_that_contradicts_the_dialect_is_a_bad_row(
    db, load_rejecting, write, separator, name, last, flag
):
    db.execute(NUMBERED_TABLE)
    rejects = load_rejecting(write(long_file(last, separator), name))
    assert places(rejects) == [(90_001, "c2")]
    assert flag in rejects[0]["remedy"]


def test_what_tabs_leave_open_is_looked_for_further_down(db, load_text):
    db.execute(NUMBERED_TABLE)
    loaded(load_text(long_file('-1\t"Go" on\n', "\t", 20_000), name="a.tsv"))
    loaded(load_text(long_file("-2\t\\N\n", "\t", 20_000), name="a.txt"))
    assert db.rows("SELECT * FROM t WHERE id < 0 ORDER BY 1") == [(-2, None), (-1, '"Go" on')]


def test_the_decisions_are_shown_and_do_not_depend_on_the_streams(db, load, write):
    db.execute("CREATE TABLE t (day date, price numeric)")
    path = write("Prices\n\nday;price\n" + "03/04/2024;1,5 €\n25/04/2024;2 €\n" * 40_000)
    runs = [["--dry-run"], ["--parallel", 1], ["--parallel", 5], ["--label", "a"]]
    shown = [report(load(path, "--target", "t", "--json", *flags))["decisions"] for flags in runs]
    assert all(decisions == shown[0] for decisions in shown)
    assert {(each["column"], each["option"], each["value"]) for each in shown[0]} == {
        (None, "format", "csv"),
        (None, "delimiter", ";"),
        (None, "quote", "double"),
        (None, "header", "true"),
        (None, "skip_lines", "2"),
        ("day", "column_format", "dmy"),
        ("price", "column_format", "decimal-comma"),
        ("price", "column_format", "€"),
    }
    words = loaded(load(path, "--target", "t", "--dry-run")).stdout
    assert "--delimiter ';'" in words
    assert "--column-format day=dmy" in words


@pytest.mark.parametrize(
    ("text", "flags", "rows"),
    [
        ("a, b\nx, y\n", ["--no-trim"], [("x", " y")]),
        ("a,b\n'x','y'\n", ["--quote", "double"], [("'x'", "'y'")]),
        ('a,b\n"x",y\n', ["--quote", "none"], [('"x"', "y")]),
        ("a,b\n%x,y%,z\n", ["--quote", "%"], [("x,y", "z")]),
        ('a,b\nx\\\\y,"z"\n', ["--escape", "backslash"], [("x\\y", "z")]),
        ("a<>b\nx<>y\n", ["--delimiter", "<>"], [("x", "y")]),
        ('{"a":1},x\n', ["--format", "csv", "--no-header"], [('{"a":1}', "x")]),
        ("a\tb\n\\N\tx\\ty\n", ["--format", "tsv"], [("\\N", "x\\ty")]),
    ],
)
def test_a_flag_overrules_each_decision(db, load_text, text, flags, rows):
    db.execute("CREATE TABLE t (a text, b text)")
    loaded(load_text(text, *flags))
    assert db.table() == rows


def test_a_hive_folder_gives_a_delimited_file_its_field(db, load, tmp_path):
    db.execute(ITEMS)
    (tmp_path / "qty=5").mkdir()
    (path := tmp_path / "qty=5" / "part.csv").write_text("id,name\n1,Ann\n")
    loaded(load(path, "--target", "t"))
    assert db.table() == PLAIN[:1]
