"""What `headrace load` prints, and how it exits."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest

from support import (
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    loaded,
    loader_backends,
    numbered,
    refused,
    report,
    wait_until,
)


@pytest.fixture(autouse=True)
def table(db):
    db.execute(NUMBERED_TABLE)


def test_a_clean_load_prints_one_line_and_exits_0(db, load_text):
    result = loaded(load_text(numbered()))
    summary = r"Loaded 20,000 rows into t in [\d.]+ s \([\d,]+ rows/s, [\d.]+ MB/s\)\.\n"
    assert re.fullmatch(summary, result.stdout)
    assert result.stderr == ""
    assert_numbered(db)


def test_json_accounts_for_every_row_and_byte(load_text):
    text = numbered()
    wanted = {"status": "loaded", "rows_loaded": MANY, "rows_rejected": 0, "rows_skipped": 0}
    wanted |= {"rows_uncommitted": 0, "rows_unknown": 0, "bytes_read": len(text), "slots": 3}
    found = report(load_text(text, "--json", "--parallel", 3))
    assert {key: found[key] for key in wanted} == wanted


def test_rejected_rows_are_shown_and_exit_3(db, load_text):
    result = refused(load_text("id,body\n1,a\nx,b\n", "--max-errors", 1), "line 3", status=3)
    assert "Loaded 1 row " in result.stdout
    assert "Rejected 1 row" in result.stdout
    assert db.table() == [(1, "a")]


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_bad_last_row_is_located_and_changes_nothing(db, load_text, parallel):
    result = load_text(numbered(replace={MANY: "nil,x"}), "--parallel", parallel, "--json")
    refused(result, "input.csv", f"line {MANY + 1}", '"id"', "nil", "--null-as")
    found = report(result, 1)
    assert (found["status"], found["rows_loaded"], found["sqlstate"]) == ("failed", 0, "22P02")
    assert [found["reject"][key] for key in ("line", "column", "raw")] == [MANY + 1, "id", "nil,x"]
    assert db.table() == []


def test_control_characters_in_a_bad_value_do_not_reach_the_terminal(load_text):
    result = refused(load_text("id,body\n\x1b[2J\x07,a\n"), "line 2")
    assert "\x1b" not in result.stderr
    assert "\x07" not in result.stderr


def test_a_huge_bad_value_is_shortened(load_text):
    assert len(refused(load_text(f"id,body\n{'x' * 100_000},a\n"), "line 2").stderr) < 2000


@pytest.mark.parametrize(
    "flags",
    [
        "--no-such-flag",
        "--parallel 0",
        "--parallel 257",
        "--parallel many",
        "--max-connections 0",
        "--retry-count -1",
        "--timeout soon",
        "--trace-level 10",
        "--port-range 5000",
        "--port-range 5000-5000",
        "--port-range 6000-5000",
        "--port-range 1-70000",
        "--rename id",
        "--format xml",
        "--delimiter ab",
        '--delimiter "',
        "--header --no-header",
        "--encoding klingon",
        "--date-order ydm",
        "--time-format unix",
        "--max-errors -1",
        "--commit-every 0",
        "--on-conflict merge",
        "--upsert-key id --deduplicate-key id",
        "--max-row-bytes 0",
        "--max-row-bytes 2000000000",
    ],
)
def test_wrong_usage_names_the_flag_and_exits_2(db, load_text, flags):
    refused(load_text(numbered(1), *flags.split()), flags.split()[0], status=2)
    assert db.table() == []


def test_the_file_and_the_target_are_required(load, write):
    refused(load("--target", "t"), "FILE", status=2)
    refused(load(write("")), "--target", status=2)


@pytest.mark.parametrize("args", [["--help"], ["load", "--help"], ["--version"]])
def test_help_and_version_exit_0(headrace, args):
    assert b"headrace" in subprocess.check_output([headrace, *args])


@pytest.mark.parametrize("name", ["missing.csv", "missing.parquet", "."])
def test_an_unreadable_input_is_named_in_text_and_in_json(load, tmp_path, name):
    result = refused(load(tmp_path / name, "--target", "t", "--json"), tmp_path / name)
    found = report(result, 1)
    assert (found["status"], found["rows_loaded"], found["rows_rejected"]) == ("failed", 0, 0)


def test_a_missing_table_suggests_create(load, write):
    result = refused(load(write(numbered(1)), "--target", "nowhere"), "nowhere", "--create")
    assert result.stderr.count("headrace:") == 1


@pytest.mark.parametrize("keyword", ["user", "dbname"])
def test_a_refused_login_is_one_line(db, load_text, keyword):
    result = load_text(numbered(1), conninfo=db.with_options(**{keyword: "stranger"}))
    assert len(refused(result, "stranger", "does not exist").stderr.splitlines()) == 1


def test_a_missing_privilege_is_said_once(db, load_text, role):
    result = load_text(numbered(), conninfo=db.with_options(user=role))
    assert refused(result, "permission denied").stderr.count("headrace:") == 1
    assert db.table() == []


def test_a_closed_standard_output_does_not_fail_the_load(headrace, db, write):
    reader, writer = os.pipe()
    os.close(reader)
    command = [headrace, "load", write(numbered(5)), "--target", "t", "--db", db.conninfo]
    assert subprocess.run(command, stdout=writer, timeout=60).returncode == 0
    os.close(writer)
    assert_numbered(db, 5)


def test_a_terminal_gets_a_progress_bar_that_is_erased_at_the_end(headrace, db, write):
    screen, terminal = pty.openpty()
    shown = bytearray()

    def shows(pattern):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return re.search(pattern, shown)

    command = [headrace, "load", write(numbered()), "--target", "t", "--db", db.conninfo]
    with Gate(db, MANY):
        process = subprocess.Popen(command, stdout=terminal, stderr=terminal)
        wait_until(lambda: shows(rb"\d+% [\d,]+ rows, .* rows/s, .* MB/s, \d+:\d\d left"), "a bar")
    wait_until(lambda: shows(rb"\r\x1b\[KLoaded 20,000 rows"), "the summary")
    assert process.wait(60) == 0
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_rolls_back_and_leaves_no_backend(db, start, write, number):
    with Gate(db, MANY - 1) as gate:
        process = start(write(numbered()), "--target", "t", "--json")
        gate.wait_for_load()
        process.send_signal(number)
        found = report(process.result(), 1)
        wait_until(lambda: not loader_backends(db), "the backends to end")
    assert (found["status"], found["rows_loaded"]) == ("cancelled", 0)
    assert db.table() == []


@pytest.mark.parametrize("rows", [0, 3, MANY])
def test_an_interrupt_ends_a_load_from_an_idle_pipe(db, start, rows):
    process = start("-", "--target", "t", "--init-sql", "CREATE TABLE started ()")
    process.feed(numbered(rows, header=rows > 0))
    wait_until(lambda: db.exists("started"), "the load to start")
    process.send_signal(signal.SIGINT)
    refused(process.result(), "cancel")
    assert db.table() == []


def test_an_interrupt_ends_the_wait_for_a_named_pipes_writer(db, start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = start(tmp_path / "pipe", "--target", "t", "--init-sql", "CREATE TABLE started ()")
    wait_until(lambda: db.exists("started"), "the load to start")
    process.send_signal(signal.SIGINT)
    refused(process.result(), "cancel")
