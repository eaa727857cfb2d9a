"""Loading a reject file adds the rows that the table lacks, and no others."""

import gzip
import json
import os
import stat
import subprocess

import pytest

import headrace as package
from commit_cutter import CommitCutter
from support import MANY, OWN_LOCKS, Gate, loaded, loader_backends, refused, report, wait_until

GATED = "CREATE TABLE t (id int PRIMARY KEY, n int CONSTRAINT gate CHECK (n < 10))"
KEYLESS = "ALTER TABLE t DROP CONSTRAINT t_pkey"
PARTITIONED = """
    DROP TABLE t;
    CREATE TABLE t (id int, n int CONSTRAINT gate CHECK (n < 10)) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)"""
IN_DOUBT = "line 1 may not be wanted in the table any more"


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


def mend(rejects, old, new):
    rejects.write_text(rejects.read_text().replace(old, new))


def test_no_run_takes_an_earlier_reject_away(load, load_text, write, rejects, flags):
    refused(load_text("id\nfirst\n1\n", *flags, "--label", "l"), status=3)
    assert stat.S_IMODE(rejects.stat().st_mode) == 0o600
    rejects.chmod(0o640)
    before = rejects.read_text()
    loaded(load_text("id\nfirst\n1\n", *flags, "--label", "l"))
    loaded(load_text("id\n2\n", *flags))
    refused(load(write("id\n1\n"), "--target", "mistyped", *flags))
    assert rejects.read_text() == before
    second = write("id\nsecond\n")
    for _ in range(2):
        refused(load(second, "--target", "t", *flags), status=3)
    assert rejects.read_text().startswith(before)
    assert [line["state"] for line in lines_of(rejects)] == ["missing"] * 3
    assert stat.S_IMODE(rejects.stat().st_mode) == 0o640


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
    resumed = report(load(*how, "--json"), 3)
    assert (resumed["rows_rejected"], resumed["rows_rejected_earlier"]) == (0, 1)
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
    refused(repair(), IN_DOUBT, "was killed")
    refused(load(path, "--target", "t", *flags), status=3)
    assert [line["state"] for line in lines_of(rejects)] == ["missing"]


@pytest.mark.parametrize(
    "change", ["remove", "move", "empty", "save anew", "save in place", "save older"]
)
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
        kept = {"empty": 0, "save older": 1}.get(change)
        lines = lines_of(rejects)[:kept]
        if change in ("remove", "move", "save anew"):
            rejects.rename(old) if change == "move" else rejects.unlink()
        if change not in ("remove", "move"):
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
    assert states(rejects) == {"1,11": "expired", "2,12": "applied"}


def test_the_same_line_of_two_appends_is_kept_twice(db, load_text, rejects, flags, repair):
    db.execute(KEYLESS)
    for night in 2, 3:
        refused(load_text(f"id,n\n1,11\n{night},0\n", *flags), status=3)
    refused(repair(), "line 2 may not be wanted", "another run has rejected")
    first, second = lines_of(rejects)
    save(rejects, [first, {**second, "state": "checked"}])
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
    db.execute("INSERT INTO t VALUES (1, 0)")
    for n in 11, 12, 11:
        refused(load_text(f"id,n\n1,{n}\n", *key, *flags), status=3)
    assert len(lines_of(rejects)) == 2
    loaded(repair(*key, "--on-conflict", "replace"))
    assert db.table() == [(1, 11)]


def test_tables_can_share_a_reject_file(db, rejects, flags, repair):
    db.execute(GATED.replace(" t ", " u ") + "; CREATE TABLE v (LIKE t)")
    for table, row in ("public.t", {"id": 1, "n": 11}), ("u", {"id": 2, "n": 12}):
        options = {"max_errors": 1, "reject_file": rejects, "replace": True, "min_rows": 0}
        package.load([row], table, db.conninfo, **options)
    refused(repair(table="v"), "and none for")
    for table in "tu":
        result = repair(table=table)
        assert (result.returncode, "left out 1 row for" in result.stderr) == (0, True)
    assert db.rows("SELECT 't', n FROM t UNION SELECT 'u', n FROM u ORDER BY 1") == [
        ("t", 11),
        ("u", 12),
    ]


def test_a_reject_loads_once(db, load_text, rejects, flags, repair):
    db.execute(KEYLESS)
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    loaded(repair("--dry-run"))
    assert states(rejects) == {"1,11": "missing"}
    loaded(repair())
    refused(load_text("id,n\n3,x\n", *flags), status=3)
    mend(rejects, "3,x", "3,3")
    assert "left out 1 row loaded before" in loaded(repair()).stderr
    loaded(repair())
    assert db.table() == [(1, 11), (2, 2), (3, 3)]
    assert set(states(rejects).values()) == {"applied"}


def test_rejects_can_be_repaired_in_rounds(db, load_text, rejects, flags, repair):
    db.execute(KEYLESS)
    refused(load_text("id,n\n1,x\n2,y\n3,3\n", *flags), status=3)
    mend(rejects, "1,x", "1,1")
    refused(repair(), "line 3")
    assert states(rejects) == {"1,1": "missing", "2,y": "missing"}
    refused(repair("--max-errors", 1), status=3)
    assert states(rejects) == {"1,1": "applied", "2,y": "missing"}
    mend(rejects, "2,y", "2,2")
    loaded(repair())
    assert db.table() == [(1, 1), (2, 2), (3, 3)]


def test_a_row_that_moves_to_another_reject_file_expires(load_text, rejects, flags, repair):
    refused(load_text("id,n\n1,x\n2,12\n3,3\n", *flags), status=3)
    refused(repair(*flags[:3], rest := rejects.with_name("rest")), status=3)
    assert states(rejects) == {"1,x": "expired", "2,12": "applied"}
    assert states(rest) == {"1,x": "missing"}


def test_python_notes_which_rejects_have_loaded(db, load_text, rejects, flags):
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    db.execute(KEYLESS + ", DROP CONSTRAINT gate")
    runs = [package.load(rejects, "t", db.conninfo, format="rejects") for _ in range(2)]
    assert [run.rows_loaded for run in runs] == [1, 0]


@pytest.mark.parametrize(
    ("delivered", "then", "state"),
    [
        (True, "kill", "pending"),
        (True, "refuse", "unknown"),
        (True, "", "applied"),
        (False, "", "missing"),
    ],
)
def test_a_repair_whose_commit_is_cut_loads_no_row_twice(
    db, start, load_text, rejects, flags, repair, delivered, then, state
):
    db.execute(KEYLESS + "; ALTER TABLE t ADD note text")
    refused(load_text(f"id,n,note\n1,11,{'x' * 2000}\n2,2,\n", *flags), status=3)
    db.execute("ALTER TABLE t DROP CONSTRAINT gate")

    def cut():
        cutter.refusing = then == "refuse"
        if then == "kill":
            process.kill()

    with CommitCutter(int(os.environ["PGPORT"])) as cutter:
        cutter.arm(delivered=delivered, then=cut)
        how = "--format", "rejects", "--target", "t", "--retry-count", 1
        process = start(rejects, *how, conninfo=db.with_options(**cutter.options))
        process.wait(30)
    assert (cutter.cuts, list(states(rejects).values())) == (1, [state])
    assert repair().returncode == (state in ("pending", "unknown"))
    assert db.rows("SELECT id FROM t ORDER BY 1") == [(1,), (2,)]


@pytest.mark.parametrize("flag", [["--label", "l"], ["--commit-every", 1]])
def test_a_repair_does_not_commit_in_parts(load_text, flags, repair, flag):
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    refused(repair(*flag), "is loaded whole", status=2)


def test_a_repair_says_if_it_cannot_note_what_has_loaded(load_text, rejects, flags, repair):
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    rejects.write_bytes(packed := gzip.compress(rejects.read_bytes()))
    assert "could not note" in loaded(repair()).stderr
    assert rejects.read_bytes() == packed


@pytest.mark.parametrize(
    ("setup", "sql", "how"),
    [
        (KEYLESS, "TRUNCATE t", []),
        (KEYLESS, "DROP TABLE t; CREATE TABLE t (id int, n int)", []),
        (KEYLESS, "", ["--replace"]),
        (PARTITIONED, "TRUNCATE low", []),
        (PARTITIONED, "", ["--replace-partitions"]),
    ],
)
def test_a_reload_without_the_reject_file_is_noticed(
    db, load_text, rejects, flags, repair, setup, sql, how
):
    db.execute(setup)
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    db.execute(sql)
    loaded(load_text("id,n\n1,1\n2,2\n", *how))
    refused(repair(), IN_DOUBT, "truncated, replaced")
    mend(rejects, "missing", "expired")
    loaded(repair())
    assert db.table() == [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("setup", "sql", "how", "state"),
    [
        (KEYLESS, "DELETE FROM t", [], "unknown"),
        (KEYLESS, "", ["--init-sql", "DELETE FROM t"], "expired"),
        (KEYLESS, "", ["--init-sql", "TRUNCATE t"], "expired"),
        (
            "INSERT INTO t VALUES (15, 0)",
            "",
            ["--init-sql", "DELETE FROM t WHERE id < 9"],
            "unknown",
        ),
        ("", "", ["--sync", "--sync-where", "id < 9"], "unknown"),
        (PARTITIONED, "", ["--replace-partitions"], "unknown"),
        (PARTITIONED, "", ["--target", "low", "--replace"], "unknown"),
    ],
)
def test_a_reload_of_some_rows_leaves_no_earlier_reject_to_load(
    db, load, load_text, write, rejects, flags, repair, setup, sql, how, state
):
    db.execute(setup)
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    db.execute(sql)
    target = [] if "--target" in how else ["--target", "t"]
    loaded(load(write("id,n\n1,1\n2,2\n"), *target, *how, *flags))
    assert states(rejects) == {"1,11": state}
    assert repair().returncode == (state == "unknown")
    assert db.rows("SELECT * FROM t WHERE id < 9 ORDER BY 1") == [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("setup", "how", "sql"),
    [
        ("", [], "ALTER TABLE t ALTER n TYPE bigint"),
        ("", [], "ALTER TABLE t ADD note text"),
        ("", [], "VACUUM t"),
        ("", ["--replace"], ""),
        ("", ["--init-sql", "TRUNCATE t"], ""),
        (PARTITIONED, ["--replace-partitions"], ""),
        (PARTITIONED, [], "CREATE TABLE rest PARTITION OF t DEFAULT"),
    ],
)
def test_what_deletes_no_row_afterwards_raises_no_doubt(
    db, load_text, flags, repair, setup, how, sql
):
    db.execute(setup)
    refused(load_text("id,n\n1,11\n2,2\n", *how, *flags), status=3)
    db.execute(sql)
    loaded(load_text("id,n\n13,3\n", *flags))
    loaded(repair())
    assert db.rows("SELECT id, n FROM t ORDER BY 1") == [(1, 11), (2, 2), (13, 3)]


def test_the_table_that_a_load_has_made_is_known_again(db, load_text, rejects, flags, repair):
    db.execute("DROP TABLE t")
    refused(load_text("id,n\n1,1,1\n2,2\n3,3\n", "--create", *flags), status=3)
    mend(rejects, "1,1,1", "1,1")
    before = rejects.read_text()
    loaded(repair())
    db.execute("TRUNCATE t")
    rejects.write_text(before)
    refused(repair(), IN_DOUBT)


def test_a_failed_run_leaves_an_earlier_runs_line_as_it_was(load_text, rejects, flags):
    key = "--upsert-key", "id"
    refused(load_text("id,n\n1,11\n2,2\n", *key, *flags), status=3)
    before = rejects.read_text()
    refused(load_text("id,n\n1,11\n2,12\n3,13\n", *key, *flags))
    assert rejects.read_text().startswith(before)


@pytest.mark.parametrize("mode", ["w", "a"])
def test_rejects_can_share_a_file_with_the_report(db, headrace, write, rejects, flags, mode):
    command = headrace, "load", write("id,n\n1,11\n2,2\n"), "--target", "t", "--db", db.conninfo
    with rejects.open(mode) as out:
        how = "--max-errors", "1", "--reject-file", "/dev/stdout", "--json"
        assert subprocess.run([*command, *how], stdout=out).returncode == 3
    reject, summary = lines_of(rejects)
    assert (reject["raw"], reject["state"], summary["rows_rejected"]) == ("1,11", "missing", 1)


def waiting(db):
    return db.value(f"SELECT count(*) FROM {OWN_LOCKS} AND NOT granted")


def test_two_repairs_at_once_load_each_row_once(db, start, load_text, rejects, flags):
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    db.execute(KEYLESS + ", DROP CONSTRAINT gate")
    with Gate(db, 1) as gate:
        runs = [start(rejects, "--format", "rejects", "--target", "t") for _ in range(2)]
        wait_until(lambda: len(gate.waiters()) == 2, "both repairs")
    assert sorted(run.wait(30) for run in runs) == [0, 1]
    assert (db.table(), states(rejects)) == ([(1, 11), (2, 2)], {"1,11": "applied"})


@pytest.mark.parametrize("mode", ["--sync", "--replace"])
def test_a_repair_that_waits_for_a_refresh_loads_nothing_stale(
    db, start, load_text, write, rejects, flags, mode
):
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    db.execute("""ALTER TABLE t DROP CONSTRAINT gate;
        CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
        CREATE TRIGGER wait AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION wait()""")
    upsert = "--upsert-key", "id", "--on-conflict", "replace"
    with db.connect() as other, other.transaction(force_rollback=True):
        other.execute("SELECT pg_advisory_xact_lock(1)")
        refresh = start(write("id,n\n1,1\n2,2\n"), "--target", "t", mode, *flags)
        wait_until(lambda: waiting(db) == 1, "the refresh")
        late = start(rejects, "--format", "rejects", "--target", "t", *upsert)
        wait_until(lambda: waiting(db) == 2, "the repair")
    assert refresh.wait(30) == 0
    late.wait(30)
    assert (db.table(), states(rejects)) == ([(1, 1), (2, 2)], {"1,11": "expired"})


@pytest.mark.parametrize(("delivered", "state"), [(True, "unknown"), (False, "missing")])
def test_a_refresh_whose_commit_is_cut_leaves_no_stale_reject(
    db, start, load_text, write, rejects, flags, delivered, state
):
    db.execute("ALTER TABLE t ADD note text")
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    path = write(f"id,n,note\n1,1,{'x' * 2000}\n")
    with CommitCutter(int(os.environ["PGPORT"])) as cutter:
        cutter.arm(delivered=delivered, then=lambda: delivered and process.kill())
        how = "--target", "t", "--sync", "--retry-count", 0, *flags
        process = start(path, *how, conninfo=db.with_options(**cutter.options))
        assert process.wait(30) != 0
    assert (cutter.cuts, states(rejects)) == (1, {"1,11": state})


@pytest.mark.parametrize(("first", "then"), [("v", "t"), ("t", "v"), ("v", "w"), ("v", None)])
def test_a_reload_through_a_view_is_noticed(db, load, write, flags, first, then):
    db.execute(KEYLESS + "; CREATE VIEW v AS TABLE t; CREATE VIEW w AS TABLE t")
    refused(load(write("id,n\n1,11\n2,2\n"), "--target", first, *flags), status=3)
    db.execute("" if then else "TRUNCATE t")
    how = ["--target", then, "--replace"] if then else ["--target", first]
    loaded(load(write("id,n\n1,1\n2,2\n"), *how, *flags))
    db.execute("ALTER TABLE t DROP CONSTRAINT gate")
    refused(load(flags[-1], "--format", "rejects", "--target", first), IN_DOUBT)


def test_a_repair_says_that_lines_without_a_state_would_load_again(
    load_text, rejects, flags, repair
):
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    mend(rejects, ',"state":"missing"', "")
    assert "have no state" in loaded(repair()).stderr


@pytest.mark.parametrize("how", [["--upsert-key", "id"], ["--sync"]])
def test_a_correction_outlasts_another_load_of_the_same_file(
    db, load, write, rejects, flags, repair, how
):
    path = write("id,n\n1,x\n2,2\n")
    for _ in range(2):
        refused(load(path, "--target", "t", *how, *flags), status=3)
        mend(rejects, "1,x", "1,1")
    assert len(lines_of(rejects)) == 1
    loaded(repair())
    assert db.table() == [(1, 1), (2, 2)]


def test_two_runs_of_a_label_cannot_bring_one_row_twice(db, load_text, rejects, flags, repair):
    db.execute(KEYLESS)
    refused(load_text("id,n\n1,x\n2,2\n", "--label", "l", *flags), status=3)
    [line] = lines_of(rejects)
    killed = {**line, "run": "2000" + line["run"][4:], "state": "checked", "raw": "1,1"}
    save(rejects, [killed, {**line, "raw": "1,01"}])
    refused(repair(), "would load twice")


@pytest.mark.parametrize("other", ["copy", "same"])
def test_a_reject_file_that_is_given_twice_is_refused(db, load_text, rejects, flags, repair, other):
    db.execute(KEYLESS)
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    (copy := rejects.with_name("copy")).write_text(rejects.read_text())
    refused(repair(copy if other == "copy" else rejects))
    assert (db.table(), states(rejects)) == ([(2, 2)], {"1,11": "missing"})


def test_a_repair_takes_the_rows_of_loads_with_its_options(db, load, write, rejects, flags, repair):
    db.execute(KEYLESS + ", ADD day text")
    path = write("id,n\n1,11\n2,2\n")
    for day in "mon", "tue":
        refused(load(path, "--target", "t", "--set", f"day='{day}'", *flags), status=3)
    assert "mon" not in rejects.read_text().replace(str(path), "")
    refused(repair(), "set day", "which this load lacks")
    assert "left out 1 row from a load with" in loaded(repair("--set", "day='tue'")).stderr
    loaded(repair("--set", "day='mon'"))
    assert db.rows("SELECT day FROM t WHERE id = 1 ORDER BY 1") == [("mon",), ("tue",)]


@pytest.mark.parametrize(
    "option",
    [
        ["--timezone", "Asia/Tokyo"],
        ["--date-order", "dmy"],
        ["--decimal-comma"],
        ["--time-format", "unix-ms"],
        ["--column-format", "n=raw"],
        ["--rename", "id=id"],
        ["--where", "id > 0"],
        ["--file-column", "file"],
    ],
)
def test_a_repair_cannot_forget_an_option(db, load_text, flags, repair, option):
    db.execute("ALTER TABLE t ADD file text")
    refused(load_text("id,n\n1,11\n2,2\n", *option, *flags), status=3)
    refused(repair(), option[0].removeprefix("--").replace("-", "_"))
    loaded(repair(*option))
    assert db.rows("SELECT id, n FROM t ORDER BY 1") == [(1, 11), (2, 2)]


@pytest.mark.parametrize(
    ("zone", "option"), [("Asia/Tokyo", []), ("UTC", ["--timezone", "Asia/Tokyo"])]
)
def test_a_repair_in_another_time_zone_shifts_no_time(
    db, load_text, flags, repair, monkeypatch, zone, option
):
    db.execute("ALTER TABLE t ADD at timestamptz")
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    refused(load_text("id,n,at\n1,11,2024-01-15 09:00\n2,2,2024-01-15 09:00\n", *flags), status=3)
    monkeypatch.setenv("PGTZ", "Europe/Paris")
    refused(repair(), "Asia/Tokyo", "PGTZ")
    monkeypatch.setenv("PGTZ", zone)
    loaded(repair(*option))
    assert db.rows("SELECT id FROM t WHERE at = '2024-01-15 00:00Z' ORDER BY 1") == [(1,), (2,)]


def test_all_names_of_utc_are_one_zone(db, load_text, flags, repair, monkeypatch):
    monkeypatch.setenv("PGTZ", "Etc/UTC")
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    monkeypatch.setenv("PGTZ", "GMT")
    loaded(repair())
    assert db.table() == [(1, 11), (2, 2)]


def test_a_new_condition_cannot_lose_rejects(db, load_text, rejects, flags, repair):
    refused(load_text("id,n\n1,11\n2,12\n3,3\n", *flags), status=3)
    refused(repair("--where", "id = 1"), "without this --where")
    mend(rejects, "missing", "checked")
    loaded(repair("--where", "id = 1"))
    assert db.table() == [(1, 11), (3, 3)]


@pytest.mark.parametrize(
    "how",
    [
        ["--target", "t", "--replace-partitions"],
        ["--target", "rest", "--replace"],
        ["--target", "t", "--init-sql", "DELETE FROM t WHERE id > 20"],
        ["--target", "t", "--sync", "--upsert-key", "id", "--sync-where", "id > 20"],
    ],
)
def test_a_refresh_that_finds_no_row_to_delete_still_counts(
    db, load, load_text, write, flags, repair, how
):
    db.execute(PARTITIONED + "; ALTER TABLE t ADD PRIMARY KEY (id)")
    refused(load_text("id,n\n1,1\n21,1\n", *flags), status=3)
    db.execute("CREATE TABLE rest PARTITION OF t DEFAULT")
    loaded(load(write("id,n\n21,1\n"), *how, *flags))
    refused(repair(), IN_DOUBT)


def test_a_sync_expires_the_rejects_of_a_load_that_overtook_it(
    db, start, load_text, rejects, flags
):
    sync = start("-", "--target", "t", "--sync", *flags)
    wait_until(lambda: loader_backends(db), "the sync to begin")
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    sync.communicate(b"id,n\n5,5\n")
    assert (db.table(), states(rejects)) == ([(5, 5)], {"1,11": "expired"})


def test_a_replace_under_row_security_expires_nothing(db, load_text, rejects, flags, role):
    refused(load_text("id,n\n1,11\n2,2\n", *flags), status=3)
    db.execute(f"""GRANT ALL ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
                   CREATE POLICY own ON t USING (id > 2)""")
    loaded(load_text("id,n\n3,3\n", "--replace", *flags, conninfo=db.with_options(user=role)))
    assert (db.table(), states(rejects)) == ([(2, 2), (3, 3)], {"1,11": "unknown"})


def test_an_edit_does_not_hide_that_a_file_was_appended_twice(
    db, load, write, rejects, flags, repair
):
    db.execute(KEYLESS)
    path = write("id,n\n1,x\n2,2\n")
    for number in 7, 8:
        refused(load(path, "--target", "t", *flags), status=3)
        mend(rejects, "1,x", f"1,{number}")
    refused(repair(), "may have been loaded twice")


def test_a_reject_file_without_its_format_gets_a_hint(load, load_text, rejects, flags):
    refused(load_text("id,n\n1,11\n", *flags), status=3)
    refused(load(rejects, "--target", "t"), "--format rejects")
