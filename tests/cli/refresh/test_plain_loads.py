"""What an append does for its table: statistics, and indexes last if it is empty."""

import pytest

from refreshing import oid_of, schema_of, shadows
from support import KEYED_TABLE, Gate, assert_numbered, loaded, numbered, places, refused

# Just over 16 MiB.
LARGE = 160_000


@pytest.fixture(scope="module")
def large():
    return numbered(LARGE)


def estimate(db):
    return db.value("SELECT greatest(reltuples, 0) FROM pg_class WHERE oid = 't'::regclass")


def test_a_load_that_changes_much_of_the_table_analyzes_it(db, load_text):
    db.execute(KEYED_TABLE + " WITH (autovacuum_enabled = off)")
    loaded(load_text(numbered(20_000), "--no-analyze"))
    assert estimate(db) == 0
    loaded(load_text(numbered(5000, first=20_001)))
    assert estimate(db) == 25_000
    loaded(load_text(numbered(2000, first=25_001)))
    loaded(load_text(numbered(27_000), "--upsert-key", "id"))
    assert estimate(db) == 25_000


def test_an_empty_table_gets_its_indexes_last(db, load_text, large):
    db.execute(f"{KEYED_TABLE}; CREATE VIEW v AS TABLE t; GRANT SELECT ON t TO PUBLIC")
    schema, oid = schema_of(db), oid_of(db)
    assert loaded(load_text(large)).stderr == ""
    assert (schema_of(db), oid_of(db) != oid, estimate(db)) == (schema, True, LARGE)
    assert_numbered(db, LARGE, table="v")


def test_a_late_duplicate_is_treated_as_ever(db, load_text, load_rejecting, write, large):
    db.execute(KEYED_TABLE)
    refused(load_text(large + "7,again\n", "--parallel", 1), f"line {LARGE + 2}:", "t_pkey")
    assert places(load_rejecting(write(large + "7,again\n"))) == [(LARGE + 2, "id")]
    assert_numbered(db, LARGE)
    db.execute("DROP TABLE t")
    loaded(
        load_text("id,body\n7,first\n" + large.partition("\n")[2], "--create", "--upsert-key", "id")
    )
    assert_numbered(db, LARGE)
    assert shadows(db) == []


def test_a_new_table_with_a_key_can_still_be_widened(db, load_text, large):
    result = loaded(
        load_text(large + "0.5,half\n", "--create", "--upsert-key", "id", "--trace-level", 1)
    )
    assert "loading a copy" in result.stderr
    assert (db.types(), db.value("SELECT count(*) FROM t"), shadows(db)) == (
        ["numeric", "text"],
        LARGE + 1,
        [],
    )


def test_writers_are_not_held_off_and_their_rows_stay(db, start, write, large):
    db.execute(KEYED_TABLE)
    with Gate(db, at=1000) as gate:
        running = start(write(large), "--target", "t")
        gate.wait_for_load()
        assert shadows(db)
        db.execute("SET lock_timeout = '5s'; INSERT INTO t VALUES (0, 'theirs')")
    loaded(running.result())
    assert db.rows("DELETE FROM t WHERE id = 0 RETURNING body") == [("theirs",)]
    assert_numbered(db, LARGE)
    assert shadows(db) == []
