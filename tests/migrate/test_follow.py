"""headrace migrate --follow, cutover and cleanup."""

import random
import signal
import subprocess
import threading
import time
from contextlib import suppress

import psycopg
import pytest

from migrating import AWKWARD, definitions
from support import wait_until

PAIRS = "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (1, 'a')"
CHANGES = """
    UPDATE every_type SET id = id + 10;
    INSERT INTO every_type SELECT (jsonb_populate_record(t, '{"id": 1}')).* FROM every_type t WHERE id = 11;
    UPDATE child SET sibling = 1 WHERE id < 20;
    UPDATE child SET id = id + 1000 WHERE id > 190;
    UPDATE parent SET id = DEFAULT WHERE id = 7;
    DELETE FROM parent WHERE id = 30;
    INSERT INTO parent (name) VALUES ('new');
    UPDATE events SET day = day + 365 WHERE id BETWEEN 5 AND 50;
    UPDATE ONLY animal SET name = 'just this';
    DELETE FROM ONLY animal;
    TRUNCATE ONLY animal;
    DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless);
    UPDATE keyless SET n = n + 1;
    UPDATE shifting SET id = id + 1;
    UPDATE by_index SET code = 'c' WHERE code = 'a';
    UPDATE by_index SET code = 'a' WHERE code = 'b';
    INSERT INTO scratch VALUES (2);
    INSERT INTO no_columns DEFAULT VALUES;
    TRUNCATE typed; INSERT INTO typed VALUES (1, 'again');
    SELECT lo_put(1001, 5, 'changed'), lo_unlink(1002), lo_from_bytea(1003, 'new');
    REFRESH MATERIALIZED VIEW sizes; REFRESH MATERIALIZED VIEW a_total"""


def wait_for_rows(db, rows, table="t"):
    wait_until(lambda: db.exists(table) and db.table(table) == rows, "the changes")


@pytest.mark.parametrize("as_one", [True, False], ids=["one transaction", "many"])
def test_every_kind_of_change_arrives(move, source, db, as_one):
    source.execute(AWKWARD)
    follower = move.follow()
    for sql in [CHANGES] if as_one else CHANGES.split(";\n"):
        source.execute(sql)
    move.run("cutover")
    assert follower.wait(30) == 0, follower.output()
    move.assert_equal()
    assert definitions(db) == definitions(source)


def test_new_columns_and_partitions(move, source, db):
    source.execute(AWKWARD + PAIRS)
    move.follow()
    source.execute("""INSERT INTO t VALUES (2, 'b');
        ALTER TABLE t ADD seen timestamptz NOT NULL DEFAULT now(), ADD tags text[] DEFAULT '{a,"b c"}', ADD plain mood;
        INSERT INTO t VALUES (3, 'c', '2026-01-01', NULL, 'NA')""")
    source.execute("""CREATE TABLE events_2027 PARTITION OF events FOR VALUES FROM ('2027-01-01') TO ('2028-01-01');
        INSERT INTO events VALUES (1, '2027-05-05')""")
    source.execute(
        "ALTER TABLE events ADD extra int DEFAULT 3; UPDATE events SET extra = 4 WHERE id = 1"
    )
    source.execute(
        "ALTER TABLE by_index ADD unseen int; ALTER TABLE by_index ALTER unseen SET DEFAULT 5"
    )
    move.run("cutover")
    move.assert_equal()
    assert db.value("INSERT INTO by_index VALUES ('z') RETURNING unseen") == 5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE t ADD luck float8 DEFAULT random()", "has been rewritten"),
        ("ALTER TABLE t ALTER id TYPE numeric(8, 3)", "Make the same change"),
        ("ALTER TABLE t RENAME body TO text", "may be the same one"),
    ],
)
def test_ddl_that_would_leave_wrong_rows_stops_it(move, source, db, change, cause):
    source.execute(PAIRS)
    move.follow().terminate()
    source.execute("INSERT INTO t VALUES (2, 'b')")
    source.execute(f"{change}; INSERT INTO t VALUES (3, 'c')")
    assert cause in move.run("migrate", "--follow", status=1)
    assert db.table() == [(1, "a"), (2, "b")]
    if "random" not in change:
        db.execute(change)
    move.run("cutover")
    move.assert_equal()


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ADD luck float8 DEFAULT random(); ALTER TABLE t ALTER luck DROP DEFAULT",
        "ALTER TABLE t DROP body; ALTER TABLE t ADD body text",
        "ALTER TABLE t ALTER body TYPE text USING upper(body)",
        """ALTER TABLE p DETACH PARTITION low; INSERT INTO low VALUES (5);
           ALTER TABLE p ATTACH PARTITION low FOR VALUES FROM (0) TO (10)""",
        """CREATE TABLE filled (id int NOT NULL); INSERT INTO filled VALUES (10);
           ALTER TABLE p ATTACH PARTITION filled FOR VALUES FROM (10) TO (20)""",
        """CREATE TABLE high PARTITION OF p FOR VALUES FROM (20) TO (40) PARTITION BY RANGE (id);
           CREATE TABLE higher PARTITION OF high DEFAULT; INSERT INTO p VALUES (21)""",
    ],
)
def test_the_cut_over_mends_what_ddl_has_done_to_rows(move, source, db, change):
    source.execute(f"""{PAIRS}; CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
                       CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10)""")
    move.follow()
    source.execute(change)
    move.run("cutover")
    move.assert_equal()


@pytest.mark.parametrize("mode", ["ALWAYS", "REPLICA"])
def test_no_trigger_fires_again(move, source, db, mode):
    source.execute(f"""{PAIRS};
        CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.body = NEW.body || '!'; RETURN NEW; END $$;
        CREATE TRIGGER shout BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION shout();
        ALTER TABLE t ENABLE {mode} TRIGGER shout""")
    move.follow()
    source.execute("INSERT INTO t VALUES (2, 'b')")
    move.run("cutover")
    move.assert_equal()
    db.execute("TRUNCATE t")
    move.run("migrate")
    move.assert_equal()
    assert definitions(db) == definitions(source)


def test_the_cut_over_names_what_the_stream_did_not_carry(move, source, db):
    source.execute(PAIRS)
    move.follow()
    source.execute("CREATE TABLE later AS SELECT 1 n; ALTER TABLE t ALTER id TYPE int8")
    source.execute("UPDATE later SET n = 2")
    assert move.run("cutover", "--json", status=3)["missed"] == [
        'public.t: the source\'s column "id" is now bigint',
        "public.later: it is new, and was not copied",
    ]


def test_a_key_that_is_replaced(move, source, db):
    source.execute(PAIRS)
    move.follow()
    source.execute("UPDATE t SET body = 'b'")
    source.execute("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET id = 2")
    source.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
    source.execute("UPDATE t SET body = 'c'")
    move.run("cutover")
    move.assert_equal()


def test_nothing_is_copied_or_published_unless_all_can_be_followed(
    move, migration, source, own_server, db
):
    source.execute(
        f"{PAIRS}; CREATE TABLE bare (n int); CREATE TABLE late (n int PRIMARY KEY DEFERRABLE)"
    )
    refusal = move.run("migrate", "--follow", status=1)
    assert "public.bare, public.late" in refusal and "REPLICA IDENTITY FULL" in refusal
    assert "wal_level" in migration(own_server().db, db).run("migrate", "--follow", status=1)
    assert (move.leftovers(), db.exists()) == ([], False)
    move.follow("--table", "t")
    source.execute("INSERT INTO bare VALUES (1); UPDATE bare SET n = 2")


def test_a_failed_start_leaves_no_slot(move, source, db):
    source.execute(f"{PAIRS}; ALTER TABLE t ADD CHECK (current_database() = 'postgres')")
    assert "violates check" in move.run("migrate", "--follow", status=1)
    wait_until(lambda: move.leftovers() == [], "the slot to go")


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_cleanup(move, source, db, flags):
    source.execute(PAIRS)
    follower = move.follow()
    if flags:
        assert move.run("cleanup", "--all", "--json")["dropped_slots"] == []
        follower.send_signal(signal.SIGINT)
        assert (follower.wait(30), "retain WAL" in follower.output()) == (0, True)
        wait_until(lambda: not source.value("SELECT active FROM pg_replication_slots"), "the slot")
    assert len(move.run("cleanup", "--json", *flags)["dropped_slots"]) == 1
    assert (move.leftovers(), follower.wait(30), db.table()) == ([], 0, [(1, "a")])


def test_a_slot_that_has_been_advanced_is_not_passed_over(move, source, db):
    source.execute(PAIRS)
    move.follow().kill()
    wait_until(lambda: not source.value("SELECT active FROM pg_replication_slots"), "the slot")
    source.execute("INSERT INTO t VALUES (2, 'lost')")
    source.execute(
        "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots"
    )
    assert "has been advanced" in move.run("cutover", status=1)


def test_no_cut_over_while_the_source_is_written(move, source, db):
    source.execute(PAIRS)
    follower = move.follow()
    with source.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO t VALUES (2, 'b')")
        assert "still being written" in move.run("cutover", status=1)
    wait_for_rows(db, [(1, "a"), (2, "b")])
    assert follower.poll() is None


def test_a_large_transaction_shows_whole_and_the_slot_moves_on(move, source, db):
    source.execute(PAIRS)
    move.follow()
    source.execute("INSERT INTO t SELECT n, repeat('x', 500) FROM generate_series(2, 150000) n")
    written, counts = source.value("SELECT pg_current_wal_lsn()"), set()
    wait_until(
        lambda: counts.add(db.value("SELECT count(*) FROM t")) or 150_000 in counts, "the rows"
    )
    assert counts <= {1, 150_000}
    moved = f"SELECT confirmed_flush_lsn >= '{written}' FROM pg_replication_slots"
    wait_until(lambda: source.value(moved), "the slot to move")


BALANCED = """SELECT count(DISTINCT coalesce(total, 0)) = 1 FROM (
    SELECT sum(abalance) FROM pgbench_accounts UNION ALL SELECT sum(tbalance) FROM pgbench_tellers
    UNION ALL SELECT sum(bbalance) FROM pgbench_branches UNION ALL SELECT sum(delta) FROM pgbench_history) sums (total)"""


def test_under_pgbench_through_kills_and_restarts(migration, source, own_server):
    target, chance, done, snapshots = own_server(), random.Random(21), threading.Event(), []
    move = migration(source, target.db)
    subprocess.run(["pgbench", "-iq", source.conninfo], check=True, capture_output=True)
    source.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")

    def write():
        while not done.is_set():
            subprocess.run(
                ["pgbench", "-n", "-c2", "-R400", "-T1", source.conninfo], capture_output=True
            )

    def read():
        while not done.wait(0.05):
            with suppress(psycopg.OperationalError):
                snapshots.append(target.db.value(BALANCED))

    threads = [threading.Thread(target=write), threading.Thread(target=read)]
    threads[0].start()
    try:
        follower = move.follow()
        threads[1].start()
        for fault in [
            "kill",
            "source fast",
            "target immediate",
            "kill",
            "source immediate",
            "target fast",
            "kill",
        ]:
            time.sleep(chance.uniform(0.5, 1.2))
            assert follower.poll() is None, follower.output()
            if fault == "kill":
                follower.kill()
                follower = move.follow()
            else:
                (source.server if "source" in fault else target).restart(fault.split()[1])
    finally:
        done.set()
        for thread in threads:
            thread.join()
    move.run("cutover")
    move.assert_equal()
    assert len(snapshots) > 10 and all(snapshots)
    assert target.db.value("SELECT count(*) FROM pgbench_history") > 500


def test_greenplum_is_fed_too(migration, source, mpp):
    source.execute("""CREATE TYPE mood AS ENUM ('glad'); CREATE SCHEMA shop;
        CREATE TABLE shop.t (id int PRIMARY KEY, ratio float8, mood mood, doc jsonb, long text) PARTITION BY RANGE (id);
        CREATE TABLE shop.low PARTITION OF shop.t FOR VALUES FROM (0) TO (500);
        CREATE TABLE shop.high PARTITION OF shop.t FOR VALUES FROM (500) TO (5000);
        INSERT INTO shop.t SELECT n, 1.0 / n, 'glad', '{"a": 1}', (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 200) i)
        FROM generate_series(1, 900) n;
        CREATE TABLE keyless AS SELECT 1 n FROM generate_series(1, 3); ALTER TABLE keyless REPLICA IDENTITY FULL""")
    move = migration(source, mpp)
    move.follow()
    source.execute("""UPDATE shop.t SET ratio = ratio / 7 WHERE id % 3 = 0; UPDATE shop.t SET id = id + 1000 WHERE id % 10 = 0;
        DELETE FROM shop.t WHERE id < 5; UPDATE keyless SET n = 2 WHERE ctid = '(0,1)'""")
    source.execute(
        "ALTER TABLE shop.t ADD added int DEFAULT 4; INSERT INTO shop.t (id) VALUES (4000)"
    )
    move.run("cutover")
    assert "No difference in 900 rows" in move.run("verify")
    exact = "SELECT id, float8send(ratio), long FROM shop.t ORDER BY 1"
    assert mpp.rows(exact) == source.rows(exact)


def test_a_new_key_under_a_full_identity_loses_no_row(move, source, db):
    source.execute(f"{PAIRS}; ALTER TABLE t REPLICA IDENTITY FULL")
    move.follow()
    source.execute("UPDATE t SET body = 'b'")
    wait_until(lambda: db.table() == [(1, "b")], "the update")
    widen = "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, body)"
    db.execute(widen)
    source.execute(widen)
    source.execute("INSERT INTO t VALUES (7, 'x'), (7, 'y')")
    wait_until(lambda: len(db.table()) == 3, "both rows")
    move.run("cutover")
    move.assert_equal()
