"""headrace verify."""

import pytest

ROWS = """CREATE TABLE t (region text, id int, amount numeric, PRIMARY KEY (region, id));
          INSERT INTO t SELECT 'r' || n % 3, n, n FROM generate_series(1, 30000) n;
          CREATE TABLE twins AS SELECT 1 AS n FROM generate_series(1, 3); CREATE SEQUENCE numbers"""


@pytest.fixture(autouse=True)
def equal_databases(source, db):
    source.execute(ROWS)
    db.execute(ROWS)


def differences(move, *flags):
    tables = move.run("verify", "--json", *flags, status=1)["tables"]
    return {
        table["table"]: table["error"] or [(d["kind"], d["key"]) for d in table["differences"]]
        for table in tables
        if not table["equal"]
    }


def test_it_names_the_keys(move, db):
    assert "No difference in 30,004 rows" in move.run("verify")
    db.execute("""DELETE FROM t WHERE id = 7; INSERT INTO t VALUES ('x', 0, 0); UPDATE t SET amount = 9.0 WHERE id = 9;
                  INSERT INTO twins VALUES (1), (1); SELECT nextval('numbers'), lo_create(77)""")
    assert differences(move) == {
        "public.t": [("changed", "(r0,9)"), ("missing", "(r1,7)"), ("extra", "(x,0)")],
        "public.twins": [("extra", "(1)")],
        "(sequences)": [("changed", "(public.numbers)")],
        "(large objects)": [("extra", "(77)")],
    }
    assert "missing (region,id)=(r1,7)" in move.run("verify", status=1)


def test_values_that_have_changed_places_are_found(move, db):
    db.execute("UPDATE t SET amount = 9 - id WHERE id IN (3, 6)")
    assert len(differences(move)["public.t"]) == 2


def test_only_so_many_keys_are_named(move, db):
    db.execute("UPDATE t SET amount = NULL")
    [table] = move.run("verify", "--json", "--table", "t", "--max-keys", "3", status=1)["tables"]
    assert (len(table["differences"]), table["has_more"]) == (3, True)


def test_tables_and_columns_on_one_side(move, db):
    db.execute("ALTER TABLE t RENAME amount TO sum; ALTER TABLE twins RENAME TO others")
    assert differences(move) == {
        "public.t": 'the target has no column "amount"; the source has no column "sum"',
        "public.twins": "the target has no such table",
        "public.others": "the source has no such table",
    }


def test_two_tables_of_other_names_and_orders(move, db):
    db.execute("CREATE TABLE copy AS SELECT amount, id::int8, region FROM t")
    db.execute(f"ALTER DATABASE {db.name} SET extra_float_digits = 0")
    assert "No difference" in move.run("verify", "--table", "t", "--target", "copy")
    db.execute("DELETE FROM copy WHERE id = 1")
    assert differences(move, "--table", "t", "--target", "copy") == {
        "public.t": [("missing", "(r1,1)")]
    }
    assert "exactly one" in move.run("verify", "--target", "copy", status=2)


def test_a_partition_that_only_the_target_has(move, source, db):
    for side in source, db:
        side.execute(
            "CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE one PARTITION OF p FOR VALUES IN (1)"
        )
    db.execute("CREATE TABLE rest PARTITION OF p DEFAULT; INSERT INTO p VALUES (2)")
    assert differences(move, "--table", "p") == {"public.rest": "the source has no such table"}
