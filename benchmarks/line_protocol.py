"""InfluxDB's line protocol into the gateway, beside the same rows as CSV, and beside Telegraf."""

import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from contenders import Contenders
from dataset import Dataset
from served import Rows, Served, served
from throwaway_postgres import free_port

POINTS = 1_000_000
TABLE = """CREATE TABLE t (time timestamptz, host text, region text, usage_user float8,
    usage_system float8, usage_idle float8, processes int8, healthy bool)"""
TELEGRAF = """
[agent]
omit_hostname = true
flush_interval = "100ms"
metric_batch_size = 20000
metric_buffer_limit = {points}
[[inputs.influxdb_listener]]
service_address = "127.0.0.1:{port}"
parser_type = "upstream"
read_timeout = "120s"
write_timeout = "120s"
[[outputs.postgresql]]
connection = "{conninfo} pool_max_conns=2"
timestamp_column_type = "timestamp with time zone"
"""


def _write_points(csv: Path, lines: Path) -> None:
    chance = random.Random(3)
    with csv.open("w") as as_csv, lines.open("w") as as_lines:
        print("A header, which is not sent", file=as_csv)
        print("# A header, which is not sent", file=as_lines)
        for number in range(POINTS):
            second, host = 1735689600 + number // 1000 * 10, f"host-{number % 1000}"
            region, processes = f"region-{number % 8}", chance.randrange(500)
            user, system, idle = (round(chance.uniform(0, 100), 4) for _ in range(3))
            when = datetime.fromtimestamp(second, UTC)
            print(f"{when},{host},{region},{user},{system},{idle},{processes},true", file=as_csv)
            usage = f"usage_user={user},usage_system={system},usage_idle={idle}"
            fields = f"{usage},processes={processes}i,healthy=true"
            print(f"t,host={host},region={region} {fields} {second}000000000", file=as_lines)


def _through_telegraf(program: str, run: Contenders, lines: Path) -> float:
    """It answers before it has stored the rows, so the table is watched."""
    port, config = free_port(), lines.with_name("telegraf.conf")
    config.write_text(TELEGRAF.format(points=POINTS, port=port, conninfo=run.db.conninfo))
    with subprocess.Popen([program, "--quiet", "--config", config]) as telegraf:
        time.sleep(2)
        seconds = Served(telegraf.pid, port).post_file(lines)
        sent = time.perf_counter()
        while run.db.row("SELECT count(*) FROM t")[0] < POINTS and time.perf_counter() < sent + 120:
            time.sleep(0.1)
        seconds += time.perf_counter() - sent
        telegraf.terminate()
    return seconds


def compare(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    telegraf = shutil.which(os.environ.get("TELEGRAF", "telegraf"))
    if not telegraf:
        print("Skipped Telegraf: put it on PATH, or set TELEGRAF.")
    with tempfile.TemporaryDirectory() as folder:
        csv, lines = Path(folder, "rows.csv"), Path(folder, "points.lp")
        _write_points(csv, lines)

        def through_gateway(file: Path, *flags: str) -> float:
            with served(run, *flags) as gateway:
                return gateway.post_file(file)

        ways: dict[str, Callable[[], float]] = {
            "Line protocol": lambda: through_gateway(lines),
            "With `--new-fields add`": lambda: through_gateway(lines, "--new-fields=add"),
            "CSV": lambda: through_gateway(csv),
        }
        if telegraf:
            ways["Telegraf"] = lambda: _through_telegraf(telegraf, run, lines)
        times: dict[str, list[float]] = {name: [] for name in ways}
        contents = []
        for _run in range(runs):
            for name, send in ways.items():
                run.db.run("DROP TABLE IF EXISTS t", TABLE, "CHECKPOINT")
                times[name].append(send())
                contents.append(run.db.contents("t"))
                if contents[-1] != contents[0] or contents[0].rows != POINTS:
                    raise RuntimeError(f"{name} gave other rows")
    seconds = {name: median(each) for name, each in times.items()}
    return [
        ["Way", "Seconds", "Points a second", "Share of CSV's speed"],
        *(
            [name, f"{each:.2f}", f"{POINTS / each:,.0f}", f"{seconds['CSV'] / each:.0%}"]
            for name, each in seconds.items()
        ),
    ]
