"""headrace-hudi on generated copy-on-write tables, whose base files are gzip, as Hudi's are."""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from contenders import HEADRACE, Contenders
from dataset import Dataset
from hudi_writer import META_FIELDS, TEXT, Commit, Table
from measure import Usage, measure
from served import Rows
from trials import Trial, run_interleaved

GROUPS, GROUP_ROWS = 100, 50_000
FIELDS = {
    "id": "long",
    "ts": "long",
    "started": {"type": "long", "logicalType": "timestamp-micros"},
    "rider": TEXT,
    "driver": TEXT,
    "fare": "double",
    "distance": "double",
    "seats": "int",
    "city": TEXT,
}
TABLE = """CREATE TABLE t (id bigint PRIMARY KEY, ts bigint, started timestamptz, rider text,
    driver text, fare float8, distance float8, seats int, city text)"""


def _labels(prefix: str, numbers: Any) -> Any:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _write_group(commit: Commit, group: int, count: int, changed: int = 0) -> Path:
    """Its first `changed` rows get a new ordering value."""
    random, city = np.random.default_rng(group), f"city{group % 10}"
    ids = np.arange(group * count, (group + 1) * count)
    meta = [
        pa.repeat(commit.instant, count),
        _labels(f"{commit.instant}_{group}_", ids),
        _labels("", ids),
        pa.repeat(city, count),
        pa.repeat(f"g{group}", count),
    ]
    columns = {
        **dict(zip(META_FIELDS, meta, strict=True)),
        "id": ids,
        "ts": np.where(np.arange(count) < changed, int(commit.instant), 1),
        "started": pa.array(1_700_000_000_000_000 + ids * 1_000_003, pa.timestamp("us", "UTC")),
        "rider": _labels("rider-", random.integers(0, 1_000_000, count)),
        "driver": _labels("driver-", random.integers(0, 5000, count)),
        "fare": random.integers(300, 9000, count) / 100,
        "distance": random.random(count) * 40,
        "seats": random.integers(1, 7, count, np.int32),
        "city": pa.repeat(city, count),
    }
    return commit.base(f"{city}/g{group}", pa.table(columns))


def _generate(folder: Path, groups: int, count: int) -> tuple[Table, list[str]]:
    properties = {
        "table.type": "COPY_ON_WRITE",
        "table.partition.fields": "city",
        "table.keygenerator.class": "org.apache.hudi.keygen.SimpleKeyGenerator",
    }
    table = Table(folder / f"{groups}x{count}", FIELDS, 6, properties)
    with table.commit() as commit:
        files = [str(_write_group(commit, group, count)) for group in range(groups)]
    return table, files


def _sync(run: Contenders, table: Table, *flags: str) -> list[list[str]]:
    program = str(run.headrace_program.with_name("headrace-hudi"))
    return [[program, "sync", str(table.path), "--target=t", "--db", run.db.conninfo, *flags]]


def _increments(run: Contenders, table: Table, runs: int, changed: int) -> list[Usage]:
    """Each commit rewrites one group of the hundred."""
    usages = []
    for group in range(runs):
        with table.commit() as commit:
            _write_group(
                commit, group + (runs if changed == GROUP_ROWS else 0), GROUP_ROWS, changed
            )
        usages.append(measure(_sync(run, table, "--json")))
        if (loaded := json.loads(usages[-1].stdout)["rows_loaded"]) != changed:
            raise RuntimeError(f"the sync wrote {loaded} rows, and should have written {changed}")
    return usages


def _speed(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        table, files = _generate(Path(folder), GROUPS, GROUP_ROWS)
        # `headrace load` refuses files that lie in a Hudi table.
        (plain := Path(folder, "plain")).mkdir()
        for file in files:
            (plain / Path(file).name).hardlink_to(file)
        load = [
            str(run.headrace_program),
            "load",
            str(plain),
            "--target=t",
            "--no-analyze",
            "--db",
            run.db.conninfo,
        ]
        run.db.run(TABLE)
        measure([load])
        sync = Trial("", HEADRACE, [], [TABLE], run.db.contents("t"))
        run.db.run("DROP TABLE t")
        script = str(Path(__file__).with_name("hudi_peer.py"))
        peer = [sys.executable, script, str(table.path), run.db.conninfo, *FIELDS]
        trials = [
            replace(sync, name="Full sync", commands=_sync(run, table, "--json")),
            replace(
                sync,
                name="With `--keep-index`",
                commands=_sync(run, table, "--json", "--keep-index"),
            ),
            replace(sync, name="`headrace load` of the same files", commands=[[*load, "--json"]]),
            replace(sync, name="PyPI's `hudi` with ADBC", commands=[peer], times_itself=True),
        ]
        results = run_interleaved(run.db, trials, runs)
        figures = [(result.name, result.median, max(result.peak_rss_bytes)) for result in results]
        run.db.run(TABLE)
        measure(_sync(run, table))
        run.db.run("VACUUM ANALYZE t", "CHECKPOINT")
        for changed in (GROUP_ROWS // 10, GROUP_ROWS):
            usages = _increments(run, table, runs, changed)
            name = f"A commit that changes {changed:,} rows of one group"
            seconds = median(usage.seconds for usage in usages)
            figures.append((name, seconds, max(usage.peak_rss_bytes for usage in usages)))
    return [
        ["Run", "Seconds", "Time against the full sync", "Peak RSS, MB"],
        *(
            [name, f"{seconds:.2f}", f"{seconds / figures[0][1]:.1%}", f"{memory / 1e6:.0f}"]
            for name, seconds, memory in figures
        ),
    ]


def _memory(_: list[Dataset], run: Contenders, _runs: int) -> Rows:
    rows = [["File groups", "Rows in each", "Full sync, MB", "Reconcile, MB"]]
    for groups, count in (10, GROUP_ROWS), (GROUPS, GROUP_ROWS), (2, 10 * GROUP_ROWS):
        with tempfile.TemporaryDirectory() as folder:
            table = _generate(Path(folder), groups, count)[0]
            run.db.run("DROP TABLE IF EXISTS t", TABLE)
            usages = [measure(_sync(run, table))]
            run.db.run("DELETE FROM headrace.hudi_syncs")
            usages.append(measure(_sync(run, table)))
        rows.append([str(groups), f"{count:,}", *(f"{u.peak_rss_bytes / 1e6:.0f}" for u in usages)])
    return rows


SUITES: dict[str, tuple[str, Callable[[list[Dataset], Contenders, int], Rows]]] = {
    "hudi": ("Hudi: 5,000,000 rows in 100 file groups", _speed),
    "hudi-memory": ("Hudi: peak memory", _memory),
}
