"""Syncs into Greenplum and Citus."""

import json
import random
import time

import pytest

from support import loaded, refused
from tables import TARGET, bodies, changes, rows


@pytest.fixture(params=["mpp", "citus"])
def db(request):
    database = request.getfixturevalue(request.param)
    if request.param == "citus":
        database.execute(f"{TARGET}; SELECT create_distributed_table('t', 'id')")
    return database


def test_changes_and_a_reconcile(db, source, sync, hudi):
    sync(source)
    with source.commit() as commit:
        commit.log("g", rows((1, 11, "new"), (3, 11, "c")))
        commit.delete("g", 2)
    assert changes(sync(source)) == (2, 1)
    assert (bodies(db), changes(sync(source))) == ({1: "new", 3: "c"}, (0, 0))
    [state] = json.loads(loaded(hudi("show-sync-state", "--json")).stdout)
    assert state["latest_commit"] == commit.instant
    commit.undo()
    assert sync(source)["full_sync_because"]
    assert bodies(db) == {1: "a", 2: "b"}


def test_runs_that_race_and_are_killed_leave_whole_commits(db, source, sync, spawn):
    chance = random.Random(1)
    sync(source)
    for step in range(12):
        with source.commit() as commit:
            commit.log("g", rows(*((n, 20 + step, f"step {step}") for n in range(1, 3000))))
        runs = [spawn("sync", source, "--target", "t") for _ in range(2)]
        time.sleep(chance.random() * 0.6)
        for run in runs:
            run.kill()
        assert db.value("SELECT count(DISTINCT ts) FROM t") == 1
    sync(source)
    assert db.rows("SELECT count(*), min(body), max(body) FROM t") == [(2999, "step 11", "step 11")]


def test_tasks_are_refused_by_name_on_greenplum(mpp, hudi):
    refused(hudi("worker", conninfo=mpp.conninfo), "MPP database", "scheduler")
