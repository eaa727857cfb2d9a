"""--set, --where, --file-column and nested keys."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from support import MANY, NUMBERED_TABLE, loaded, numbered, places, refused, report

ORDERS = "CREATE TABLE t (id int PRIMARY KEY, price numeric(8, 2), qty int, total numeric NOT NULL)"
TOTAL = "--set", "total=price * qty"


def test_fields_have_their_columns_types_whatever_their_spelling(load_text, db):
    db.execute(ORDERS)
    text = "ID;Unit Price;Qty;State\n1;1.234,50;2;ok\n2;0,50;10;ok\n3;9,00;9;ok\n4;1,00;20;void\n"
    flags = "--rename", "Unit Price=price", "--where", "qty <> 9 AND state = 'ok' -- or else"
    result = report(load_text(text, *TOTAL, *flags, "--json"))
    assert (result["rows_loaded"], result["rows_skipped"], result["warnings"]) == (2, 2, [])
    assert db.texts() == [("1", "1234.50", "2", "2469.00"), ("2", "0.50", "10", "5.00")]


def test_an_expression_may_replace_its_own_field_or_read_one_without_a_column(load_text, db):
    db.execute("CREATE TABLE t (name text, amount numeric, day date)")
    flags = ["--set", "name=upper(name)", "--set", 'amount="In Cents"::int / 1000.0']
    flags += ["--skip", "day", "--set", "day=to_date(day, 'DDD/YYYY')", "--decimal-comma"]
    loaded(load_text("name,In Cents,day\nab,1234,032/2024\n,,\nc,,\n", *flags))
    assert db.rows("SELECT name, amount::float8, day::text FROM t") == [
        ("AB", 1.234, "2024-02-01"),
        ("C", None, None),
    ]


def test_constants_and_the_files_name_stay_on_the_binary_path(load, write, db):
    db.execute("CREATE TABLE t (origin text, id int, at timestamptz, body text, tag text)")
    paths = write(numbered(header=False), "a.csv"), write("id,body,tag\n0,x,own\n", "b.csv")
    flags = (
        "--file-column",
        "origin",
        "--set",
        "at=now()",
        "--set",
        "tag='it''s id=1'",
        "--parallel",
        2,
    )
    trace = loaded(load(*paths, "--target", "t", *flags, "--trace-level", 5)).stderr
    assert "binary COPY" in trace
    assert "text COPY" not in trace
    assert "headrace_values" not in trace
    query = "SELECT origin, tag, count(*), (SELECT count(DISTINCT at) FROM t) FROM t GROUP BY 1, 2 ORDER BY 1"
    assert db.rows(query) == [
        (str(paths[0]), "it's id=1", MANY, 1),
        (str(paths[1]), "it's id=1", 1, 1),
    ]


@pytest.mark.parametrize("sql", ["gen_random_uuid()", "nextval('s')", "md5(random()::text)"])
def test_a_volatile_expression_gives_each_row_its_own_value(load_text, db, sql):
    db.execute(f"{NUMBERED_TABLE}; ALTER TABLE t ADD tag text UNIQUE; CREATE SEQUENCE s")
    loaded(load_text(numbered(5000), "--set", f"tag={sql}"))
    assert db.value("SELECT count(tag) FROM t") == 5000


def test_bad_rows_keep_their_lines(load_rejecting, load, write, db):
    db.execute("CREATE TABLE t (id int, share int CHECK (share <> 25), code varchar(2))")
    path = write("id,note\n1,a\n0,b\n9,skipped\nx,c\n4,d\n2,long\n5,e\n")
    flags = "--set", "share=100 / id", "--set", "code=note", "--where", "id <> 9"
    refused(load(path, "--target", "t", *flags), "line 3", "division by zero")
    rejects = load_rejecting(path, *flags)
    assert places(rejects) == [(3, "share"), (5, None), (6, "share"), (7, "code")]
    assert rejects[0]["raw"] == "0,b"
    assert db.table() == [(1, 100, "a"), (5, 20, "e")]


@pytest.mark.parametrize("mode", [["--upsert-key", "id"], ["--sync"], ["--replace"]])
def test_shaping_works_in_every_mode_and_for_the_key(load_text, db, mode):
    db.execute(f"{ORDERS}; INSERT INTO t VALUES (10, 1, 1, 1), (20, 1, 1, 1)")
    flags = *TOTAL, "--set", "id=id * 10", "--where", "qty > 0", "--parallel", 2
    result = report(load_text("id,price,qty\n1,2,3\n2,1,0\n3,1,1\n", *mode, *flags, "--json"))
    assert (result["rows_loaded"], result["rows_skipped"]) == (2, 1)
    kept = [(20, 1)] if "--upsert-key" in mode else []
    assert db.rows("SELECT id, total FROM t ORDER BY id") == [(10, 6), *kept, (30, 1)]


def test_a_refresh_loses_no_row_to_a_condition_or_a_failing_expression(load_text, db):
    db.execute(f"{ORDERS}; INSERT INTO t VALUES (1, 1, 1, 1), (2, 1, 1, 1)")
    refused(
        load_text("id,price,qty\n1,2,3\n", "--replace", *TOTAL, "--where", "false"), "--min-rows"
    )
    result = load_text(
        "id,price,qty\n1,2,2\n2,1,0\n", "--sync", "--set", "total=price / qty", "--max-errors", 1
    )
    assert (result.returncode, [row[0] for row in db.table()]) == (3, [1, 2])


@pytest.mark.parametrize(
    ("flags", "cause", "status"),
    [
        (["--set", "total=prize"], '"prize" does not exist', 1),
        (["--set", "total=sum(qty)"], "aggregate", 2),
        (["--set", "total=generate_series(1, qty)"], "set-returning", 2),
        (["--set", "total=1); DROP TABLE t; SELECT (1"], "not valid", 2),
        (["--set", "total=1", "--where", "qty"], "boolean", 2),
        (["--set", "total=1", "--where", "note > 1"], "cast", 2),
        (["--set", "totl=1"], "totl", 1),
    ],
)
def test_sql_that_cannot_work_is_refused(load_text, db, flags, cause, status):
    db.execute(ORDERS)
    refused(
        load_text("id,price,qty,note\n1,2,3,4\n", *flags, "--rename", "id=id"), cause, status=status
    )
    assert db.table() == []


def test_a_new_table_gets_the_types_of_the_expressions_and_its_schema(load, write, db):
    path = write("id,price,qty\n1,2.5,3\n")
    flags = (
        "--target",
        "raw.t",
        "--create",
        *TOTAL,
        "--set",
        "qty=qty / 2.0",
        "--file-column",
        "f",
        "--set",
        "tag='x'",
    )
    refused(load(path, *flags, "--where", "1 / (id - 1) > 0"), "division")
    assert db.value("SELECT to_regnamespace('raw')") is None
    preview = report(load(path, *flags, "--dry-run", "--json"))
    assert (preview["create_sql"].split(";")[0], preview["rows"][0][-1]) == (
        'CREATE SCHEMA "raw"',
        "7.5",
    )
    loaded(load(path, *flags))
    assert db.types("raw.t") == ["bigint", "numeric", "numeric", "text", "text", "numeric"]
    assert db.rows("SELECT qty::float8, total::float8 FROM raw.t") == [(1.5, 7.5)]


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_nested_keys_go_to_columns(load, write, tmp_path, db, form):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, city text, first_tag text, tags text[], address jsonb)"
    )
    rows = [
        {"user": {"id": 1, "address": {"city": 'Köln "Mitte"'}, "tags": ["a", "b"]}},
        {"user": {"id": 2, "address": None, "tags": []}},
    ]
    path = write("".join(json.dumps(row) + "\n" for row in rows), "a.jsonl")
    if form == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    pairs = ["id=id", "address.city=city", "tags[0]=first_tag", "tags=tags", "address=address"]
    flags = [f"--rename=user.{pair}" for pair in pairs]
    assert (
        report(load(path, "--target", "t", *flags, "--upsert-key", "id", "--json"))["warnings"]
        == []
    )
    assert db.table() == [
        (1, 'Köln "Mitte"', "a", ["a", "b"], {"city": 'Köln "Mitte"'}),
        (2, None, None, [], None),
    ]


def test_the_files_name_can_be_used_in_sql(load_text, db):
    db.execute("CREATE TABLE t (id int, file text, day date)")
    flags = "--file-column", "file", "--set", r"day=substring(file FROM '\d{8}(?=\.csv)')::date"
    loaded(load_text("id\n1\n", *flags, name="sales_20240105.csv"))
    assert db.value("SELECT day::text FROM t") == "2024-01-05"


@pytest.mark.parametrize("parallel", [1, 3])
@pytest.mark.parametrize("partitioned", [False, True])
def test_a_subquery_sees_the_table_as_it_was_before_the_load(load_text, db, parallel, partitioned):
    parts = "PARTITION BY RANGE (id); CREATE TABLE p PARTITION OF t DEFAULT" if partitioned else ""
    db.execute(f"{NUMBERED_TABLE} {parts}; INSERT INTO t VALUES (5, ')')")
    text = "id,body\n" + "".join(f"{i},{'x' * 100}\n" for i in range(MANY, 0, -1))
    newer = (
        "--where",
        "id > (SELECT max(id) FROM t WHERE body = ')' OR true)",
        "--parallel",
        parallel,
    )
    assert report(load_text(text, *newer, "--json"))["rows_loaded"] == MANY - 5
    for sql in "id NOT IN (SELECT id FROM t)", "NOT EXISTS (SELECT FROM t WHERE t.id = input.id)":
        refused(load_text(text, "--where", sql), "--on-conflict skip", status=2)


def test_a_subquery_looks_values_up_in_another_table(load_text, db):
    db.execute(f"{NUMBERED_TABLE}; CREATE TABLE names AS SELECT 1 AS id, 'one' AS name")
    loaded(load_text("id\n1\n2\n", "--set", "body=(SELECT name FROM names WHERE id = input.id)"))
    assert db.table() == [(1, "one"), (2, None)]


def test_a_missing_key_stays_missing_through_its_expression(load_text, db):
    text = '{"id": 1}\n{"id": 2, "body": "b"}\n'
    db.execute(f"{NUMBERED_TABLE}; ALTER TABLE t ADD UNIQUE (id); INSERT INTO t VALUES (1, 'kept')")
    loaded(load_text(text, "--upsert-key", "id", "--set", "body=upper(body)"))
    assert db.table() == [(1, "kept"), (2, "B")]


def test_names_in_sql_and_in_paths_are_not_silently_missed(load_text, db):
    db.execute(NUMBERED_TABLE)
    text = '{"id": 1, "user": {"City": "a"}}\n'
    refused(load_text(text, "--set", "body=user"), '"user", with the double quotes', status=2)
    assert "user.town" in loaded(load_text(text, "--rename", "user.town=body")).stderr
    loaded(load_text(text, "--rename", "user.city=body"))
    assert db.table() == [(1, None), (1, "a")]


def test_sql_can_use_a_hive_folder_that_has_no_column(load, write, tmp_path, db):
    db.execute(NUMBERED_TABLE)
    for number, region in enumerate(["eu", "us"]):
        (tmp_path / f"region={region}").mkdir()
        write(f"id,body\n{number},a\n", f"region={region}/a.csv")
    loaded(load(tmp_path, "--target", "t", "--where", "region = 'us'"))
    assert db.table() == [(1, "a")]


def test_a_computed_column_of_a_new_table_is_widened_too(load, write, db):
    paths = write("p,q\n1,1\n", "a.csv"), write("p,q\n1.25,007\n", "b.csv")
    loaded(load(*paths, "--target", "t", "--create", "--set", "twice=p * 2", "--set", "copy=q"))
    assert db.texts() == [("1", "1", "1", "2"), ("1.25", "007", "007", "2.50")]
