"""Loading a reject file adds the rows that the table lacks, and no others."""

import json

import pytest

import headrace
from support import MANY, loaded, refused, wait_until

GATED = "CREATE TABLE t (id int PRIMARY KEY, n int CONSTRAINT gate CHECK (n < 10))"


@pytest.fixture
def rejects(tmp_path):
    return tmp_path / "rejects.jsonl"


@pytest.fixture
def flags(db, rejects):
    db.execute(GATED)
    return "--max-errors", 2, "--reject-file", rejects


@pytest.fixture
def repair(db, load, rejects):
    def repair(*flags, table="t"):
        db.execute(f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS gate")
        return load(rejects, "--format", "rejects", "--target", table, *flags)

    return repair


def lines_of(rejects):
    return [json.loads(line) for line in rejects.read_text().splitlines()]


def states(rejects):
    return {line["raw"]: line["state"] for line in lines_of(rejects)}


def save(rejects, lines):
    rejects.write_text("".join(json.dumps(line, sort_keys=True) + "\n" for line in lines))


@pytest.mark.parametrize("edited", [False, True])
def test_a_failed_runs_rejects_load_only_if_they_are_rejected_again(
    db, load_text, rejects, flags, repair, edited
):
    refused(load_text("id,n\n1,11\n2,12\n3,13\n", *flags))
    assert states(rejects) == {"1,11": "expired", "2,12": "expired"}
    if edited:
        save(rejects, lines_of(rejects))
    refused(load_text("id,n\n1,1\n2,12\n3,3\n", *flags), status=3)
    assert [line["state"] for line in lines_of(rejects)] == ["expired", "missing"]
    result = repair()
    assert (result.returncode, "left out 1 row" in result.stderr) == (0, True)
    assert db.table() == [(1, 1), (2, 12), (3, 3)]


def test_a_failure_leaves_the_rejects_of_what_has_committed(
    db, load, write, rejects, flags, repair
):
    bad = {5, MANY - 2, MANY - 1}
    path = write("id,n\n" + "".join(f"{i},{'0' * 100}{10 * (i in bad)}\n" for i in range(MANY)))
    how = path, "--target", "t", "--label", "l", "--commit-every", 1000, "--parallel", 1, *flags
    refused(load(*how))
    assert list(states(rejects).values()) == ["missing", "expired"]
    db.execute("ALTER TABLE t DROP CONSTRAINT gate")
    loaded(load(*how))
    assert repair().returncode == 0
    assert db.rows("SELECT count(*), sum(n) FROM t") == [(MANY, 30)]


def test_a_killed_runs_rejects_are_refused(db, start, load, write, rejects, flags, repair):
    path = write("id,n\n1,x\n2,2\n")
    with db.connect() as other, other.transaction(force_rollback=True):
        other.execute("INSERT INTO t VALUES (2, 0)")
        process = start(path, "--target", "t", *flags)
        wait_until(lambda: rejects.exists() and rejects.read_text(), "the reject")
        process.kill()
        process.wait()
    refused(repair(), "line 1 is from a run that was killed")
    refused(load(path, "--target", "t", *flags), status=3)
    assert [line["state"] for line in lines_of(rejects)] == ["missing"]


@pytest.mark.parametrize("change", ["remove", "move", "save anew", "save in place"])
@pytest.mark.parametrize("mode", [[], ["--sync"]])
def test_the_file_may_be_edited_during_a_load(
    db, start, load_text, write, rejects, flags, change, mode
):
    refused(load_text("id,n\n7,17\n8,8\n", *flags), status=3)
    old = rejects.with_name("old")
    db.execute("ALTER TABLE t ADD CHECK (pg_advisory_xact_lock_shared(1)::text = '')")
    with db.connect() as other, other.transaction(force_rollback=True):
        other.execute("SELECT pg_advisory_xact_lock(1)")
        process = start(write("id,n\n1,x\n2,2\n"), "--target", "t", *mode, *flags)
        wait_until(lambda: "1,x" in rejects.read_text(), "the reject")
        lines = lines_of(rejects)
        if change != "save in place":
            rejects.rename(old) if change == "move" else rejects.unlink()
        if change.startswith("save"):
            save(rejects, lines)
    assert process.wait(30) == 3
    earlier = {"7,17": "expired" if mode else "missing"} if change.startswith("save") else {}
    assert (states(rejects), len(lines_of(rejects))) == (
        {**earlier, "1,x": "missing"},
        len(earlier) + 1,
    )
    assert change != "move" or states(old)["1,x"] == "expired"


def test_a_table_of_another_database_is_another_table(own_server, load, write, rejects, flags):
    source = own_server().db
    source.execute(GATED)
    refused(load(write("id,n\n1,11\n2,2\n"), "--target", "t", *flags), status=3)
    loaded(
        load(write("id,n\n3,3\n"), "--target", "t", "--replace", *flags, conninfo=source.conninfo)
    )
    assert states(rejects) == {"1,11": "missing"}


def test_a_new_file_that_fails_leaves_its_neighbours_rejects(db, load, tmp_path, flags, repair):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.csv").write_text("id,n\n1,11\n2,2\n")
    (folder / "b.csv").write_text("id,n\n3,13\n4,14\n5,15\n")
    how = folder, "--target", "t", "--new-files", "--quiet-period", 0, *flags
    refused(load(*how))
    (folder / "b.csv").write_text("id,n\n3,3\n4,4\n5,5\n")
    loaded(load(*how))
    assert repair().returncode == 0
    assert db.table() == [(1, 11), (2, 2), (3, 3), (4, 4), (5, 5)]


@pytest.mark.parametrize("mode", ["--replace", "--sync"])
def test_a_refresh_leaves_just_its_own_rejects(db, load_text, rejects, flags, repair, mode):
    refused(load_text("id,n\n1,11\n2,12\n3,3\n", mode, *flags), status=3)
    refused(load_text("id,n\n1,1\n2,12\n3,3\n", mode, *flags), status=3)
    refused(load_text("id,n\n1,11\n2,12\n3,13\n", mode, *flags))
    assert (states(rejects), len(lines_of(rejects))) == ({"1,11": "expired", "2,12": "missing"}, 2)
    assert repair().returncode == 0
    assert db.table() == [(1, 1), (2, 12), (3, 3)]
    loaded(load_text("id,n\n1,1\n2,2\n3,3\n", mode, *flags))
    assert set(states(rejects).values()) == {"expired"}


def test_the_same_line_of_two_appends_is_kept_twice(db, load_text, rejects, flags, repair):
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
    for night in 2, 3:
        refused(load_text(f"id,n\n1,11\n{night},0\n", *flags), status=3)
    refused(repair(), "line 2 has a row that another run has rejected too")
    first, second = lines_of(rejects)
    save(rejects, [first, {**second, "repeat": True}])
    loaded(repair())
    assert db.table() == [(1, 11), (1, 11), (2, 0), (3, 0)]


def test_an_unchanged_file_leaves_each_reject_once(db, load, write, flags, repair):
    path = write("id,n\n1,11\n2,2\n")
    for _ in range(2):
        db.execute("TRUNCATE t")
        refused(load(path, "--target", "t", *flags), status=3)
    loaded(repair())
    assert db.table() == [(1, 11), (2, 2)]


def test_an_upsert_must_be_told_which_row_wins(db, load_text, flags, repair):
    key = "--upsert-key", "id"
    refused(load_text("id,n\n1,11\n1,2\n2,12\n", *key, *flags), status=3)
    refused(repair(*key), "--on-conflict skip", status=2)
    loaded(repair(*key, "--on-conflict", "skip"))
    assert db.table() == [(1, 2), (2, 12)]


def test_a_row_that_is_rejected_again_is_the_latest(db, load_text, rejects, flags, repair):
    key = "--upsert-key", "id"
    for n in 11, 12, 11:
        refused(load_text(f"id,n\n1,{n}\n", *key, *flags), status=3)
    assert len(lines_of(rejects)) == 2
    loaded(repair(*key, "--on-conflict", "replace"))
    assert db.table() == [(1, 11)]


def test_tables_can_share_a_reject_file(db, rejects, flags, repair):
    db.execute(GATED.replace(" t ", " u ") + "; CREATE TABLE v (LIKE t)")
    for table, row in ("public.t", {"id": 1, "n": 11}), ("u", {"id": 2, "n": 12}):
        options = {"max_errors": 1, "reject_file": rejects, "replace": True, "min_rows": 0}
        headrace.load([row], table, db.conninfo, **options)
    refused(repair(table="v"), "and none for")
    for table in "tu":
        result = repair(table=table)
        assert (result.returncode, "left out 1 row for" in result.stderr) == (0, True)
    assert db.rows("SELECT 't', n FROM t UNION SELECT 'u', n FROM u ORDER BY 1") == [
        ("t", 11),
        ("u", 12),
    ]
