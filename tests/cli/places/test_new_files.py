import os
import random
import shutil
import signal
import time
import zipfile

import pytest

from support import (
    KEYED_TABLE,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    loaded,
    loader_backends,
    numbered,
    refused,
    report,
    terminate,
    wait_until,
)

FLAGS = "--target", "t", "--new-files", "--json"
# Over 32 MiB, from which a file takes several connections.
LARGE = 330_000


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def drop(inbox):
    """Puts a file there whole, with a date long past."""

    def put(name, text, age=1000):
        path = inbox / ".coming"
        path.write_text(text)
        os.utime(path, (time.time() - age,) * 2)
        return path.rename(inbox / name)

    return put


@pytest.fixture
def table(db):
    db.execute(NUMBERED_TABLE)


def counts(result, status=0):
    done = report(result, status)
    return done["files_loaded"], done["files_known"], done["rows_loaded"]


def ledger(db):
    return db.rows(
        "SELECT regexp_replace(file, '.*/', ''), rows, rejects FROM headrace.files ORDER BY 1"
    )


def test_each_file_loads_once_whatever_its_date_and_path(table, drop, inbox, load, db, monkeypatch):
    assert counts(load(inbox, *FLAGS)) == (0, 0, 0)
    drop("b.csv", numbered(3))
    assert counts(load(inbox, *FLAGS)) == (1, 0, 3)
    drop("a.csv", numbered(2, first=4), age=10**9)
    monkeypatch.chdir(inbox)
    assert counts(load("*.csv", *FLAGS)) == (1, 1, 2)
    assert counts(load("../inbox/a.csv", "b.csv", *FLAGS)) == (0, 2, 0)
    assert_numbered(db, 5)
    assert ledger(db) == [("a.csv", 2, 0), ("b.csv", 3, 0)]


def test_deciding_that_nothing_is_new_reads_no_file(table, drop, inbox, load, db):
    path = drop("a.csv", "id,body\n1,a\n")
    loaded(load(inbox, *FLAGS))
    before = path.stat()
    path.write_text("id,body\n2,b\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(load(inbox, *FLAGS)) == (0, 1, 0)


@pytest.mark.parametrize("text", ["id,body\n7,b\n", "id,body\n1,a\n2,b\n", ""])
def test_a_changed_file_is_reported_each_time_until_it_is_let_in(
    table, drop, inbox, load, db, text
):
    drop("a.csv", "id,body\n1,a\n")
    loaded(load(inbox, *FLAGS))
    drop("a.csv", text)
    drop("b.csv", "id,body\n9,z\n")
    for _ in range(2):
        result = refused(load(inbox, *FLAGS), "a.csv", "has changed")
        assert [each["has_changed"] for each in report(result, 1)["file_problems"]] == [True]
        assert db.table() == [(1, "a"), (9, "z")]
    db.execute("DELETE FROM headrace.files WHERE file LIKE '%/a.csv'")
    assert report(load(inbox, *FLAGS))["rows_loaded"] == max(text.count("\n") - 1, 0)


def test_a_copy_with_the_same_content_has_not_changed(table, drop, inbox, load):
    drop("a.csv", numbered(3))
    loaded(load(inbox, *FLAGS))
    drop("a.csv", numbered(3), age=10)
    assert counts(load(inbox, *FLAGS)) == (0, 1, 0)


BAD_FILES = {
    "value": "id,body\n100,a\nx,b\n",
    "key": "id,body\n100,a\n1,again\n",
    "names": "other,names\n100,a\n",
    "binary": "PK\x03\x04 cut short",
    "nothing": None,
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_holds_up_no_other_and_is_tried_again(drop, inbox, load, db, fault):
    db.execute(KEYED_TABLE)
    for i in range(1, 21):
        drop(f"{i:02}.csv", numbered(1, first=i))
    if BAD_FILES[fault] is None:
        (inbox / "07b.csv").symlink_to("nowhere")
    else:
        drop("07b.csv", BAD_FILES[fault])
    result = refused(load(inbox, *FLAGS, "--parallel", 3), "07b.csv is not loaded")
    assert counts(result, 1) == (20, 0, 20)
    assert_numbered(db, 20)
    drop("07b.csv", numbered(1, first=21))
    assert counts(load(inbox, *FLAGS)) == (1, 20, 1)


def test_bad_rows_count_for_each_file_by_itself(table, drop, inbox, load, db, tmp_path):
    drop("a.csv", "id,body\n1,a\nx,a\n")
    drop("b.csv", "id,body\n2,b\nx,b\ny,b\n")
    with zipfile.ZipFile(inbox / "c.zip", "w") as archive:
        archive.writestr("in/c.csv", "id,body\n3,c\n4,c,too many\n5,c\n")
    rejects = tmp_path / "rejects"
    result = load(inbox, *FLAGS, "--max-errors", 1, "--reject-file", rejects, "--quiet-period", 0)
    assert report(result, 1)["rows_rejected"] == 2
    assert ledger(db) == [("a.csv", 1, 1), ("c.zip", 2, 1)]
    assert rejects.read_text().count("a.csv") == 1


def test_a_fault_of_the_table_is_not_blamed_on_the_files(drop, inbox, load):
    drop("a.csv", numbered(1))
    result = refused(load(inbox, *FLAGS), "does not exist")
    assert report(result, 1)["file_problems"] == []


def test_a_table_that_is_made_anew_gets_the_files_again(drop, inbox, load, db):
    drop("a.csv", "id,body\n1,a\n")
    drop("b.csv", "id,body\n2.5,b\n")
    for again in "", "DROP TABLE t", f"DROP TABLE t; {NUMBERED_TABLE.replace('int', 'numeric')}":
        db.execute(again)
        assert counts(load(inbox, *FLAGS, "--create")) == (2, 0, 2)
        assert db.texts() == [("1", "a"), ("2.5", "b")]
    db.execute("CREATE TABLE u AS TABLE t; DROP TABLE t; ALTER TABLE u RENAME TO t")
    assert counts(load(inbox, *FLAGS)) == (0, 2, 0)


def test_upserts_follow_the_order_of_the_paths(drop, inbox, load, db):
    db.execute(KEYED_TABLE)
    for day in range(40):
        drop(f"{day:02}.csv", f"id,body\n1,{day}\n")
    loaded(load(inbox, *FLAGS, "--upsert-key", "id", "--parallel", 4))
    assert db.table() == [(1, "39")]


def test_a_dry_run_names_the_files_and_changes_nothing(table, drop, inbox, load, db):
    drop("a.csv", numbered(1))
    assert "would load" in loaded(load(inbox, *FLAGS, "--dry-run")).stderr
    assert not db.exists("headrace.files")


@pytest.mark.parametrize(
    "flags", [["--replace"], ["--sync"], ["--label", "x"], ["--commit-every", 5]]
)
def test_options_that_would_lose_or_split_files_are_refused(table, inbox, load, flags):
    refused(load(inbox, *FLAGS, *flags), "--new-files", status=2)


def test_a_file_is_left_alone_while_it_is_written(table, drop, inbox, start, load, db):
    drop("a.csv", numbered(1))
    with (inbox / "b.csv").open("w") as slow:
        print(numbered(1, first=2), end="", file=slow, flush=True)
        assert report(load(inbox, *FLAGS, "--quiet-period", 0))["files_waiting"] == 1
        running = start(inbox, *FLAGS, "--follow", "--quiet-period", 0.01, "--poll-interval", 0.01)
        drop("c.csv", numbered(1, first=4))
        wait_until(lambda: len(db.table()) > 1, "the later file")
        print(numbered(1, first=3, header=False), end="", file=slow)
    wait_until(lambda: len(db.table()) == 4, "the slow file")
    running.send_signal(signal.SIGTERM)
    assert report(running.result())["files_loaded"] in (1, 2)
    assert_numbered(db, 4)


def test_a_fresh_file_is_waited_for(table, inbox, load):
    (inbox / "a.csv").write_text(numbered(1))
    assert counts(load(inbox, *FLAGS)) == (1, 0, 1)


def test_following_outlasts_lost_connections_and_bad_files(table, drop, inbox, start, db):
    with Gate(db, 2) as gate:
        drop("a.csv", numbered(3))
        running = start(inbox, *FLAGS, "--follow", "--poll-interval", 0.01)
        gate.wait_for_load()
        terminate(db, loader_backends(db))
    drop("b.csv", "id,body\nx,y\n")
    drop("c.csv", numbered(1, first=4))
    wait_until(lambda: len(db.table()) == 4, "both files")
    running.send_signal(signal.SIGINT)
    refused(running.result(), "b.csv was not loaded")
    assert_numbered(db, 4)


def test_two_runs_at_once_load_each_file_once(table, drop, inbox, start, db):
    for i in range(50):
        drop(f"{i}.csv", numbered(400, first=1 + 400 * i))
    runs = [start(inbox, *FLAGS) for _ in range(3)]
    assert sum(report(run.result())["files_loaded"] for run in runs) == 50
    assert_numbered(db)


def test_a_large_file_takes_several_connections_and_loads_once(table, drop, inbox, load, start, db):
    drop("a.csv", numbered(LARGE, replace={5: "x,bad"}))
    flags = *FLAGS, "--max-errors", 1
    with Gate(db, LARGE - 1) as gate:
        running = start(inbox, *flags)
        gate.wait_for_load()
        running.kill()
    assert report(load(inbox, *flags), 3)["slots"] > 1
    assert ledger(db) == [("a.csv", LARGE - 1, 1)]
    assert counts(load(inbox, *flags)) == (0, 1, 0)
    assert db.rows("TABLE headrace.labels") == []
    assert_numbered(db, LARGE, without=[5])


def test_a_large_file_is_not_doubled_by_a_failure_just_after_its_commit(
    table, drop, inbox, load, db
):
    loaded(load(inbox, *FLAGS))
    db.execute("ALTER TABLE headrace.files ADD CONSTRAINT stop CHECK (NOT complete)")
    drop("a.csv", numbered(LARGE))
    refused(load(inbox, *FLAGS), "stop")
    db.execute("ALTER TABLE headrace.files DROP CONSTRAINT stop")
    assert counts(load(inbox, *FLAGS)) == (1, 0, 0)
    assert db.rows("SELECT rows, complete FROM headrace.files") == [(LARGE, True)]
    assert_numbered(db, LARGE)


def test_ten_thousand_files_in_waves_under_kills_are_each_in_once(
    table, drop, inbox, start, load, db
):
    chance = random.Random(19)
    numbers = list(range(10_000))
    chance.shuffle(numbers)
    rewritten, kills = set(), 0
    for wave in range(5):
        for i in numbers[2000 * wave : 2000 * (wave + 1)]:
            drop(f"{i:05}.csv", numbered(2, first=1 + 2 * i), age=chance.choice([10, 10**8]))
        for turn in range(5):
            running = start(inbox, *FLAGS, "--follow", "--parallel", 3)
            wait_until(lambda: loader_backends(db), "the load")
            # On a slow machine, every kill could come before the first commit.
            if turn == 4:
                wait_until(lambda: db.exists("headrace.files") and ledger(db), "a commit")
            time.sleep(chance.uniform(0, 0.3))
            running.kill()
            kills += running.wait() == -signal.SIGKILL
        names = [name for name, _, _ in ledger(db)]
        for name in chance.sample(names, min(len(names), 10)):
            drop(name, numbered(3, first=10**6))
            rewritten.add(name)
    result = report(load(inbox, *FLAGS), 1)
    assert {each["file"].rpartition("/")[2] for each in result["file_problems"]} == rewritten
    assert (kills, len(ledger(db))) == (25, 10_000)
    assert_numbered(db)
    shutil.rmtree(inbox)


def test_init_sql_runs_once_although_a_file_fails(drop, inbox, load, db):
    for name, text in {"a": numbered(1), "b": "id\nx\n", "c": numbered(1, first=2)}.items():
        drop(name, text)
    assert counts(load(inbox, *FLAGS, "--init-sql", NUMBERED_TABLE), 1) == (2, 0, 2)
    assert counts(load(inbox, *FLAGS, "--init-sql", "TRUNCATE t"), 1) == (0, 2, 0)
    assert_numbered(db, 2)


def test_the_ledger_follows_a_renamed_table_and_names_files_as_their_rows_do(
    drop, inbox, load, db, monkeypatch
):
    db.execute("CREATE TABLE u (id int, body text)")
    drop("a.csv", "id\n1\n")
    monkeypatch.chdir(inbox)
    loaded(load(".", "--target", "u", "--new-files", "--file-column", "body"))
    db.execute("ALTER TABLE u RENAME TO t")
    assert counts(load(".", *FLAGS)) == (0, 1, 0)
    assert db.rows("SELECT id FROM t JOIN headrace.files ON file = body") == [(1,)]
