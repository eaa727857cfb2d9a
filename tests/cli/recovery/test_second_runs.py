"""Running a load again neither doubles a row nor leaves one out."""

import pytest

from support import NUMBERED_TABLE, loaded, numbered, refused, report


def test_an_upsert_refuses_a_key_that_it_could_not_find_again(db, load_text):
    db.execute("CREATE TABLE t (a int, b int, body text, UNIQUE (a, b))")
    refused(load_text("a,b,body\n1,1,x\n1,,y\n", "--upsert-key", "a,b"), "line 3", "key is NULL")


@pytest.mark.parametrize(("sql", "again"), [("ANALYZE t", 3), ("ALTER TABLE t RENAME TO u", 0)])
def test_a_finalized_label_starts_afresh_unless_it_moved_the_table_itself(
    db, load_text, sql, again
):
    flags = "--label", "l", "--create", "--finalize-sql", sql, "--json"
    loaded(load_text(numbered(3), *flags))
    db.execute("DROP TABLE IF EXISTS t")
    assert report(load_text(numbered(3), *flags))["rows_loaded"] == again


@pytest.mark.parametrize(("policy", "body"), [("replace", None), ("merge", "old")])
def test_an_upsert_finds_rows_in_tables_that_inherit(db, load_text, policy, body):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, body text, qty int, kept text NOT NULL DEFAULT '');
                  CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (1, 'old', 1, 'k')""")
    flags = "--upsert-key", "id", "--on-conflict", policy, "--json"
    for _ in range(2):
        assert report(load_text("id,body,qty\n1,,5\n2,new,6\n", *flags))["rows_loaded"] == 2
    assert db.table() == [(1, body, 5, "k"), (2, "new", 6, "")]
    assert db.value("SELECT count(*) FROM heir") == 1


def test_slots_that_block_each_other_give_way_to_one(db, load_text):
    """As those that add chunks to a hypertable do."""
    lock = "pg_advisory_xact_lock(7)::text = ''"
    db.execute(f"{NUMBERED_TABLE}; ALTER TABLE t ADD CHECK (id % 1000 <> 0 OR {lock})")
    found = report(load_text(numbered(120_000), "--parallel", 4, "--retry-count", 0, "--json"))
    assert (found["rows_loaded"], found["slots"]) == (120_000, 1)


def test_slots_that_run_out_of_lock_memory_give_way_to_fewer(own_server, load_text):
    db = own_server({"max_locks_per_transaction": 10, "max_connections": 20}).db
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text) PARTITION BY HASH (id)")
    for i in range(150):
        db.execute(f"CREATE TABLE t{i} PARTITION OF t FOR VALUES WITH (MODULUS 150, REMAINDER {i})")
    found = report(load_text(numbered(120_000), "--parallel", 16, "--json", conninfo=db.conninfo))
    assert found["rows_loaded"] == 120_000
    assert found["slots"] < 16
