"""A Writer keeps its uncommitted rows, and sends them again exactly once."""

import random
import threading
import time
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

import headrace
from support import wait_until

PAIRS = "CREATE TABLE t (id int, body text)"
OTHERS = """SELECT pid FROM pg_stat_activity
            WHERE datname = current_database() AND backend_type = 'client backend'
                AND pid <> pg_backend_pid()"""


def cut_connections(db):
    db.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM ({OTHERS}) others")


def ids(db):
    return db.value("SELECT coalesce(array_agg(id ORDER BY id), '{}') FROM t")


@pytest.mark.parametrize(
    "options",
    [{}, {"commit_every": 70}, {"upsert_key": "id", "parallel": 4}],
    ids=["flush", "commit_every", "upsert"],
)
def test_rows_arrive_once_through_restarts(own_server, options):
    server, chance = own_server(), random.Random(8)
    server.db.execute(
        PAIRS + ("; CREATE UNIQUE INDEX ON t (id)" if "upsert_key" in options else "")
    )

    def restart():
        for mode in ["fast", "immediate"] * 2:
            time.sleep(chance.uniform(0.3, 0.6))
            server.restart(mode)

    restarts, written = threading.Thread(target=restart), 0
    with headrace.Writer("t", server.conninfo, columns=["id", "body"], **options) as writer:
        writer.write((0, "first"))
        writer.flush()
        restarts.start()
        while restarts.is_alive():
            writer.write_many([(written := written + 1, "x") for _ in range(100)])
            if written % 300 == 0:
                writer.flush()
    assert ids(server.db) == list(range(written + 1))
    assert writer.report().rows_loaded == written + 1
    assert writer.report().retries > 0
    assert server.db.rows("TABLE headrace.request_keys") == []


def test_a_commit_whose_answer_a_crash_has_lost_is_not_repeated(own_server):
    server = own_server()
    server.db.execute(PAIRS)
    with headrace.Writer("t", server.conninfo, columns=["id", "body"]) as writer:
        writer.write((1, "a"))
        writer.flush()
        # The next commit is then written, but waits before it answers.
        server.db.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        server.db.execute("SELECT pg_reload_conf(), pg_sleep(0.3)")
        writer.write((2, "b"))
        flushing = threading.Thread(target=writer.flush)
        flushing.start()
        wait_until(lambda: server.db.rows(f"{OTHERS} AND wait_event = 'SyncRep'"), "the commit")
        server.db.execute("ALTER SYSTEM RESET synchronous_standby_names")
        server.restart("immediate")
        flushing.join()
        writer.write((3, "c"))
    assert ids(server.db) == [1, 2, 3]
    assert (writer.report().rows_loaded, writer.report().rows_unknown) == (3, 0)


def test_rows_beyond_the_memory_come_back_from_a_file(db):
    columns = "id int, body text, flag bool, tags int8[], amount numeric, seen timestamp"
    db.execute(f"CREATE TABLE t ({columns}); CREATE TABLE wanted ({columns})")
    rows = [
        {
            "id": id,
            "body": None if id % 7 == 0 else f"é{id}" * 400,
            "flag": None if id % 5 == 0 else id % 3 == 0,
            "tags": None if id % 11 == 0 else [id, None][: id % 3],
            "amount": Decimal(id) / 4,
            "seen": datetime(2026, 1, 5, tzinfo=timezone(timedelta(hours=id % 9))),
        }
        for id in range(22_000)
    ]
    table = pa.Table.from_pylist(rows[-2000:]).slice(13)
    for name in ("wanted", "t"):
        with headrace.Writer(name, db.conninfo) as writer:
            writer.write_many(rows)
            writer.write_many(table)
            wait_until(lambda: writer.report().rows_uncommitted == 23_987, "the rows to be sent")
            if name == "t":
                cut_connections(db)
    assert writer.report().retries == 1
    assert (
        db.rows("(TABLE t EXCEPT ALL TABLE wanted) UNION ALL (TABLE wanted EXCEPT ALL TABLE t)")
        == []
    )


def test_an_exception_still_rolls_back_rows_that_were_sent_again(db):
    db.execute(PAIRS)
    with pytest.raises(KeyError), headrace.Writer("t", db.conninfo) as writer:
        writer.write({"id": 1})
        writer.flush()
        writer.write_many(pa.table({"id": [2]}))
        wait_until(lambda: writer.report().rows_uncommitted, "the row to be sent")
        cut_connections(db)
        writer.write_many(pa.table({"id": [3]}))
        wait_until(lambda: writer.report().retries, "the retry")
        raise KeyError
    assert ids(db) == [1]


def test_a_bad_row_is_reported_once(db):
    db.execute(PAIRS)
    with headrace.Writer("t", db.conninfo, max_errors=5) as writer:
        writer.write_many(pa.table({"id": ["1", "two", "3"]}))
        wait_until(lambda: writer.report().rows_uncommitted, "the rows to be sent")
        cut_connections(db)
    assert ids(db) == [1, 3]
    assert [reject.line for reject in writer.report().rejects] == [2]


@pytest.mark.parametrize(
    "limit", [{"retry_timeout": 0.5}, {"retry_count": 1}, {"retry_timeout": 0}]
)
def test_when_its_time_is_up_the_committed_rows_are_the_first(own_server, limit):
    server = own_server()
    server.db.execute(PAIRS)
    writer = headrace.Writer("t", server.conninfo, columns=["id"], **limit)
    writer.write_many([(1,), (2,)])
    writer.flush()
    server.stop()
    with pytest.raises(headrace.Error, match="2 rows were committed"):
        writer.write((3,))
        writer.close()
    server.start()
    assert ids(server.db) == [1, 2]


def test_a_role_that_may_only_insert_is_carried_through_too(db):
    db.execute(f"{PAIRS}; CREATE ROLE {db.name} LOGIN; GRANT INSERT ON t TO {db.name}")
    with headrace.Writer("t", db.with_options(user=db.name)) as writer:
        writer.write({"id": 1})
        writer.flush()
        cut_connections(db)
        writer.write({"id": 2})
    assert ids(db) == [1, 2]
    db.execute(f"DROP OWNED BY {db.name}; DROP ROLE {db.name}")


def test_a_new_table_is_widened_after_a_flush(db):
    with headrace.Writer("t", db.conninfo, create=True) as writer:
        writer.write({"id": 1})
        writer.flush()
        writer.write({"id": 2.5})
    assert ids(db) == [1, 2.5]


def test_a_cluster_takes_its_rows_once(mpp):
    mpp.execute(PAIRS)
    with headrace.Writer("t", mpp.conninfo) as writer:
        for id in range(3):
            writer.write({"id": id})
            writer.flush()
            mpp.execute("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                           WHERE datname = current_database() AND pid <> pg_backend_pid()""")
    assert ids(mpp) == [0, 1, 2]


@pytest.mark.parametrize("change", ["DROP body", "RENAME body TO text"])
def test_a_column_that_goes_is_not_passed_over(db, change):
    db.execute("CREATE TABLE t (id int, body text); ALTER TABLE t ALTER body SET DEFAULT ''")
    writer = headrace.Writer("t", db.conninfo)
    writer.write({"id": 1, "body": "a"})
    writer.flush()
    db.execute(f"ALTER TABLE t {change}")
    writer.write({"id": 2, "body": "b"})
    with pytest.raises(headrace.Error, match='"body" has gone'):
        writer.close()
    assert ids(db) == [1]
