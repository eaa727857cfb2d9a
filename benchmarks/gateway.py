"""The gateway under wrk."""

import re
import subprocess
import tempfile
from collections.abc import Callable
from statistics import median

import psycopg

import line_protocol
import operations
from contenders import Contenders
from dataset import Dataset
from measure import measure
from served import BODY_BYTES, Rows, served

READINGS = "CREATE TABLE t (time timestamptz, device int, value float8)"
READING = ("2025-01-01 00:00:00+00", "17", "21.5")
SECONDS = 5
CONNECTIONS = 64


def _time_bodies(data: Dataset, run: Contenders) -> float:
    run.db.run("DROP TABLE IF EXISTS t", data.shape.create("t"), "CHECKPOINT")
    with served(run, f"--null-as={data.shape.null}") as gateway:
        seconds = gateway.post_file(data.csv())
    if run.db.contents("t") != data.contents():
        raise RuntimeError("the gateway loaded other rows than the file has")
    return seconds


def _large_bodies(datasets: list[Dataset], run: Contenders, runs: int) -> Rows:
    rows = [["Shape", "Gateway, seconds", "`headrace load`, seconds", "Share of its speed"]]
    for data in datasets:
        posted, loaded = [], []
        for _ in range(runs):
            posted.append(_time_bodies(data, run))
            run.db.run("DROP TABLE t", data.shape.create("t"), "CHECKPOINT")
            loaded.append(measure(run.headrace(data.shape, data.csv())).seconds)
        times = median(posted), median(loaded)
        rows.append([data.shape.name, *(f"{t:.2f}" for t in times), f"{times[1] / times[0]:.0%}"])
    return rows


def _pgbench(run: Contenders) -> float:
    with tempfile.NamedTemporaryFile("w") as script:
        print(f"INSERT INTO t VALUES ({', '.join(map(repr, READING))})", file=script, flush=True)
        options = [
            "-n",
            "-Mprepared",
            f"-c{CONNECTIONS}",
            "-j2",
            f"-T{SECONDS}",
            f"-f{script.name}",
        ]
        output = subprocess.check_output(["pgbench", *options, run.db.conninfo], text=True)
    return float(re.findall(r"tps = ([\d.]+)", output)[0])


def _one_row(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    many, lone, inserts = [], [], []
    for _run in range(runs):
        run.db.run("DROP TABLE IF EXISTS t", READINGS, "CHECKPOINT")
        inserts.append(_pgbench(run))
        run.db.run("TRUNCATE t", "CHECKPOINT")
        with served(run) as gateway:
            many.append(gateway.post_row(",".join(READING), CONNECTIONS, SECONDS))
            lone.append(gateway.post_row(",".join(READING), 1, SECONDS, 20))
        if run.db.row("SELECT count(*) FROM t")[0] < many[-1]["requests"] + lone[-1]["requests"]:
            raise RuntimeError("acknowledged rows are missing")

    def latency(figures: list[dict[str, float]]) -> list[str]:
        return [f"{median(each[name] for each in figures):.1f}" for name in ("p50", "p99")]

    rate = median(each["requests"] / each["seconds"] for each in many)
    return [
        ["Client", "Rows a second", "Against pgbench", "p50, ms", "p99, ms"],
        [
            f"wrk, {CONNECTIONS} connections",
            f"{rate:,.0f}",
            f"{rate / median(inserts):.2f}x",
            *latency(many),
        ],
        [f"pgbench, {CONNECTIONS} connections", f"{median(inserts):,.0f}", "", "", ""],
        ["wrk, a lone request every 20 ms", "", "", *latency(lone)],
    ]


def _stalled(datasets: list[Dataset], run: Contenders, _: int) -> Rows:
    data = datasets[0]
    # The first stops the gateway before it reads a row, and the second with every slot full.
    stalls = {"A locked table": "LOCK t", "Inserts that hang": "SELECT pg_advisory_xact_lock(1)"}
    hang = "CHECK (pg_advisory_xact_lock_shared(1)::text = '')"
    rows = [["Stall", "Body, bytes", "Peak memory, MB"]]
    for name, sql in stalls.items():
        for size in (1, 60_000, BODY_BYTES):
            run.db.run("DROP TABLE IF EXISTS t", data.shape.create("t", hang))
            with served(run) as gateway, psycopg.connect(run.db.conninfo) as holder:
                holder.execute(sql)
                command = gateway.wrk("bodies.lua", 2000, 10, data.csv(), size, "forever")
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                rows.append(
                    [name, f"{size:,}" if size > 1 else "one row", f"{gateway.peak_megabytes:.0f}"]
                )
    return rows


SUITES: dict[str, tuple[str, Callable[[list[Dataset], Contenders, int], Rows]]] = {
    "bodies": ("The gateway, with bodies of 4 MB", _large_bodies),
    "line-protocol": ("The gateway, with InfluxDB's line protocol", line_protocol.compare),
    "requests": ("The gateway, with one row a request", _one_row),
    "stall": ("The gateway, with 2,000 connections and a stalled database", _stalled),
    "tuning": ("Auto-tuning", operations.tuning),
    "records": ("The catalog and metrics, with bodies of 4 MB", operations.records),
}
