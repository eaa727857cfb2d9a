"""Loads without a label, when the server or the way to it fails."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from commit_cutter import CommitCutter
from support import (
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    loaded,
    numbered,
    refused,
    report,
    terminate,
    wait_until,
)


@pytest.fixture(autouse=True)
def table(db):
    db.execute(NUMBERED_TABLE)


@pytest.fixture
def cutter():
    with CommitCutter(int(os.environ["PGPORT"])) as proxy:
        yield proxy


def kill_backend_at(gate):
    gate.wait_for_load()
    [victim] = gate.waiters()
    terminate(gate.db, [victim])
    wait_until(lambda: victim not in gate.waiters(), "the backend to end")


@pytest.mark.parametrize("flags", [[], ["--commit-every", 1000]])
def test_a_killed_backend_is_retried_and_nothing_is_done_twice(db, start, write, tmp_path, flags):
    path, rejects = write(numbered(replace={10: "x,y"})), tmp_path / "rejects"
    flags = [*flags, "--max-errors", 1, "--reject-file", rejects, "--parallel", 3, "--json"]
    with Gate(db, 15_000) as gate:
        process = start(path, "--target", "t", *flags, "--init-sql", "CREATE TABLE once ()")
        kill_backend_at(gate)
    found = report(process.result(), 3)
    assert (found["rows_loaded"], found["rows_rejected"], found["retries"]) == (MANY - 1, 1, 1)
    assert len(rejects.read_text().splitlines()) == 1
    assert_numbered(db, without=[10])


def test_with_no_retries_a_killed_backend_changes_nothing(db, start, write):
    with Gate(db, 15_000) as gate:
        process = start(write(numbered()), "--target", "t", "--retry-count", 0)
        kill_backend_at(gate)
    refused(process.result(), "Nothing was committed")
    assert db.table() == []


def test_a_pipe_that_cannot_be_read_again_is_never_loaded_in_part(db, start):
    with Gate(db, 100) as gate:
        process = start("-", "--target", "t")
        process.feed(numbered(500))
        process.stdin.close()
        kill_backend_at(gate)
    assert_numbered(db, 500 if process.result().returncode == 0 else 0)


@pytest.mark.parametrize("skip", [0, 1])
def test_a_commit_whose_answer_is_lost_is_found_to_have_happened(db, load_text, cutter, skip):
    cutter.arm(delivered=True, skip=skip)
    conninfo = db.with_options(**cutter.options)
    result = load_text(numbered(), "--parallel", 3, "--json", conninfo=conninfo)
    assert cutter.cuts == 1
    assert report(result)["rows_loaded"] == MANY
    assert_numbered(db)


def test_a_lone_commit_that_never_arrived_is_retried(db, load_text, cutter):
    cutter.arm(delivered=False)
    conninfo = db.with_options(**cutter.options)
    found = report(load_text(numbered(), "--parallel", 1, "--json", conninfo=conninfo))
    assert (found["rows_loaded"], found["retries"]) == (MANY, 1)
    assert_numbered(db)


def test_one_lost_commit_among_several_rolls_all_of_them_back(db, load_text, cutter):
    cutter.arm(delivered=False, skip=1)
    conninfo = db.with_options(**cutter.options)
    result = load_text(numbered(), "--parallel", 3, "--retry-count", 0, "--json", conninfo=conninfo)
    found = report(refused(result, "rolled back"), 1)
    assert (found["rows_loaded"], found["rows_uncommitted"], found["rows_unknown"]) == (0, MANY, 0)
    assert db.table() == []


@pytest.mark.parametrize("delivered", [False, True])
def test_a_commit_that_cannot_be_resolved_is_reported_as_unknown(db, load_text, cutter, delivered):
    cutter.arm(delivered=delivered, then=lambda: setattr(cutter, "refusing", True))
    conninfo = db.with_options(**cutter.options)
    result = load_text(numbered(500), "--retry-count", 1, "--json", conninfo=conninfo)
    found = report(refused(result, "may have been"), 1)
    assert (found["rows_loaded"], found["rows_unknown"]) == (0, 500)
    assert_numbered(db, 500 if delivered else 0)


def test_a_standby_that_lags_is_not_asked_what_became_of_a_commit(own_server, load_text):
    primary, standby = own_server(), own_server()
    primary.db.execute(NUMBERED_TABLE)
    standby.freeze_as_standby_of(primary)
    with CommitCutter(primary.port) as cutter:
        cutter.arm(delivered=True, then=lambda: setattr(cutter, "server_port", standby.port))
        conninfo = primary.db.with_options(**cutter.options)
        result = load_text(numbered(500), "--retry-count", 1, "--json", conninfo=conninfo)
    found = report(refused(result, "may have been"), 1)
    assert (found["rows_uncommitted"], found["rows_unknown"]) == (0, 500)
    assert_numbered(primary.db, 500)


def test_a_server_that_hangs_up_fails_after_the_retries(db, load_text, cutter):
    cutter.refusing = True
    conninfo = db.with_options(**cutter.options)
    result = load_text(numbered(5), "--retry-count", 2, "--json", conninfo=conninfo)
    assert report(refused(result, cutter.options["port"]), 1)["retries"] == 2


def test_a_waiting_alter_table_hangs_nothing(db, start, write):
    with ThreadPoolExecutor() as other:
        with Gate(db, 5000) as gate:
            process = start(write(numbered()), "--target", "t", "--commit-every", 1000)
            gate.wait_for_load()
            alter = other.submit(db.execute, "ALTER TABLE t ALTER id TYPE real")
            waiting = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"
            wait_until(lambda: db.value(waiting), "the ALTER to queue")
        loaded(process.result())
        alter.result()
    assert_numbered(db)
