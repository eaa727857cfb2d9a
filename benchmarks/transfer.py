"""headrace transfer between two servers on this machine, beside a pipe between two psql."""

import os
import shlex
from pathlib import Path
from statistics import median

from contenders import Contenders
from database import Database, literal
from dataset import Dataset
from measure import measure
from served import Rows
from throwaway_postgres import ThrowawayPostgres


def _busy_seconds() -> float:
    """Of every process on the machine."""
    user, nice, system, _, _, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft) / os.sysconf("SC_CLK_TCK")


def _commands(run: Contenders, source: Database) -> dict[str, list[str]]:
    def pipe(options: str) -> list[str]:
        ends = (
            source.psql(f"COPY t TO STDOUT {options}"),
            run.db.psql(f"COPY t FROM STDIN {options}"),
        )
        return ["bash", "-o", "pipefail", "-c", " | ".join(map(shlex.join, ends))]

    transfer = [str(run.headrace_program), "transfer", "--from", source.conninfo, "--table=t"]
    transfer += ["--target=t", "--no-analyze", "--db", run.db.conninfo]
    return {
        "psql to psql": pipe(""),
        "psql to psql, binary": pipe("(FORMAT binary)"),
        "headrace": transfer,
        "headrace, converting": [*transfer, "--max-errors=1"],
    }


def _speed(datasets: list[Dataset], run: Contenders, runs: int) -> Rows:
    rows = [["Shape", "Way", "Seconds", "Against the pipe", "Cores busy", "Client's share of CPU"]]
    settings = {"shared_buffers": "1GB", "max_wal_size": "8GB", "autovacuum": "off"}
    with ThrowawayPostgres(settings, data_parent=Path(os.environ["HEADRACE_CACHE"])) as server:
        source = Database(server.conninfo)
        commands = _commands(run, source)
        for data in datasets:
            fill = rf"\copy t FROM {literal(data.csv())} ({data.shape.csv_options})"
            source.run(data.shape.create("t"), fill, "VACUUM FREEZE ANALYZE t", "CHECKPOINT")
            figures: dict[str, list[tuple[float, ...]]] = {name: [] for name in commands}
            for name in list(commands) * runs:
                run.db.run("DROP TABLE IF EXISTS t", data.shape.create("t"), "CHECKPOINT")
                before = _busy_seconds()
                usage = measure([commands[name]])
                busy = _busy_seconds() - before
                figures[name].append(
                    (usage.seconds, busy / usage.seconds, usage.cpu_seconds / busy)
                )
                if run.db.contents("t") != data.contents():
                    raise RuntimeError(f"{name}: the table is not the source's")
            source.run("DROP TABLE t")
            base = median(each[0] for each in figures["psql to psql"])
            for name, all_runs in figures.items():
                seconds, cores, share = map(median, zip(*all_runs, strict=True))
                cells = f"{seconds:.2f}", f"{base / seconds:.2f}x", f"{cores:.2f}", f"{share:.0%}"
                rows.append([data.shape.name, name, *cells])
    return rows


SUITES = {"transfer": ("Transfer between two servers", _speed)}
