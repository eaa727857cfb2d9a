"""Loads beside other loads and readers: none hangs, and no one sees a part of one."""

import random
import threading

import pytest

from commit_cutter import CommitCutter
from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    OWN_LOCKS,
    Gate,
    assert_numbered,
    body,
    in_background,
    loaded,
    loader_backends,
    numbered,
    report,
    terminate,
    wait_until,
)

# More than one connection's buffers hold, so that every stream gets some.
LARGE = 120_000


def rows_of(ids, text="x" * 100):
    return "id,body\n" + "".join(f"{i},{text}\n" for i in ids)


@pytest.mark.parametrize("parallel", [1, 8])
def test_upserts_of_the_same_keys_in_opposite_orders_both_finish(db, start, write, parallel):
    db.execute(f"""{KEYED_TABLE}; ALTER TABLE t ADD CHECK (
                       CASE WHEN id = {MANY // 2} THEN pg_sleep(0.3)::text = '' ELSE true END)""")
    ids = range(1, MANY + 1)
    files = write(rows_of(ids, "a" * 100), "a.csv"), write(rows_of(ids[::-1], "b" * 100), "b.csv")
    flags = "--target", "t", "--upsert-key", "id", "--parallel", parallel, "--retry-count", 0
    for process in [start(file, *flags) for file in files]:
        loaded(process.result())
    assert db.rows("SELECT count(*), count(DISTINCT body) FROM t") == [(MANY, 1)]


def test_a_long_wait_is_logged_with_the_process_that_blocks(db, start, write):
    db.execute(NUMBERED_TABLE)
    with Gate(db, 1) as gate:
        process = start(write(numbered(3)), "--target", "t")
        blocker = f"process {gate.holder.info.backend_pid} "
        wait_until(lambda: blocker in process.outputs[1].read_text(), "the warning")
    loaded(process.result())


def counts_seen(db, done):
    seen = set()
    with db.connect() as connection:
        while not done.is_set():
            seen.add(connection.execute("SELECT count(*) FROM t").fetchone()[0])
    return seen


def test_a_reader_sees_all_of_a_load_or_none(db, load, write):
    db.execute(NUMBERED_TABLE)
    path, done, commits = write(numbered()), threading.Event(), 0
    with CommitCutter(int(db.value("SHOW port"))) as proxy:
        conninfo = db.with_options(**proxy.options)
        reader = in_background(counts_seen, db, done)
        for _ in range(8):
            result = load(path, "--target", "t", "--parallel", 4, "--json", conninfo=conninfo)
            commits += report(result)["commits"]
    done.set()
    assert commits > 8
    assert {count % MANY for count in reader.result()} == {0}


def test_a_small_input_takes_one_transaction(db, load_text):
    db.execute(NUMBERED_TABLE)
    assert report(load_text(numbered(9000), "--json"))["slots"] == 1


def test_a_role_that_cannot_hold_readers_off_takes_one_unless_it_asks(db, load_text, role):
    db.execute(f"{NUMBERED_TABLE}; GRANT INSERT ON t TO {role}")
    conninfo = db.with_options(user=role)
    assert report(load_text(numbered(), "--json", conninfo=conninfo))["slots"] == 1
    assert report(load_text(numbered(), "--json", "--parallel", 3, conninfo=conninfo))["slots"] == 3


@pytest.mark.parametrize("skip", [0, 1])
@pytest.mark.parametrize("delivered", [False, True])
def test_a_connection_that_breaks_at_commit_costs_no_row(db, load_text, delivered, skip):
    db.execute(NUMBERED_TABLE)
    with CommitCutter(int(db.value("SHOW port"))) as proxy:
        proxy.arm(delivered=delivered, skip=skip)
        conninfo = db.with_options(**proxy.options)
        result = load_text(numbered(LARGE), "--parallel", 2, "--json", conninfo=conninfo)
    assert (report(result)["rows_loaded"], proxy.cuts) == (LARGE, 1)
    assert_numbered(db, LARGE)


def when_the_leader_commits(proxy, action):
    """Calls `action` once, when the others wait and the last COMMIT is on its way."""

    def hook(message):
        if message.startswith(b"Q") and message[5:] == b"COMMIT\0" and not hook.called:
            hook.called = True
            action()

    hook.called = False
    proxy.before_sending = hook


@pytest.mark.parametrize(
    "flags", [[], ["--upsert-key", "id"], ["--max-errors", 1]], ids=["append", "upsert", "rejects"]
)
def test_the_same_run_makes_good_a_backend_that_ends_during_the_commit(db, load_text, flags):
    db.execute(KEYED_TABLE)
    waiting = f"SELECT pid FROM {OWN_LOCKS} AND locktype = 'advisory' AND NOT granted LIMIT 1"

    def end_one_follower():
        terminate(db, [pid := db.value(waiting)])
        wait_until(lambda: pid not in loader_backends(db), "its end")

    with CommitCutter(int(db.value("SHOW port"))) as proxy:
        when_the_leader_commits(proxy, end_one_follower)
        conninfo = db.with_options(**proxy.options)
        found = report(
            load_text(numbered(LARGE), "--parallel", 4, "--json", *flags, conninfo=conninfo)
        )
    assert (found["rows_loaded"], found["retries"]) == (LARGE, 1)
    assert_numbered(db, LARGE)


@pytest.mark.parametrize("signal", [2, 9])
def test_a_signal_during_the_commit_leaves_the_whole_load(db, start, write, signal):
    db.execute(NUMBERED_TABLE)
    with CommitCutter(int(db.value("SHOW port"))) as proxy:
        when_the_leader_commits(proxy, lambda: process.send_signal(signal))
        flags = "--target", "t", "--parallel", 8
        process = start(write(numbered(LARGE)), *flags, conninfo=db.with_options(**proxy.options))
        assert process.result().returncode == (0 if signal == 2 else -9)
        wait_until(lambda: not loader_backends(db), "the backends to end")
    assert_numbered(db, LARGE)


def test_loads_upserts_and_readers_at_once_while_backends_end(db, load, write):
    """A load's rows all have its name, and an upsert's also have the keys of the others."""
    db.execute(KEYED_TABLE)
    rng, done, size = random.Random(16), threading.Event(), 6000
    query = "SELECT count(*) FROM t GROUP BY body"

    def job(number):
        ids = list(
            range(size) if number % 2 else range(number * size + size, number * size + 2 * size)
        )
        rng.shuffle(ids)
        flags = ["--target", "t", "--parallel", 4, "--retry-count", 50]
        flags += ["--upsert-key", "id"] if number % 2 else []
        return write(rows_of(ids, body(number)), f"{number}.csv"), *flags

    def read():
        seen = set()
        with db.connect() as connection:
            while not done.is_set():
                seen.update(count for (count,) in connection.execute(query))
        return seen

    def end_backends():
        # One that is ended between the commits shows a part until its load has made that good.
        busy = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
                  AND application_name = 'headrace' AND state = 'active' AND query ~ '^(COPY|INSERT|WITH)'"""
        for _ in range(6):
            wait_until(
                lambda: (
                    done.is_set()
                    or db.rows(f"SELECT pg_terminate_backend(pid) FROM ({busy} LIMIT 1) b")
                ),
                "a load",
            )
            done.wait(0.1)

    jobs = [job(number) for number in range(6)]
    reader, ender = in_background(read), in_background(end_backends)
    results = [future.result() for future in [in_background(load, *each) for each in jobs]]
    done.set()
    ender.result()
    assert [result.stderr for result in results if result.returncode != 0] == []
    assert reader.result() <= {size}
    assert db.rows(query) == [(size,)] * 4
