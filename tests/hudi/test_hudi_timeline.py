"""Which commits a sync applies, and when it falls back to a full reconcile."""

import pytest

from support import refused
from tables import TARGET, bodies, changes, latest_commit, rows


def write(table, group, *tuples):
    with table.commit() as commit:
        commit.path = commit.base(group, rows(*tuples))
    return commit


def test_only_the_first_sync_is_full(table, hudi, db):
    db.execute(TARGET)
    first = write(table, "g", (1, 1, "a"), (2, 1, "b"), (3, 1, "c"))
    result = hudi("sync", table, "--target", "t")
    assert result.stdout == f"sync 3 rows up to {first.instant}.\n"
    assert "full sync" in result.stderr
    untouched = db.value("SELECT xmin::text FROM t WHERE id = 1")
    second = write(table, "g", (1, 1, "a"), (2, 0, "older, but committed"))
    result = hudi("sync", table, "--target", "t")
    assert (result.stdout, result.stderr) == (
        f"sync 2 rows up to {second.instant}. 1 written, 1 deleted.\n",
        "",
    )
    assert bodies(db) == {1: "a", 2: "older, but committed"}
    assert db.value("SELECT xmin::text FROM t WHERE id = 1") == untouched


def test_a_first_sync_reconciles_what_the_target_holds(source, sync, db):
    db.execute(TARGET + "; INSERT INTO t VALUES (1, 10, 'a'), (2, 99, 'stale'), (7, 1, 'extra')")
    result = sync(source, "--allow-deletes")
    assert (result["rows_loaded"], result["rows_deleted"]) == (1, 1)
    assert bodies(db) == {1: "a", 2: "b"}


def test_a_commit_that_completes_late_is_not_skipped(table, sync, db):
    write(table, "a", (1, 1, "a"))
    slow = table.commit()
    slow.base("b", rows((2, 1, "slow")))
    fast = write(table, "c", (3, 1, "fast"))
    assert sync(table)["commit"] == fast.instant
    assert bodies(db) == {1: "a", 3: "fast"}
    slow.complete()
    assert changes(sync(table)) == (1, 0)
    assert bodies(db) == {1: "a", 2: "slow", 3: "fast"}


def test_a_clock_that_was_put_back(table, sync, db):
    write(table, "a", (1, 1, "a"))
    sync(table)
    with table.commit("20251231230000000") as commit:
        commit.base("b", rows((2, 1, "earlier by the clock")))
    sync(table)
    assert sorted(bodies(db)) == [1, 2]


def test_a_log_that_completes_after_a_compaction_belongs_to_the_new_slice(new_table, sync, db):
    table = new_table(8)
    write(table, "g", (1, 1, "a"))
    slow = table.commit()
    slow.log("g", rows((1, 2, "slow")))
    write(table, "g", (1, 1, "a"))
    sync(table)
    slow.complete()
    assert changes(sync(table)) == (1, 0)
    assert bodies(db) == {1: "slow"}


def test_a_pending_compaction(table, sync, db):
    write(table, "g", (1, 1, "a"), (2, 1, "b"))
    with table.commit() as commit:
        commit.log("g", rows((1, 2, "old log")))
    compaction = table.commit()
    base = compaction.base("g", rows((1, 2, "old log"), (2, 1, "b")))
    whole = base.read_bytes()
    base.write_bytes(whole[:100])
    with table.commit() as commit:
        commit.log("g", rows((2, 2, "new log")))
    sync(table)
    assert bodies(db) == {1: "old log", 2: "new log"}
    base.write_bytes(whole)
    compaction.complete()
    assert changes(sync(table)) == (0, 0)


def test_clustering_changes_nothing_and_an_overwrite_deletes(table, sync, db):
    write(table, "p=1/a", (1, 1, "a"))
    write(table, "p=1/b", (2, 1, "b"))
    write(table, "p=2/c", (3, 1, "c"))
    sync(table)
    with table.commit() as commit:
        commit.base("p=1/d", rows((1, 1, "a"), (2, 1, "b")))
        commit.replace("p=1/a")
        commit.replace("p=1/b")
    assert changes(sync(table)) == (0, 0)
    with table.commit() as commit:
        commit.replace("p=1/d")
        commit.base("p=2/e", rows((2, 0, "moved")))
    assert changes(sync(table)) == (1, 1)
    assert bodies(db) == {2: "moved", 3: "c"}


def test_a_duplicate_lives_on_in_a_group_that_did_not_change(table, sync, db):
    write(table, "p=1/a", (1, 5, "weaker"))
    sync(table)
    write(table, "p=2/b", (1, 9, "stronger"))
    assert sync(table)["duplicates_dropped"] == 1
    assert bodies(db) == {1: "stronger"}
    write(table, "p=3/c", (1, 9, "as strong, and later"), (1, 1, "weakest"))
    assert sync(table)["duplicates_dropped"] == 3
    assert bodies(db) == {1: "as strong, and later"}
    write(table, "p=3/c")
    write(table, "p=2/b")
    assert changes(sync(table)) == (1, 0)
    assert bodies(db) == {1: "weaker"}


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_cleaned_slice_does_not_pass_for_an_empty_one(is_recorded, table, sync, db):
    first = write(table, "g", (1, 1, "a"), (2, 1, "deleted next"))
    last = write(table, "h", (3, 1, "c"))
    sync(table)
    write(table, "g", (1, 1, "a"))
    table.clean([first.path]) if is_recorded else first.path.unlink()
    table.archive(last.instant)
    assert "cleaner" in sync(table)["full_sync_because"]
    assert bodies(db) == {1: "a", 3: "c"}


def test_cleaning_and_archiving_of_what_is_not_needed(table, sync, db):
    first = write(table, "g", (1, 1, "a"))
    write(table, "old", (5, 1, "archived"))
    last = write(table, "g", (1, 2, "b"))
    sync(table)
    table.clean([first.path])
    table.archive(last.instant)
    write(table, "old", (5, 2, "new"))
    assert changes(sync(table)) == (1, 0)
    assert bodies(db) == {1: "b", 5: "new"}


def test_archiving_past_the_progress(table, sync, db):
    write(table, "a", (1, 1, "replaced, but not cleaned"))
    sync(table)
    with table.commit() as commit:
        commit.replace("a")
        commit.base("b", rows((2, 1, "archived")))
    table.archive(write(table, "c", (3, 1, "active")).instant)
    assert "archived" in sync(table)["full_sync_because"]
    assert bodies(db) == {2: "archived", 3: "active"}


def test_archiving_past_a_commit_that_was_pending(table, sync, db):
    write(table, "a", (1, 1, "a"))
    slow = table.commit()
    slow.base("b", rows((2, 1, "slow")))
    last = write(table, "c", (3, 1, "c"))
    sync(table)
    slow.complete()
    table.archive(last.instant)
    assert "pending" in sync(table)["full_sync_because"]
    assert sorted(bodies(db)) == [1, 2, 3]


def test_a_savepoint_is_not_the_start_of_the_timeline(new_table, sync, db):
    table = new_table()
    saved = write(table, "a", (1, 1, "saved"))
    content = saved.file.read_bytes()
    write(table, "b", (2, 1, "archived"))
    table.archive(write(table, "c", (3, 1, "active")).instant)
    saved.file.write_bytes(content)
    saved.file.with_suffix(".savepoint").touch()
    sync(table)
    assert sorted(bodies(db)) == [1, 2, 3]


def test_a_restore_takes_rows_back(table, sync, db):
    first = write(table, "g", (1, 1, "a"))
    second = write(table, "g", (1, 2, "new"), (2, 1, "b"))
    sync(table)
    second.undo()
    assert "vanished" in sync(table)["full_sync_because"]
    assert (bodies(db), latest_commit(db)) == ({1: "a"}, first.instant)


def test_other_reasons_for_a_full_sync(source, new_table, sync, db):
    sync(source)
    source.configure({"table.version": "5"})
    assert "version" in sync(source)["full_sync_because"]
    db.execute("TRUNCATE t")
    assert "emptied" in sync(source)["full_sync_because"]
    db.execute("ALTER TABLE t ADD _hoodie_record_key text")
    assert "columns" in sync(source)["full_sync_because"]
    assert db.table() == [(1, 10, "a", "1"), (2, 10, "b", "2")]
    other = new_table()
    write(other, "g", (9, 1, "other"))
    assert source.path.name in sync(other, "--allow-deletes")["full_sync_because"]
    assert bodies(db) == {9: "other"}


def test_a_missing_file_of_the_snapshot_fails(table, try_sync, db):
    write(table, "g", (1, 1, "old"))
    last = write(table, "g", (1, 2, "new"))
    last.path.unlink()
    db.execute(TARGET)
    refused(try_sync(table), last.path.name)
    assert bodies(db) == {}


def test_a_read_up_to_a_cleaned_commit_fails(table, try_sync):
    first = write(table, "g", (1, 1, "old"))
    write(table, "g", (1, 2, "new"))
    table.clean([first.path])
    refused(try_sync(table, "--until", first.instant), "cleaner")


def test_a_retried_tasks_file_and_side_files_are_ignored(table, sync, db):
    with table.commit() as commit:
        stray = commit.base("g", rows((1, 1, "stray")))
        stray.rename(stray.with_name(stray.name.replace("0-1-1", "9-9-9")))
        base = commit.base("g", rows((1, 1, "right")))
    for name in (f".{base.name}.crc", f".g_{commit.instant}.log.1_0-1-1.cdc", "_SUCCESS"):
        base.with_name(name).write_text("junk")
    (index := table.path / ".hoodie/metadata/.hoodie").mkdir(parents=True)
    (index / "00000000000000010.deltacommit").write_text("{}")
    sync(table)
    assert bodies(db) == {1: "right"}


def test_properties_that_are_being_rewritten(source, sync, db):
    path = source.path / ".hoodie/hoodie.properties"
    path.with_suffix(".properties.backup").write_text(path.read_text())
    path.write_text(path.read_text()[:30])
    assert sync(source)["rows_loaded"] == 2
    path.unlink()
    assert changes(sync(source)) == (0, 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("table.version", "7"),
        ("table.version", "10"),
        ("table.base.file.format", "ORC"),
        ("bootstrap.base.path", "/elsewhere"),
    ],
)
def test_tables_that_are_refused(name, value, source, try_sync, db):
    source.configure({name: value})
    refused(try_sync(source), value, "not supported")
    assert not db.exists()
