"""Each remedy that names a flag is followed as it is printed, and the error goes away."""

import ast
import re
import shlex

import pytest

import headrace as package
from support import loaded

SWITCHES = "header|no-header|keep-lines|decimal-comma|quoted-nulls|create"
FLAG = rf"--(?:(?:{SWITCHES})\b|[a-z-]+ (?:'[^']*'|[^ ]*[^ .,;]))"
WORDS = "a text, b text"
LATE = "v\n" + '"1"\n' * 100_000
# The table's columns, the file, the flags it is given, and a value for a flag that the remedy names without one.
FAULTS = [
    (WORDS, "x,y;z\nu,v;w\n", [], {"--delimiter": ";"}),
    (WORDS, "a,x\nu,v\n", [], {}),
    (WORDS, "u,v\na,b\nw,x\n", [], {}),
    (WORDS, "surname,town\nLee,Bonn\n", [], {}),
    (WORDS, "a\tb\nx\\ty\tz\n", [], {}),
    (WORDS, 'a\tb\n1\t"\n2\t"\n', [], {}),
    (WORDS, "# v2\na,b\nx,y\n# of,z\n", [], {}),
    (WORDS, 'a,b\nx,"y\nu,v\n', [], {}),
    (WORDS, "a,b,a\nx,y,z\n", [], {}),
    (WORDS, "a,b\nx,y\n".encode("utf-16-le"), [], {}),
    (WORDS, "a,b\né,y\n".encode("latin-1"), [], {"--encoding": "LATIN1"}),
    ("name text, city text", "Home City,Full Name\nBonn,Ann\n", ["--header"], {}),
    ("id int, qty int, city text", "id,Item Quantity,city\n1,5,Bonn\n", [], {}),
    ("x int, y int, z int", "1,2\n", [], {}),
    ("a text, n int", "a,n\nx,1\ny,2\nTotal,3\n", [], {"--max-errors": "1"}),
    ("a text, n int", "a,n\nx,-\n", [], {}),
    ("a text, n int", '"a","n"\n"x","?"\n', [], {}),
    ("a numeric, n numeric", "a;n\n1,5;1.200\n", [], {}),
    ("n numeric", 'n\n"1,200"\n', [], {}),
    ("n numeric", 'n\n"1,234.5"\n', ["--decimal-comma"], {}),
    ("n numeric", "n\n1.5\n1.234\n", ["--decimal-comma"], {}),
    ("n int", "n\n1.000\n", [], {}),
    ("v numeric", LATE + '"2,5"\n', [], {}),
    ("v numeric", LATE + "$5\n", [], {}),
    ("n money", 'n\n"1,5"\n', [], {}),
    ("d date", "d\n03/04/2024\n", [], {}),
    ("d date", "d\n150324\n", [], {}),
    ("d date", "d\n12/25/2024\n", ["--date-order", "dmy"], {}),
    ("d date", "d\n1700000101\n", [], {}),
    ("d timestamptz", "d\n1700000101123\n", [], {}),
    ("d timestamptz", "d\n1700000101123\n", ["--time-format", "unix-second"], {}),
    ("d timestamptz", "d\n2024-01-31 10:00\n", ["--time-format", "unix-ms"], {}),
    ("d timestamptz", "d\n2024-01-31 10:00 IST\n", [], {}),
    (None, "id,xmin\n1,2\n", ["--create"], {}),
    (None, "Ann,\nBo,5\nCy,6\n", ["--create"], {}),
    (None, "Ann,2019\nBo,5\n", ["--create"], {}),
    (None, "name\nred|blue\ngreen|grey\nx|y\n", ["--create"], {"--delimiter": "~"}),
    (None, "a,b\n1,2\n", [], {}),
]


def choices_in(advice, values):
    """Each run of flags that stand together, as the arguments of one more try."""
    for flag, value in values.items():
        advice = re.sub(rf"{flag}\b", f"{flag} '{value}'", advice)
    runs = re.findall(rf"{FLAG}(?: (?:with )?{FLAG})*", advice)
    return [shlex.split(run.replace(" with --", " --")) for run in runs]


@pytest.mark.parametrize(("columns", "text", "flags", "values"), FAULTS, ids=range(len(FAULTS)))
def test_following_a_remedy_ends_the_error(db, load_text, columns, text, flags, values):
    def run(*more):
        db.execute("DROP TABLE IF EXISTS t" + (f"; CREATE TABLE t ({columns})" if columns else ""))
        kept = [] if more and flags and more[0] == flags[0] else flags
        return load_text(text, *kept, *more, name="input.txt")

    failed = run()
    assert failed.returncode == 1, failed.stdout
    choices = choices_in(failed.stderr.splitlines()[-1], values)
    assert choices, failed.stderr
    # One choice is right for the file. Another may lead to the next doubt, but never to the same.
    results = [run(*choice) for choice in choices]
    assert flags not in choices
    assert any(result.returncode in (0, 3) for result in results), [each.stderr for each in results]
    assert not any(result.returncode == 2 or result.stderr == failed.stderr for result in results)


def test_the_advice_for_a_text_column_gives_it_its_type(db, load_text):
    text = 'a,b,c,d\n1,03/04/2024,"1,200",17-Jun-03\n?,05/06/2024,"3,400",18-Jun-03\n'
    warnings = [
        line
        for line in loaded(load_text(text, "--create")).stderr.splitlines()
        if "warning" in line
    ]
    assert db.types() == ["text"] * 4
    db.execute("DROP TABLE t")
    loaded(
        load_text(
            text, "--create", *(word for line in warnings for word in choices_in(line, {})[-1])
        )
    )
    assert db.types() == ["bigint", "date", "bigint", "date"]


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("id int, qty int", [{"id": 1, "quantity": 5}]),
        ("x int, y int, z int", [(1, 2)]),
        ("d date", [("03/04/2024",)]),
        ("d timestamptz", [(1700000101,)]),
        ("d timestamptz", [("2024-01-31 10:00 IST",)]),
        ("n numeric", [("1,200",)]),
    ],
)
def test_pythons_remedies_are_its_own_keywords(db, columns, rows):
    db.execute(f"CREATE TABLE t ({columns})")
    with pytest.raises(package.Error) as failure:
        package.load(rows, "t", db.conninfo)
    choices = re.findall(r"`([a-z_]+)(?:=([^`]+))?`", failure.value.remedy)
    assert choices
    assert failure.value.remedy in str(failure.value)
    for name, value in choices:
        option = {name: ast.literal_eval(value) if value else True}
        assert package.load(rows, "t", db.conninfo, **option).rows_loaded == 1


@pytest.mark.parametrize("value", ["-", "a\0b"])
def test_rows_in_memory_are_not_advised_an_option_for_files(db, value):
    db.execute("CREATE TABLE t (n int)")
    with pytest.raises(package.BadRowError) as failure:
        package.load([(value,)], "t", db.conninfo)
    assert re.findall("`([a-z_]+)", str(failure.value)) == ["max_errors"]


def test_pythons_report_has_the_warnings_and_decisions(db, write):
    db.execute("CREATE TABLE t (d date)")
    path = write("Title\nd;extra\n25/04/2024;x\n")
    report = package.load(path, "t", db.conninfo, null_as=["-", "?"], quote="double")
    assert report.warnings == ['the field "extra" is ignored: it matches no column']
    assert report.lines_skipped == 1
    assert (
        package.Decision(input=None, column="d", option="column_format", value="dmy")
        in report.decisions
    )
