"""What a first sync may do to its target, and which key it gives a new one."""

import pytest

from support import refused
from tables import FIELDS, TEXT, changes, rows


@pytest.fixture
def strangers(db, sync, source):
    """Makes `t` with rows of its own, and no progress."""
    sync(source)
    db.execute("UPDATE t SET id = id + 100; DELETE FROM headrace.hudi_syncs")
    return db.table()


def test_a_first_sync_deletes_only_on_request(db, hudi, try_sync, source, strangers):
    refused(try_sync(source), "would delete 2 rows", "--allow-deletes")
    assert db.table() == strangers
    result = hudi("sync", source, "--target", "t", "--allow-deletes")
    assert result.stdout.endswith(". 2 written, 2 deleted.\n")
    assert db.rows("SELECT id FROM t ORDER BY id") == [(1,), (2,)]


def test_so_does_the_first_from_another_source(db, sync, try_sync, source, new_table):
    sync(source)
    other = new_table()
    with other.commit() as commit:
        commit.base("g", rows((2, 10, "b")))
    refused(try_sync(other), "would delete 1 row")
    assert db.value("SELECT count(*) FROM t") == 2


def test_a_dry_run_counts_and_changes_nothing(db, sync, try_sync, source, strangers):
    assert "--allow-deletes" in try_sync(source, "--dry-run").stderr
    found = sync(source, "--dry-run", "--allow-deletes")
    assert (found["rows_loaded"], found["rows_deleted"]) == (2, 2)
    assert (db.table(), db.table("headrace.hudi_syncs")) == (strangers, [])


def test_a_dry_run_leaves_the_progress_where_it_was(db, sync, source):
    sync(source)
    with source.commit() as commit:
        commit.base("g", rows((1, 10, "a")))
    assert sync(source, "--dry-run")["rows_deleted"] == 1
    assert db.value("SELECT count(*) FROM t") == 2
    assert sync(source)["rows_deleted"] == 1


def test_a_dry_run_makes_no_table(db, try_sync, source):
    refused(try_sync(source, "--dry-run"), "does not exist")
    assert db.value("SELECT to_regclass('t')") is None


@pytest.mark.parametrize(
    ("folder", "city", "column"),
    [("Kiel", "Kiel", "city"), ("__HIVE_DEFAULT_PARTITION__", None, "_hoodie_partition_path")],
)
def test_a_key_in_two_partitions_keeps_both_rows(db, sync, new_table, folder, city, column):
    table = new_table(6, {"table.partition.fields": "city"}, FIELDS | {"city": TEXT})
    in_bonn = {"city": "Bonn", "_hoodie_partition_path": "Bonn"}
    elsewhere = {"city": city, "_hoodie_partition_path": folder}
    with table.commit() as commit:
        commit.base("Bonn/g", [{"id": 1, "ts": 1, "body": "a", **in_bonn}])
        commit.base(f"{folder}/h", [{"id": 1, "ts": 2, "body": "b", **elsewhere}])
    assert sync(table)["duplicates_dropped"] == 0
    key = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 't_pkey'"
    assert db.value(key) == f"PRIMARY KEY (id, {column})"
    assert db.rows("SELECT body, city FROM t ORDER BY 1") == [("a", "Bonn"), ("b", city)]
    with table.commit() as commit:
        commit.base("Bonn/g", [{"id": 2, "ts": 3, "body": "c", **in_bonn}])
    assert changes(sync(table)) == (1, 1)
    assert db.rows("SELECT id, body FROM t ORDER BY 1") == [(1, "b"), (2, "c")]


@pytest.mark.parametrize("is_own_key", [True, False])
def test_a_key_that_comes_to_stand_in_two_partitions(db, sync, new_table, is_own_key):
    table = new_table(6, {"table.partition.fields": "city"}, FIELDS | {"city": TEXT})
    if not is_own_key:
        db.execute("CREATE TABLE t (id int PRIMARY KEY, ts bigint, body text, city text)")
    for ts, city in enumerate(["Bonn", "Gent"]):
        with table.commit() as commit:
            row = {"id": 1, "ts": ts, "body": "a", "city": city, "_hoodie_partition_path": city}
            commit.base(f"{city}/g{ts}", [row])
        sync(table)
    assert db.rows("SELECT city FROM t ORDER BY 1") == [("Bonn",)] * is_own_key + [("Gent",)]


def test_a_key_with_any_other_column_is_refused(db, try_sync, source):
    db.execute("CREATE TABLE t (id int, ts bigint, body text, PRIMARY KEY (id, body))")
    refused(try_sync(source), "not equal to the source's record key")
