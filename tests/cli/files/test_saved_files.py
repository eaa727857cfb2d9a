"""Delimited files as people and spreadsheets save them."""

import csv
import io
import random

import pytest

from support import NUMBERED_TABLE, assert_same_rows, loaded, places, refused

PEOPLE = "CREATE TABLE t (id int, name text, score numeric)"
ROWS = [("1", "Ann", "1.5"), ("2", "Bo b", None)]
SPELLINGS = {
    "no header": "1,Ann,1.5\n2,Bo b,\n",
    "no last newline": "id,name,score\n1,Ann,1.5\n2,Bo b,",
    "bom and quoted header": '\ufeff"id","name","score"\r\n1,Ann,1.5\r\n2,Bo b,\r\n',
    "bom and no header": "\ufeff1,Ann,1.5\n2,Bo b,\n",
    "carriage returns": "id,name,score\r1,Ann,1.5\r2,Bo b,\r",
    "blank lines": "\n\r\nid,name,score\n\n1,Ann,1.5\r\n\r\n2,Bo b,\n\n\n",
    "semicolons": "id;name;score\n1;Ann;1.5\n2;Bo b;\n",
    "tabs": "id\tname\tscore\n1\tAnn\t1.5\n2\tBo b\t\n",
    "bars and no header": "1|Ann|1.5\n2|Bo b|\n",
    "closing bars": "1|Ann|1.5|\n2|Bo b||\n",
    "closing commas": "id,name,score,\n1,Ann,1.5,\n2,Bo b,,\n",
    "sep line": "sep=;\nid;name;score\n1;Ann;1.5\n2;Bo b;\n",
    "titles": "Scores, 2024\nby name\n\nid,name,score\n1,Ann,1.5\n2,Bo b,\n",
    "padded title": "Scores;;\n;;\nid;name;score\n1;Ann;1.5\n2;Bo b;\n",
    "names in any case and order": " SCORE ,Id,name\n1.5,1,Ann\n,2,Bo b\n",
    "index column": ",id,name,score\n0,1,Ann,1.5\n1,2,Bo b,\n",
    "empty rows at the end": "id,name,score\n1,Ann,1.5\n2,Bo b,\n,,\n,,\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_way_of_saving_changes_nothing(db, load_text, spelling):
    db.execute(PEOPLE)
    loaded(load_text(SPELLINGS[spelling]))
    assert db.texts() == ROWS


def test_lines_are_physical_after_titles_blanks_and_quoted_newlines(db, load_rejecting, write):
    db.execute(NUMBERED_TABLE)
    rejects = load_rejecting(write('Title\n\nid,body\n1,"a\nb"\n\nx,"c\r\nd"\r\ny,e'))
    assert places(rejects) == [(7, "id"), (9, "id")]
    assert [reject["raw"] for reject in rejects] == ['x,"c\r\nd"', "y,e"]


def test_outer_spaces_are_data_unless_trimmed(db, load_text):
    db.execute(NUMBERED_TABLE)
    loaded(load_text("id,body\n 1 , a \n"))
    loaded(load_text('id, body\n 2 , a \n3, " b, c " \n4,  \n', "--trim"))
    assert db.table() == [(1, " a "), (2, "a"), (3, " b, c "), (4, None)]


def test_null_as_matches_only_whole_unquoted_fields(db, load_text):
    db.execute(NUMBERED_TABLE)
    loaded(load_text('id,body\n1,NA\n2,"NA"\n3,\n4,NAN\nNA,x\n', "--null-as", "NA"))
    assert db.table() == [(1, None), (2, "NA"), (3, ""), (4, "NAN"), (None, "x")]


@pytest.mark.parametrize(
    ("text", "flag", "settled", "rows"),
    [
        ("x,y;z\nu,v;w\n", "--delimiter", ["--delimiter", ";"], [("u,v", "w"), ("x,y", "z")]),
        ("a,x\nu,v\n", "--no-header", ["--no-header"], [("a", "x"), ("u", "v")]),
        ("u,v\na,b\nw,x\n", "--header", ["--header"], [("a", "b"), ("w", "x")]),
    ],
)
def test_an_ambiguous_layout_names_the_flag_that_settles_it(
    db, load_text, text, flag, settled, rows
):
    db.execute("CREATE TABLE t (a text, b text)")
    refused(load_text(text), flag)
    loaded(load_text(text, *settled))
    assert db.table() == rows


def test_a_header_of_other_names_needs_the_flag(db, load_text):
    db.execute(NUMBERED_TABLE)
    refused(load_text("key,words\n1,a\n"), "line 1", "--header")
    loaded(load_text("key,words\n1,a\n", "--header"))
    assert db.table() == [(1, "a")]


@pytest.mark.parametrize("text", ["1,a,extra\n2,b,extra\n", "id,body,id\n1,a,2\n"])
def test_fields_with_no_one_place_are_refused(db, load_text, text):
    db.execute(NUMBERED_TABLE)
    refused(load_text(text), "fields")
    assert db.table() == []


def test_a_table_of_one_column_takes_whole_lines(db, load_text):
    db.execute("CREATE TABLE t (line text)")
    loaded(load_text("line\na;b\nc|d\n"))
    assert db.table() == [("a;b",), ("c|d",)]


@pytest.mark.parametrize("parallel", [1, 5])
def test_what_a_csv_writer_wrote_comes_back(db, load_text, parallel):
    db.execute(NUMBERED_TABLE)
    rng = random.Random(parallel)
    pieces = ['"', '""', ",", "\n", "\r\n", "\n7,x\n", "\\.", "\\N", " ", "é😀", "words" * 9]
    rows = [(i, "".join(rng.choices(pieces, k=rng.randint(1, 30)))) for i in range(20_000)]
    rows[9000] = (9000, "1,looks like a row\n" * 40_000)
    text = io.StringIO()
    csv.writer(text).writerows([("id", "body"), *rows])
    loaded(load_text(text.getvalue(), "--parallel", parallel))
    assert_same_rows(db.table(), rows)


def test_a_header_with_spaces_for_underscores_is_not_a_row(db, load_text):
    db.execute("CREATE TABLE t (first_name text, last_name text)")
    loaded(load_text("Last Name,First Name\nLee,Ann\n"))
    assert db.table() == [("Ann", "Lee")]


def test_a_quoted_empty_field_is_text_unless_quoted_nulls_is_given(db, load_text):
    db.execute(PEOPLE)
    text = '"id","name","score"\n"1","",""\n'
    loaded(load_text(text))
    loaded(load_text(text, "--quoted-nulls"))
    assert set(db.texts()) == {("1", "", None), ("1", None, None)}
