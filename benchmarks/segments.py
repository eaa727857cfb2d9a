"""Segment pull into the cluster that HEADRACE_TEST_MPP names, which must be on this machine."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

from psycopg.conninfo import make_conninfo

from contenders import Contenders
from database import Database, literal
from dataset import Dataset
from discarding_segments import DiscardingSegments
from measure import measure
from served import Rows

GPFDIST_PORT = 21500


def _cluster() -> Database:
    if "HEADRACE_TEST_MPP" not in os.environ:
        raise RuntimeError("set HEADRACE_TEST_MPP to the conninfo of an MPP cluster")
    given = os.environ["HEADRACE_TEST_MPP"]
    return Database(make_conninfo(given, options="-c client_min_messages=warning"))


def _coordinator_seconds(cluster: Database) -> float:
    """The CPU time of its sessions that have ended."""
    time.sleep(0.5)
    pid = cluster.row("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)")[0]
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _gpfdist(folder: Path) -> Iterator[None]:
    program = shutil.which(os.environ.get("GPFDIST", "gpfdist"))
    if not program:
        raise RuntimeError("put gpfdist on PATH, or set GPFDIST")
    command = [
        program,
        "-d",
        str(folder),
        "-p",
        str(GPFDIST_PORT),
        "-b",
        "127.0.0.1",
        "-m",
        "1000000",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=sys.stderr) as server:
        try:
            yield
        finally:
            server.kill()


def _commands(run: Contenders, data: Dataset) -> dict[str, list[list[str]]]:
    shape, file = data.shape, data.csv()
    external = (
        f"CREATE EXTERNAL TEMP TABLE x (LIKE t) "
        f"LOCATION ('gpfdist://127.0.0.1:{GPFDIST_PORT}/{file.name}') "
        f"FORMAT 'CSV' (HEADER NULL '{shape.null}')"
    )
    no_analyze = "SET gp_autostats_mode = none"
    return {
        "gpfdist": [run.db.psql(no_analyze, external, "INSERT INTO t TABLE x")],
        "headrace, segment pull": run.headrace(shape, file),
        "headrace, binary COPY": run.headrace(shape, file, "--route=coordinator"),
        "psql, COPY": [
            run.db.psql(no_analyze, rf"\copy t FROM {literal(file)} ({shape.csv_options})")
        ],
    }


def _pull(datasets: list[Dataset], local: Contenders, runs: int) -> Rows:
    rows = [["Shape", "Way", "Seconds", "Range", "Speed against gpfdist", "Coordinator CPU, s"]]
    run = replace(local, db=_cluster())
    for data in datasets:
        commands, checksums = _commands(run, data), set()
        figures: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
        with _gpfdist(data.csv().parent):
            for name in list(commands) * runs:
                create = f"{data.shape.create('t')} DISTRIBUTED BY ({data.shape.integer})"
                run.db.run("DROP TABLE IF EXISTS t", create, "CHECKPOINT")
                before = _coordinator_seconds(run.db)
                seconds = measure(commands[name]).seconds
                figures[name].append((seconds, _coordinator_seconds(run.db) - before))
                # Greenplum reads a few floats' text as their neighbours. headrace avoids that.
                if len(figures[name]) == 1:
                    checksum = run.db.row("SELECT sum(hashtext(t::text)) FROM t")
                    checksums.add((name.startswith("headrace"), checksum))
                if run.db.row("SELECT count(*) FROM t") != (data.rows,):
                    raise RuntimeError(f"{name}: rows are missing")
        if len(checksums) != 2:
            raise RuntimeError("the loads have left different tables")
        base = median(each[0] for each in figures["gpfdist"])
        for name, all_runs in figures.items():
            times, cpu = zip(*all_runs, strict=True)
            cells = f"{median(times):.2f}", f"{min(times):.2f}-{max(times):.2f}"
            ratio = f"{base / median(times):.0%}"
            rows.append([data.shape.name, name, *cells, ratio, f"{median(cpu):.2f}"])
    run.db.run("DROP TABLE t")
    return rows


def _serving(datasets: list[Dataset], local: Contenders, runs: int) -> Rows:
    rows = [["Shape", "Input", "MB served", "MB/s", "Million rows/s"]]
    cluster = _cluster()
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    for data in datasets:
        cluster.run("DROP TABLE IF EXISTS t", data.shape.create("t"))
        for file in data.csv(), data.parquet():
            times = []
            for _ in range(runs):
                segments = DiscardingSegments(cluster, data.rows)
                run = replace(local, db=Database(segments.conninfo))
                [command] = run.headrace(data.shape, file, "--parallel=1")
                times.append(measure([[*one_core, *command]]).seconds)
            served, seconds = segments.bytes_taken / 1e6, median(times)
            cells = f"{served:,.0f}", f"{served / seconds:,.0f}", f"{data.rows / seconds / 1e6:.1f}"
            rows.append([data.shape.name, file.suffix[1:], *cells])
    cluster.run("DROP TABLE t")
    return rows


SUITES = {
    "segments": ("Into an MPP cluster of two segments", _pull),
    "serving": ("One core, to segments that discard the rows", _serving),
}
