"""--new-fields."""

import json

import pytest

from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    loaded,
    loader_backends,
    numbered,
    refused,
    report,
    wait_until,
)

ADD = "--new-fields", "add"
WIDER = "id,body,Price,seen\n1,a,1.50,2024-01-05\n"


def test_a_new_field_is_ignored_or_refused(load_text, db):
    db.execute(NUMBERED_TABLE)
    refused(load_text(WIDER, "--new-fields", "fail"), '"Price" has no column')
    loaded(load_text(WIDER, "--new-fields", "fail", "--skip", "price", "--skip", "seen"))
    assert "ignored" in loaded(load_text("id,text\n2,b\n", "--new-fields", "ignore")).stderr
    assert db.table() == [(1, "a"), (2, None)]


@pytest.mark.parametrize(
    "mode", [[], ["--upsert-key", "id"], ["--sync"], ["--replace"], ["--commit-every", 1]]
)
def test_columns_are_added_with_their_types_and_it_is_said(load_text, db, mode):
    db.execute(KEYED_TABLE)
    preview = report(load_text(WIDER, *ADD, *mode, "--dry-run", "--json"))
    assert 'ALTER TABLE "public"."t" ADD "Price" numeric' in preview["alter_sql"]
    assert db.types() == ["integer", "text"]
    warnings = report(load_text(WIDER + "2,b,,\n", *ADD, *mode, "--json"))["warnings"]
    assert warnings == [
        'the column "Price" is added, as numeric',
        'the column "seen" is added, as date',
    ]
    assert db.texts() == [("1", "a", "1.50", "2024-01-05"), ("2", "b", None, None)]


@pytest.mark.parametrize("mode", [["--parallel", 3], ["--sync"], ["--replace"]])
def test_a_field_may_first_come_in_a_later_file(load, write, db, mode):
    db.execute(KEYED_TABLE)
    later = write('{"id": 0, "tags": ["a"], "n": 1}\n', "b.jsonl")
    loaded(load(write(numbered(), "a.csv"), later, "--target", "t", *ADD, *mode))
    assert db.rows("DELETE FROM t WHERE id = 0 RETURNING tags, n") == [(["a"], 1)]
    assert_numbered(db)


def test_a_key_may_first_come_late_in_a_pipe(load, db):
    db.execute(NUMBERED_TABLE)
    rows = [{"id": i, "body": "x" * 500} for i in range(MANY)] + [
        {"id": -1, "n": 1},
        {"id": -2, "n": 2.5},
    ]
    loaded(load("-", "--target", "t", *ADD, stdin="".join(json.dumps(row) + "\n" for row in rows)))
    assert db.types()[-1] == "numeric"
    assert db.rows("SELECT count(*), sum(n)::float8 FROM t") == [(MANY + 2, 3.5)]


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("smallint", "40000", "integer"),
        ("integer", "-3000000000", "bigint"),
        ("integer", "1.5", "numeric"),
        ("bigint", "9223372036854775808", "numeric"),
        ("integer", "2147483647", "integer"),
        ("varchar(3)", "four", "text"),
        ("varchar(3)", "äöü", "character varying(3)"),
        ("numeric(4,2)", "123.45", "numeric(38,2)"),
        ("date", "2024-01-05 10:30:00", "timestamp without time zone"),
    ],
)
def test_a_type_is_widened_only_for_a_value_that_needs_it(load_text, db, before, value, after):
    db.execute(f"CREATE TABLE t (id int, v {before})")
    loaded(load_text(f"id,v\n1,{value}\n", *ADD))
    assert (db.types()[1], db.texts()) == (after, [("1", value)])


def test_a_type_is_never_widened_to_text_or_past_a_view(load_text, db):
    db.execute("CREATE TABLE t (id int, v int); CREATE VIEW w AS SELECT v FROM t")
    refused(load_text("id,v\nx,1\n", *ADD), "line 2")
    result = load_text("id,v\n1,1.5\n2,2\n", *ADD, "--max-errors", 1)
    refused(result, "cannot be widened", status=3)
    assert (db.types(), db.table()) == (["integer", "integer"], [(2, 2)])


def test_a_failed_or_killed_load_leaves_the_table_as_it_was(load_text, start, write, db):
    db.execute("CREATE TABLE t (id int, n smallint)")
    text = "id,n,extra\n1,99999,a\n2,1,b\n"
    refused(load_text(text + "x,1,c\n", *ADD), "line 4")
    with Gate(db, 2) as gate:
        running = start(write(text), "--target", "t", *ADD)
        gate.wait_for_load()
        running.kill()
    wait_until(lambda: not loader_backends(db), "the rollback")
    assert db.types() == ["integer", "smallint"]


def test_two_loads_may_add_the_same_column(start, write, db):
    db.execute(NUMBERED_TABLE)
    runs = [start(write(WIDER), "--target", "t", *ADD)]
    runs += [start(runs[0].args[2], "--target", "t", *ADD) for _ in range(3)]
    for run in runs:
        loaded(run.result())
    assert (len(db.types()), len(db.table())) == (4, 4)


def test_there_is_a_limit_on_new_columns(load_text, db):
    db.execute(NUMBERED_TABLE)
    row = json.dumps({"id": 1} | {f"k{i}": i for i in range(101)})
    refused(load_text(row, *ADD), "--max-new-columns")
    loaded(load_text(row, *ADD, "--max-new-columns", 101, "--column-type", "k0=smallint"))
    assert (len(db.types()), db.types()[2]) == (103, "smallint")


def test_a_new_table_takes_the_fields_of_all_its_files(load, write, db):
    paths = write("id,a\n1,1\n", "a.csv"), write("id,a,b\n2,1.5,x\n", "b.csv")
    refused(load(*paths, "--target", "t", "--create"), "--new-fields add")
    loaded(load(*paths, "--target", "t", "--create", *ADD))
    assert db.texts() == [("1", "1", None), ("2", "1.5", "x")]


def test_shaping_and_drift_go_together(load_text, db):
    db.execute("CREATE TABLE t (p int)")
    flags = (
        "--file-column",
        "file",
        "--set",
        "p=p * 2",
        "--set",
        "n=p + 1",
        "--column-type",
        "n=real",
    )
    loaded(load_text("p\n1.25\n", *ADD, *flags))
    assert db.rows("SELECT p::text, n, file LIKE '%input.csv' FROM t") == [("2.50", 2.25, True)]
