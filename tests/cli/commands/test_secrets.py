"""Passwords reach neither the process list nor a message, and no name acts on a terminal."""

import subprocess
from pathlib import Path

import pytest

from support import NUMBERED_TABLE, Gate, loaded, numbered, wait_until

SECRET = "hunter2"
ADDRESS = f"postgresql://app:{SECRET}@127.0.0.1:1/shop"


@pytest.mark.parametrize("program", ["load", "transfer", "kafka", "hudi"])
def test_the_process_list_shows_no_password(db, headrace, write, program):
    db.execute(f"{NUMBERED_TABLE}; CREATE TABLE s AS SELECT 1 AS id")
    conninfo = db.with_options(password=SECRET)
    command = {
        "load": [headrace, "load", write(numbered(1)), "--target", "t"],
        "transfer": [headrace, "transfer", f"--from={conninfo}", "--table", "s", "--target", "t"],
        "kafka": [headrace.with_name("headrace-kafka"), "worker", "-X", f"sasl.password={SECRET}"],
        "hudi": [headrace.with_name("headrace-hudi"), "worker"],
    }[program]
    others = """SELECT count(*) FROM pg_stat_activity
                WHERE datname = current_database() AND application_name LIKE 'headrace%'"""
    with Gate(db, 1), subprocess.Popen([*command, "--db", conninfo]) as process:
        try:
            wait_until(lambda: db.value(others), "it to connect")
            shown = Path(f"/proc/{process.pid}/cmdline").read_text()
        finally:
            process.kill()
    assert "--db" in shown
    assert SECRET not in shown


@pytest.mark.parametrize(
    "words",
    [
        f"headrace load a.csv --target t --dbb={ADDRESS}",
        f"headrace load {ADDRESS} --target t --json",
        f"headrace load - --target t --db host=127.0.0.1 password={SECRET}",
        f"headrace-kafka worker --dbb {ADDRESS}",
        f"headrace-hudi worker --dbb password={SECRET}",
        f"headrace-hudi sync s3://bucket/t?secret_key={SECRET}&endpoint_override=127.0.0.1:1 --target t",
    ],
)
def test_no_error_repeats_one(db, headrace, words):
    program, *arguments = words.split()
    result = subprocess.run(
        [headrace.with_name(program), *arguments],
        capture_output=True,
        text=True,
        input="",
        env=db.environment,
    )
    assert result.returncode != 0
    assert result.stderr
    assert SECRET not in result.stdout + result.stderr


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_names_cannot_act_on_the_terminal(load, write, flags):
    path = write("a\x1b[2J,\u009bb\n1,2\n", "\x1b[1m.csv")
    result = loaded(load(path, "--target", "t\x1b[0m", "--create", *flags))
    assert not {"\x1b", "\u009b"} & set(result.stdout + result.stderr)
