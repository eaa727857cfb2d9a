"""A labelled load puts each row in once, however often it is run."""

import gzip
import json

import pytest

from support import (
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    body,
    loaded,
    numbered,
    refused,
    report,
    wait_until,
)

LABELLED = ["--target", "t", "--label", "nightly", "--json"]
STEPS = ["--init-sql", "INSERT INTO steps VALUES ('init')"]
STEPS += ["--finalize-sql", "INSERT INTO steps VALUES ('finalize')"]


@pytest.fixture(autouse=True)
def table(db):
    db.execute(f"{NUMBERED_TABLE}; CREATE TABLE steps (name text)")


def count(db):
    return db.value("SELECT count(*) FROM t")


@pytest.fixture
def crash(db, start):
    """Kills a labelled load that has committed some of its rows."""

    def run(*args, parallel=2):
        with Gate(db, 15_000) as gate:
            process = start(*args, *LABELLED, "--commit-every", 1000, "--parallel", parallel)
            gate.wait_for_load()
            wait_until(lambda: count(db), "a commit")
            process.kill()
            process.wait()

    return run


def test_a_second_run_loads_nothing_and_says_so(db, load, write):
    path = write(numbered())
    assert report(load(path, *LABELLED, *STEPS))["rows_loaded"] == MANY
    again = load(path, *LABELLED, *STEPS)
    assert (report(again)["rows_loaded"], report(again)["already_loaded"]) == (0, True)
    assert "already loaded" in again.stderr
    assert_numbered(db)
    assert db.table("steps") == [("finalize",), ("init",)]


@pytest.mark.parametrize("finalize", ["SELECT 1", "ALTER TABLE u RENAME TO done"])
@pytest.mark.parametrize("text", ["1;x\n2;y\n", "1;2,5\n2;3,5\n"])
def test_a_second_run_does_not_ask_what_only_the_table_could_tell(db, load, write, text, finalize):
    db.execute("CREATE TABLE u (id int, note text)")
    command = [write(text), "--target", "u", "--label", "l", "--json", "--finalize-sql", finalize]
    assert report(load(*command))["rows_loaded"] == 2
    again = load(*command)
    assert report(again)["already_loaded"]
    assert "warning" not in again.stderr


def test_a_copy_of_the_file_is_the_same_input(db, load, write):
    loaded(load(write(numbered(), "a.csv"), *LABELLED))
    assert report(load(write(numbered(), "b.csv"), *LABELLED))["already_loaded"]
    assert_numbered(db)


def test_another_spelling_of_the_table_is_the_same_target(db, load, write):
    for name in ("t", "public.t", "T"):
        loaded(load(write(numbered(5)), "--target", name, "--label", "l"))
    assert_numbered(db, 5)


def test_a_plain_load_keeps_no_state(db, load_text):
    loaded(load_text(numbered(5)))
    assert db.value("SELECT to_regnamespace('headrace')") is None


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("change", ["one byte", "longer", "shorter"])
def test_changed_input_is_refused(db, load, write, crash, finished, change):
    path = write(numbered())
    if finished:
        loaded(load(path, *LABELLED))
    else:
        crash(path, parallel=1)
    before = count(db)
    texts = {"longer": numbered(MANY + 1), "shorter": numbered(100)}
    write(texts.get(change) or numbered(replace={3333: f"3333,{body(3333)[:-1]}x"}))
    refused(load(path, *LABELLED), "label")
    assert count(db) == before


def test_a_file_that_was_mended_before_anything_loaded_keeps_its_label(db, load, write):
    refused(load(write(numbered(replace={MANY: "x,y"})), *LABELLED), "line")
    loaded(load(write(numbered()), *LABELLED))
    assert_numbered(db)


@pytest.mark.parametrize(("first", "second"), [(1, 4), (4, 1), (3, 2)])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_resume_loads_what_is_missing_at_any_parallelism(
    db, load, write, crash, first, second, pack
):
    path = write(pack(numbered().encode()))
    crash(path, *STEPS, parallel=first)
    found = report(load(path, *LABELLED, *STEPS, "--parallel", second))
    assert found["resumed"]
    assert 0 < found["rows_loaded"] < MANY
    assert_numbered(db)
    assert db.table("steps") == [("finalize",), ("init",)]


def test_a_resume_spans_several_files(db, load, write, crash):
    files = [write(numbered(5000, first=1 + 5000 * i), f"{i}.csv") for i in range(4)]
    crash(*files)
    refused(load(*reversed(files), *LABELLED), "label")
    loaded(load(*files, *LABELLED))
    assert_numbered(db)


@pytest.mark.parametrize("flags", ["--no-header --max-errors 1", "--max-row-bytes 1000"])
def test_a_resume_with_other_flags_is_exact_or_refused(db, load, write, crash, flags):
    path = write(numbered())
    crash(path)
    if load(path, *LABELLED, *flags.split()).returncode == 1:
        loaded(load(path, *LABELLED))
    assert_numbered(db)


def test_standard_input_resumes_however_it_arrives(db, load, start):
    text = numbered()
    process = start("-", *LABELLED, "--commit-every", 1000)
    for at in range(0, len(text) // 2, 7001):
        process.feed(text[at : at + 7001])
    wait_until(lambda: count(db), "a commit")
    process.kill()
    assert report(load("-", *LABELLED, stdin=text))["resumed"]
    assert report(load("-", *LABELLED, stdin=text))["rows_loaded"] == 0
    assert_numbered(db)


@pytest.mark.parametrize("rows", [5, MANY])
def test_changed_standard_input_is_refused(db, load, rows):
    loaded(load("-", *LABELLED, stdin=numbered(rows)))
    refused(load("-", *LABELLED, stdin=numbered(rows, replace={3: f"3,{body(4)}"})), "label")
    refused(load("-", *LABELLED, stdin=numbered(rows // 2)), "label")
    assert_numbered(db, rows)


def test_commit_every_without_a_label_says_what_a_failure_left(db, load_text):
    text = numbered(replace={MANY: "x,y"})
    result = refused(load_text(text, "--commit-every", 1000, "--parallel", 1, "--json"), "twice")
    committed = report(result, 1)["rows_loaded"]
    assert 0 < committed < MANY
    assert_numbered(db, committed)


def test_failed_finalize_sql_is_all_that_the_next_run_does(db, load, write):
    path = write(numbered(5))
    refused(load(path, *LABELLED, "--finalize-sql", "SELECT 1/0"))
    assert report(load(path, *LABELLED, *STEPS[2:]))["rows_loaded"] == 0
    assert db.table("steps") == [("finalize",)]
    assert_numbered(db, 5)


def test_create_resumes_into_the_table_that_it_made(db, load, write):
    args = [write(numbered()), "--target", "made", "--create", "--label", "l"]
    loaded(load(*args))
    loaded(load(*args))
    assert_numbered(db, table="made")


@pytest.mark.parametrize("flags", [[], ["--commit-every", 1000]])
def test_runs_that_start_together_load_each_row_once(db, load, start, write, flags):
    args = [write(numbered()), *LABELLED, *STEPS, *flags]
    for process in [start(*args) for _ in range(3)]:
        if (result := process.result()).returncode != 0:
            refused(result, "another run")
    loaded(load(*args))
    assert_numbered(db)
    assert db.table("steps") == [("finalize",), ("init",)]


def test_a_run_that_finds_the_label_in_use_says_so(db, load, start, write):
    path = write(numbered())
    with Gate(db, 15_000) as gate:
        first = start(path, *LABELLED)
        gate.wait_for_load()
        refused(load(path, *LABELLED, "--retry-count", 0), "another run")
    loaded(first.result())
    assert_numbered(db)


def test_after_a_resume_the_reject_file_names_each_bad_row_once(db, load, write, crash, tmp_path):
    bad = range(500, MANY, 1000)
    path, rejects = write(numbered(replace=dict.fromkeys(bad, "x,y"))), tmp_path / "rejects"
    flags = ["--max-errors", len(bad), "--reject-file", rejects]
    crash(path, *flags)
    for _ in range(2):
        assert load(path, *LABELLED, *flags).returncode in (0, 3)
        lines = [json.loads(line)["line"] for line in rejects.read_text().splitlines()]
        assert sorted(lines) == [i + 1 for i in bad]
    assert_numbered(db, without=bad)


def test_a_resumed_upsert_keeps_input_order(db, load, write, crash):
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    stale = "".join(f"{i},{'stale' * 20}\n" for i in range(1, 10_000))
    path = write("id,body\n" + stale + numbered(header=False))
    crash(path, "--upsert-key", "id", parallel=4)
    loaded(load(path, *LABELLED, "--upsert-key", "id", "--parallel", 3))
    assert_numbered(db)


def test_a_role_that_cannot_keep_labels_is_told_why(db, load, write, role):
    db.execute(f"GRANT INSERT ON t TO {role}")
    result = load(write(numbered(5)), *LABELLED, conninfo=db.with_options(user=role))
    refused(result, "--label", "schema headrace")
    assert db.table() == []


def test_a_recreated_table_is_never_taken_for_loaded(db, load, write):
    path = write(numbered(5))
    loaded(load(path, *LABELLED))
    db.execute(f"DROP TABLE t; {NUMBERED_TABLE}")
    loaded(load(path, *LABELLED))
    assert_numbered(db, 5)
    db.execute(f"DROP TABLE t; {NUMBERED_TABLE}; INSERT INTO t VALUES (0, 'other')")
    refused(load(path, *LABELLED), "label")
    assert db.table() == [(0, "other")]
