"""Runs loads in turn, and checks what each one left in the table."""

import json
import re
import statistics
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from contenders import HEADRACE, Commands
from database import Contents, Database
from measure import Usage, measure

EXIT_WITH_REJECTS = 3
TABLE_BYTES = """
    SELECT coalesce(sum(pg_table_size(relid))::bigint, pg_table_size('t'))
    FROM pg_partition_tree('t')
"""


@dataclass(frozen=True)
class Trial:
    name: str
    contender: str
    commands: Commands
    setup: list[str]  # psql commands that make table `t`
    expected: Contents
    rejects: int = 0
    reject_file: Path | None = None
    times_itself: bool = False
    most_runs: int | None = None
    rows_given: int = 0  # if an upsert leaves fewer in the table

    @property
    def rows_loaded(self) -> int:
        return self.rows_given or self.expected.rows


@dataclass
class Result:
    """Every list has one value a run."""

    name: str
    rows: int
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_rss_bytes: list[int] = field(default_factory=list)
    table_bytes: list[int] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def run_interleaved(db: Database, trials: list[Trial], runs: int) -> list[Result]:
    results = [Result(trial.name, trial.rows_loaded + trial.rejects) for trial in trials]
    pairs = list(zip(trials, results, strict=True))
    for run in range(runs):
        for trial, result in pairs:
            if run >= (trial.most_runs or runs):
                continue
            db.run(*trial.setup, "CHECKPOINT")
            _read_inputs(trial)
            usage = measure(trial.commands, EXIT_WITH_REJECTS if trial.rejects else 0)
            if trial.times_itself:
                usage = replace(usage, **json.loads(usage.stdout))
            print(f"  run {run + 1}, {trial.name}: {usage.seconds:.2f} s", file=sys.stderr)
            _verify(db, trial, usage)
            result.seconds.append(usage.seconds)
            result.cpu_seconds.append(usage.cpu_seconds)
            result.peak_rss_bytes.append(usage.peak_rss_bytes)
            result.table_bytes.append(db.row(TABLE_BYTES)[0])
            db.run("DROP TABLE t", "DROP SCHEMA IF EXISTS headrace CASCADE")
        # So that no contender always goes first.
        pairs = pairs[1:] + pairs[:1]
    return results


def _read_inputs(trial: Trial) -> None:
    """A virtual machine may have dropped them from its cache since their last use."""
    words = " ".join(word for command in trial.commands for word in command)
    for name in re.findall(r"/[^\s'<]+\.(?:csv|gz|jsonl|parquet|bin)(?![\w.])", words):
        if Path(name) == trial.reject_file:
            continue
        with Path(name).open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def _verify(db: Database, trial: Trial, usage: Usage) -> None:
    def expect(what: str, found: object, wanted: object) -> None:
        if found != wanted:
            raise RuntimeError(f"{trial.name}: {what} is {found}, but should be {wanted}")

    expect("the table", db.contents("t"), trial.expected)
    if trial.contender == HEADRACE and not trial.times_itself:
        summary = json.loads(usage.stdout)
        expect("rows_loaded", summary["rows_loaded"], trial.rows_loaded)
        expect("rows_rejected", summary["rows_rejected"], trial.rejects)
    if trial.reject_file:
        lines = trial.reject_file.read_bytes().count(b"\n")
        expect("the number of lines in the reject file", lines, trial.rejects)
        trial.reject_file.unlink()
