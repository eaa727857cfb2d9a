"""Headers, titles, comments and totals are told from rows, and no row is taken for one of them."""

import pytest

from support import NUMBERED_TABLE, loaded, numbered, places, refused, report

ITEMS = "CREATE TABLE t (id int, name text, qty int)"
ROWS = [(1, "Ann", 5), (2, "Bo", 7)]
FILES = {
    "comments": ('# made by "the, logger\n## v2\nid,name,qty\n1,Ann,5\n# pause\n2,Bo,7\n', 3),
    "a prompt": ("id,name,qty\n1,Ann,5\n2,Bo,7\n(2 Zeilen betroffen)\nSQL> spool off\n", 2),
    "a commented header": ("# v2\n# id,name,qty\n1,Ann,5\n2,Bo,7\n", 1),
    "many comments": ("## x\n" * 3000 + "id,name,qty\n1,Ann,5\n2,Bo,7\n", 3000),
    "a title": ("Stock\nid,name,qty\n1,Ann,5\n2,Bo,7\n", 1),
    "a wide title": ("Stock, north, south, and east\nid,name,qty\n1,Ann,5\n2,Bo,7\n", 1),
    "a padded preamble": ("Account:,12,\nFrom:,2024-01-01,\n,,\nid,name,qty\n1,Ann,5\n2,Bo,7\n", 3),
    "empty rows": ('id,name,qty\n,,\n1,Ann,5\n"","",""\n , ,\n2,Bo,7\n,\n', 4),
    "joined exports": ("Stock\nid,name,qty\n1,Ann,5\nStock\n\ufeffid,name,qty\n2,Bo,7\n", 3),
    "a header in other quotes": ('id,name,qty\n1,Ann,5\n"ID","Name","Qty"\n2,Bo,7\n', 1),
    "a trailer": ("id,name,qty\n1,Ann,5\n2,Bo,7\n\n2 rows selected.\n", 1),
}


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_other_lines_are_passed_over_and_counted(db, load_text, name, create):
    text, count = FILES[name]
    if not create:
        db.execute(ITEMS)
    assert report(load_text(text, "--create", "--json"))["lines_skipped"] == count
    assert db.rows("SELECT id, name, qty FROM t ORDER BY 1") == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("hex,name\n#ff0000,red\n#00ff00,lime\n", [("#00ff00", "lime"), ("#ff0000", "red")]),
        ("# v2\nhex,name\n#ff0000,red\n", [("#ff0000", "red")]),
        ("#,name\n1,red\n2,lime\n", [("1", "red"), ("2", "lime")]),
        ("hex,name\n-,-\n--,--\n", [("-", "-"), ("--", "--")]),
        ('hex,name\n" ",","\n', [(" ", ",")]),
        ("firm,sales\nShell,5\nEni,7\nTotal,9\n", [("Eni", "7"), ("Shell", "5"), ("Total", "9")]),
        ("a@b.org,1\nc@d.org,2\n", [("a@b.org", "1"), ("c@d.org", "2")]),
        ("# v2\nno,name\n#1001,Ann\n#1002,Bo\n", [("#1001", "Ann"), ("#1002", "Bo")]),
        ("Ann,NULL\nBo,5\n", [("Ann", None), ("Bo", "5")]),
        ("Ann,\nBo,5\nCy,6\n", None),
    ],
)
def test_a_row_that_resembles_another_line_is_never_dropped(db, load_text, text, rows):
    result = load_text(text, "--create")
    if rows is None:
        refused(result, "line 1", "--skip-lines", "--no-header")
    else:
        assert sorted(loaded(result) and db.texts()) == rows


@pytest.mark.parametrize(
    "text",
    ["Ann,NA\nBo,5\n", "US,United States\nDE,Germany\nFR,France\n", "TP53\nBRCA1\nEGFR\n"],
)
def test_a_first_row_that_is_like_the_others_is_no_header(db, load_text, text):
    refused(load_text(text, "--create"), "--no-header")


def test_a_hash_before_a_number_is_a_comment_only_if_no_row_could_have_it(db, load_text):
    text = "# v2\nid,name,qty\n1,Ann,5\n#9,Zed,9\n2,Bo,7\n"
    refused(load_text(text, "--create"), "line 4", "--comment")
    refused(load_text("no,qty\n#1,5\n#2\n#3,7\n", "--create"), "line 3")
    db.execute(ITEMS)
    loaded(load_text(text))
    assert db.table() == ROWS


def test_the_later_files_of_a_new_table_are_read_by_the_first(db, load, write):
    first = write("name,city\nAnn,Rome\n", "a.csv")
    flags = "--target", "t", "--create"
    refused(load(first, write("Stadt,Vorname\nOslo,Bo\n", "c.csv"), *flags), "c.csv", "line 1")
    loaded(load(first, write("Bo,Oslo\nCy,Bern\n", "b.csv"), *flags))
    assert db.table() == [("Ann", "Rome"), ("Bo", "Oslo"), ("Cy", "Bern")]


@pytest.mark.parametrize(
    ("end", "is_total"),
    [
        ("Total,200000,\n\n(40001 rows affected)\n", True),
        ("Total,200000,EUR\n,,\nSource: us,,\n", True),
        (",200000,\n", True),
        (",6,EUR\n", False),
        ("Total Recall,6,EUR\n", False),
    ],
)
def test_the_last_row_of_a_long_file_may_be_its_totals(db, load_rejecting, write, end, is_total):
    db.execute("CREATE TABLE t (name text, amount int, unit text)")
    rejects = load_rejecting(write("name,amount,unit\n" + "item,5,EUR\n" * 40_000 + end))
    assert [reject["line"] for reject in rejects] == [40_002] * is_total


def test_a_sheet_with_sparse_rows_keeps_them_all(db, load_text):
    rows = [f"P{chr(97 + i % 26)}{chr(97 + i // 26)},Bonn,,,," for i in range(100)]
    rows[80] = "Cy,Ulm,moved,call,back,soon"
    loaded(load_text("name,city,,,,\n" + "\n".join(rows), "--create"))
    assert db.value("SELECT count(name) FROM t") == 100


def test_a_header_of_two_rows_is_joined_on_every_night(db, load_text):
    text = "Date,Travel,,Total\n,Air,Rail,\n2024-01-31,5,6,11\n2024-02-01,1,2,3\n"
    for _ in range(2):
        loaded(load_text(text, "--create"))
    assert db.rows('SELECT sum("Travel Air"), sum("Travel Rail"), sum("Total") FROM t') == [
        (12, 16, 28)
    ]


def test_a_second_header_in_another_order_fails_the_load(db, load_text):
    db.execute("CREATE TABLE t (name text, city text)")
    refused(load_text("name,city\nAnn,Bonn\ncity,name\nKiel,Bo\n", "--max-errors", 9), "line 3")
    assert db.table() == []


def test_the_flags_say_which_lines_are_rows(db, load_text):
    db.execute(ITEMS)
    loaded(
        load_text(
            '9,"x\n8,y,8\nid,name,qty\n// 7,z,7\n1,Ann,5\n', "--skip-lines", 2, "--comment", "//"
        )
    )
    loaded(load_text("id,name,qty\n,,\n", "--keep-lines"))
    assert db.table() == [(1, "Ann", 5), (None, None, None)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('a,"1,000.50"\nb,2.25\nTOTAL:,"1,002.75"\nSource: us,\n', [4]),
        ("a,1\nb,2\nSubtotal,3\nc,4\nd,5\nSubtotal,9\nGrand Total,12\n", [4, 7, 8]),
        ("a,1\nb,2\nc,4\n,7\n", [5]),
        ("a,1\nb,2\nEindtotaal,3\n", [4]),
        ("a,1\nb,2\nAll,3\n", [4]),
        ("a,1\nb,2\nc,4\nNULL,7\n", [5]),
        ("a,1\nb,2\nc,3\n", []),
    ],
)
def test_a_row_of_totals_is_a_bad_row(db, load_rejecting, write, text, lines):
    db.execute("CREATE TABLE t (name text, amount numeric)")
    assert [line for line, _ in places(load_rejecting(write("name,amount\n" + text)))] == lines


@pytest.mark.parametrize("parallel", [1, 4])
def test_other_lines_are_found_all_through_a_long_file(db, load_rejecting, write, parallel):
    db.execute("CREATE TABLE t (name text, amount int)")
    part = "name,amount\n" + "a,1\n" * 70_000 + ",\n"
    rejects = load_rejecting(
        write(part * 2 + "Total,5\nb,1\nTotal,140006\n,\n"), "--parallel", parallel
    )
    assert [reject["raw"] for reject in rejects] == ["Total,140006"]
    assert db.rows("SELECT count(*), sum(amount) FROM t") == [(140_002, 140_006)]


def test_a_title_above_rows_without_a_header_is_passed_over(db, load_text):
    db.execute(NUMBERED_TABLE)
    assert (
        report(load_text("All rows\n" + numbered(3, header=False), "--json"))["lines_skipped"] == 1
    )
    assert db.value("SELECT count(*) FROM t") == 3
