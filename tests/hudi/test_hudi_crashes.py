"""Syncs that are killed or overtaken, and tables too large to be compared in memory."""

import random
import signal
import time

import pyarrow as pa
import pytest

from support import OWN_LOCKS, Gate, refused, terminate, wait_until
from tables import TARGET, bodies, changes, latest_commit, rows

LARGE = 250_000
KEY = "SELECT oid, conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'p' AND conrelid = 't'::regclass"


def numbered(commit, ids, ts):
    """Random bodies make 250,000 rows more than the 8 MB from which a table counts as large."""
    noise = random.Random(ts)
    columns = {
        "_hoodie_commit_time": [commit.instant] * len(ids),
        "_hoodie_record_key": list(map(str, ids)),
        "id": pa.array(ids, pa.int32()),
        "ts": [ts] * len(ids),
        "body": [noise.randbytes(12).hex() for _ in ids],
    }
    return pa.table(columns)


@pytest.fixture
def large(new_table):
    table = new_table()
    with table.commit() as commit:
        for half in (0, 1):
            commit.base(f"g{half}", numbered(commit, range(half, LARGE, 2), 1), "none")
    return table


def summary(db):
    return db.rows("SELECT ts, count(*) FROM t GROUP BY 1 ORDER BY 1")


@pytest.mark.parametrize(
    ("flags", "setup", "is_rebuilt"),
    [
        ([], "", True),
        (["--keep-index"], "", False),
        ([], "CREATE TABLE child (id int REFERENCES t)", False),
        ([], "COMMENT ON INDEX t_pkey IS 'kept'", False),
    ],
)
def test_an_empty_targets_key_is_built_last(flags, setup, is_rebuilt, large, sync, db):
    db.execute(f"{TARGET}; {setup}")
    [before] = db.rows(KEY)
    assert sync(large, *flags)["rows_loaded"] == LARGE
    [after] = db.rows(KEY)
    assert (after[0] != before[0], after[1:]) == (is_rebuilt, before[1:])


def test_duplicates_in_a_large_table(large, sync, db):
    with large.commit() as commit:
        commit.base("twins", numbered(commit, range(20_000), 2))
    assert sync(large)["duplicates_dropped"] == 20_000
    assert summary(db) == [(1, LARGE - 20_000), (2, 20_000)]
    with large.commit() as commit:
        commit.replace("twins")
    assert changes(sync(large)) == (20_000, 0)
    assert summary(db) == [(1, LARGE)]


def test_kill_9_at_any_moment_leaves_a_whole_commit(new_table, spawn, sync, hudi, db):
    table, chance, states = new_table(), random.Random(1), {None: []}
    db.execute(TARGET)
    hudi("install")
    for number in range(1, 7):
        with table.commit() as commit:
            for group in range(3):
                ids = range(group + 3000 * number, 30_000, 3)
                commit.base(f"g{group}", numbered(commit, ids, number), "none")
        states[commit.instant] = [(number, 30_000 - 3000 * number)]
        patience = 0.02
        while latest_commit(db) != commit.instant and patience < 0.5:
            process = spawn("sync", table, "--target", "t")
            time.sleep(patience := patience * chance.uniform(1.2, 1.8))
            process.kill()
            with db.connect() as connection:
                connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
                reached = connection.execute("SELECT max(latest_commit) FROM headrace.hudi_syncs")
                counts = connection.execute("SELECT ts, count(*) FROM t GROUP BY 1")
                assert counts.fetchall() == states[reached.fetchone()[0]]
        sync(table)
        assert summary(db) == states[commit.instant]


@pytest.fixture
def held(source, sync, spawn, db):
    """A sync that has deleted id 1, and is held up at inserting id 3."""
    sync(source)
    with source.commit() as commit:
        commit.delete("g", 1)
        commit.log("g", rows((3, 1, "c")))
    with Gate(db, 3) as gate:
        process = spawn("sync", source, "--target", "t")
        gate.wait_for_load()
        yield process, gate


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_sync_that_is_stopped_midway(how, held, source, sync, db):
    process, gate = held
    process.send_signal(how)
    assert process.wait(20) != 0
    gate.holder.close()
    assert bodies(db) == {1: "a", 2: "b"}
    assert changes(sync(source)) == (1, 1)


def test_a_lost_connection_starts_the_run_again(held, db):
    process, gate = held
    terminate(db, gate.waiters())
    gate.holder.close()
    assert process.wait(20) == 0
    assert bodies(db) == {2: "b", 3: "c"}


def test_two_runs_on_one_target_take_turns(held, source, spawn, db):
    first, gate = held
    second = spawn("sync", source, "--target", "t")
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    wait_until(lambda: db.value(waiting) == 2, "the second run to wait")
    gate.holder.close()
    assert (first.wait(20), second.wait(20)) == (0, 0)
    assert "sync 2 rows" in first.log()
    assert "sync 0 rows" in second.log()


def test_a_file_that_vanishes_starts_the_run_again(source, hudi, spawn, db):
    db.execute(TARGET)
    hudi("install")
    [old] = source.path.glob("*.parquet")
    with db.connect(autocommit=False) as blocker:
        blocker.execute("LOCK t")
        process = spawn("sync", source, "--target", "t")
        wait_until(lambda: db.rows(f"SELECT FROM {OWN_LOCKS} AND NOT granted"), "the run to wait")
        with source.commit() as commit:
            commit.base("g", rows((1, 11, "new")))
        source.clean([old])
    assert process.wait(20) == 0
    assert "starting again" in process.log()
    assert bodies(db) == {1: "new"}


def test_a_damaged_base_file_is_named(source, try_sync):
    [base] = source.path.glob("*.parquet")
    base.write_bytes(base.read_bytes()[:-20])
    refused(try_sync(source), base.name)
