"""Readers, writers and crashes during a replace or a sync."""

import signal

import psycopg
import pytest

from refreshing import oid_of, schema_of, shadows
from support import (
    MANY,
    Gate,
    assert_numbered,
    in_background,
    loaded,
    loader_backends,
    numbered,
    refused,
    terminate,
    wait_until,
)

OLD = [(-1, "old"), (-2, "old")]
modes = pytest.mark.parametrize("mode", ["--replace", "--sync"])


@pytest.fixture
def gate(db):
    db.execute("""CREATE TABLE t (id serial PRIMARY KEY, body text); CREATE VIEW v AS TABLE t;
                  INSERT INTO t VALUES (-1, 'old'), (-2, 'old')""")
    return Gate(db, at=MANY // 2)


@pytest.fixture
def begin(start, write):
    source = write(numbered())
    return lambda *flags: start(source, "--target", "t", "--parallel", 3, *flags)


def count(connection, name="t"):
    return connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0]


def waits_for_lock(db, connection):
    query = "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = %s AND NOT granted)"
    return lambda: db.value(query, [connection.info.backend_pid])


@modes
def test_readers_go_on_during_the_load(db, gate, begin, mode):
    with gate:
        running = begin(mode)
        gate.wait_for_load()
        assert db.table() == db.table("v") == sorted(OLD)
    loaded(running.result())
    assert_numbered(db, table="v")


@modes
@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_an_older_snapshot_sees_all_the_old_rows_or_all_the_new(db, gate, begin, mode, level):
    oid = oid_of(db)
    with db.connect() as reader:
        reader.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
        loaded(begin(mode).result())
        assert count(reader) == count(reader, "v") == (MANY if mode == "--replace" else len(OLD))
        reader.execute("SET enable_seqscan = off")
        assert count(reader, "t WHERE id IN (-1, 1)") == 1
    assert (oid_of(db) != oid, shadows(db)) == (mode == "--replace", [])
    assert_numbered(db)


def test_the_switch_waits_out_a_long_query_without_queueing_readers(db, gate, begin):
    oid = oid_of(db)
    with db.connect() as long_query:
        long_query.execute("BEGIN; SELECT FROM v")
        running = begin("--replace")
        analyzed = "SELECT count(*) FROM pg_stats WHERE tablename LIKE 'headrace_new%'"
        wait_until(lambda: db.value(analyzed), "the copy to be ready")
        for _ in range(50):
            db.execute("BEGIN; LOCK v IN ACCESS SHARE MODE NOWAIT; COMMIT")
        assert count(long_query) == len(OLD)
    loaded(running.result())
    assert oid_of(db) != oid
    assert_numbered(db)


def test_a_query_that_never_ends_has_the_rows_replaced_in_place(db, gate, begin):
    with db.connect() as endless:
        endless.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t")
        assert f"process {endless.info.backend_pid}" in loaded(begin("--replace").result()).stderr
        assert count(endless) == len(OLD)
    assert_numbered(db)
    assert shadows(db) == []


@modes
@pytest.mark.parametrize("first", ["SELECT 1", "SELECT FROM t"], ids=["writes", "reads and writes"])
@pytest.mark.parametrize("name", ["t", "v"])
def test_a_writer_is_held_off_and_its_row_is_kept(db, gate, begin, mode, first, name):
    with db.connect() as writer:
        with gate:
            running = begin(mode)
            gate.wait_for_load()
            written = in_background(
                writer.execute, f"BEGIN; {first}; INSERT INTO {name} (body) VALUES ('late'); COMMIT"
            )
            wait_until(waits_for_lock(db, writer), "the writer to wait")
        loaded(running.result())
        written.result(30)
    assert db.rows("DELETE FROM t WHERE body = 'late' RETURNING id") == [(MANY + 1,)]
    assert_numbered(db)


def test_a_held_writer_with_an_old_snapshot_does_not_miss_its_row(db, gate, begin):
    with db.connect() as writer:
        with gate:
            running = begin("--replace")
            gate.wait_for_load()
            writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            written = in_background(writer.execute, "UPDATE t SET body = 'late' WHERE id = 7")
            wait_until(waits_for_lock(db, writer), "the writer to wait")
        loaded(running.result())
        assert written.result(30).rowcount == 1


def test_what_is_made_or_granted_during_the_load_survives(db, gate, begin, role):
    with gate:
        running = begin("--replace")
        gate.wait_for_load()
        db.execute(f"CREATE VIEW later AS TABLE t; GRANT SELECT ON t TO {role}")
    assert loaded(running.result()).stderr == ""
    assert db.value("SELECT has_table_privilege(%s, 't', 'SELECT')", [role])
    assert_numbered(db, table="later")
    with gate:
        running = begin("--replace")
        gate.wait_for_load()
        db.execute("CREATE MATERIALIZED VIEW m AS TABLE t")
    assert "materialized view" in loaded(running.result()).stderr
    db.execute("REFRESH MATERIALIZED VIEW m")
    assert_numbered(db, table="m")


def test_default_privileges_do_not_show_the_new_rows(db, gate, begin, role):
    db.execute(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role}")
    with gate:
        running = begin("--replace")
        gate.wait_for_load()
        [(name,)] = shadows(db)
        assert not db.value("SELECT has_table_privilege(%s, %s, 'SELECT')", [role, name])
    loaded(running.result())
    assert not db.value("SELECT has_table_privilege(%s, 't', 'SELECT')", [role])


@modes
def test_a_kill_leaves_the_old_rows_and_the_next_run_clears_up(db, gate, begin, mode):
    schema = schema_of(db)
    with gate:
        running = begin("--replace")
        gate.wait_for_load()
        running.kill()
    assert (db.table(), len(shadows(db))) == (sorted(OLD), 1)
    wait_until(lambda: not loader_backends(db), "its sessions to end")
    loaded(begin(mode).result())
    assert schema_of(db) == schema
    assert_numbered(db)


@modes
def test_a_signal_leaves_nothing_behind(db, gate, begin, mode):
    schema = schema_of(db)
    with gate:
        running = begin(mode)
        gate.wait_for_load()
        running.terminate()
        refused(running.result(), "cancelled")
    assert (db.table(), schema_of(db)) == (sorted(OLD), schema)


@modes
@pytest.mark.parametrize(
    "change", [None, "UPDATE t SET body = 'theirs'", "DELETE FROM t WHERE id = -1"]
)
def test_a_load_that_loses_its_lock_starts_again_only_if_nobody_has_written(
    db, gate, begin, mode, change
):
    with gate:
        running = begin(mode)
        gate.wait_for_load()
        running.send_signal(signal.SIGSTOP)
        terminate(db, loader_backends(db))
        db.execute(change or "SELECT")
        theirs = db.table()
        running.send_signal(signal.SIGCONT)
    if change:
        refused(running.result(), "has changed the table since", "Nothing was committed")
        assert db.table() == theirs
    else:
        assert "trying again" in loaded(running.result()).stderr
        assert_numbered(db)
    assert shadows(db) == []


def test_a_writer_stays_held_off_while_a_late_duplicate_is_looked_for(db, gate, start, write):
    with db.connect() as writer:
        with gate:
            running = start(
                write(numbered() + "1,again\n"), "--target", "t", "--replace", "--max-errors", 1
            )
            gate.wait_for_load()
            written = in_background(writer.execute, "INSERT INTO t VALUES (0, 'late')")
            wait_until(waits_for_lock(db, writer), "the writer to wait")
        assert running.result().returncode == 3
        written.result(30)
    assert db.rows("DELETE FROM t WHERE id = 0 RETURNING body") == [("late",)]
    assert_numbered(db)


def test_two_at_once_take_turns(db, gate, begin):
    with gate:
        first = begin("--replace")
        gate.wait_for_load()
        others = [begin("--replace"), begin("--sync")]
        waiting = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"
        wait_until(lambda: db.value(waiting) == 2, "the others to wait")
    for running in first, *others:
        loaded(running.result())
    assert_numbered(db)
    assert shadows(db) == []


def test_a_standby_never_shows_an_empty_table(own_server, load_text):
    primary, standby = own_server(), own_server()
    primary.db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (0, 'old')"
    )
    standby.freeze_as_standby_of(primary)
    standby.db.execute(
        psycopg.sql.SQL("ALTER SYSTEM SET primary_conninfo = {}").format(primary.conninfo)
    )
    standby.db.execute("ALTER SYSTEM SET hot_standby_feedback = on")
    standby.restart()
    wait_until(lambda: primary.db.rows("SELECT FROM pg_stat_replication"), "the standby to connect")
    with standby.db.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        loaded(load_text(numbered(), "--replace", conninfo=primary.conninfo))
        wait_until(lambda: oid_of(standby.db) == oid_of(primary.db), "the standby to catch up")
        assert count(reader) == MANY


@modes
def test_a_writer_that_locks_its_row_first_is_in_no_deadlock(db, gate, begin, mode):
    db.execute("INSERT INTO t VALUES (1, 'old')")
    with db.connect() as writer:
        with gate:
            running = begin(mode)
            gate.wait_for_load()
            sql = "BEGIN; SELECT FROM t WHERE id = 1 FOR UPDATE; UPDATE t SET body = 'late' WHERE id = 1; COMMIT"
            written = in_background(writer.execute, sql)
            wait_until(waits_for_lock(db, writer), "the writer to wait")
        assert loaded(running.result()).stderr == ""
        written.result(30)
    assert db.value("SELECT body FROM t WHERE id = 1") == "late"
