"""The client's share of the work alone: CSV to binary on one core, into a sink that discards it."""

import json
from statistics import median

from contenders import Contenders
from dataset import Dataset
from measure import measure
from served import Rows


def _speed(datasets: list[Dataset], run: Contenders, runs: int) -> Rows:
    rows = [["Shape", "MB a second", "Range", "ns a row"]]
    program = str(run.headrace_program.with_name("headrace-convert"))
    for data in datasets:
        run.db.run("DROP TABLE IF EXISTS t", data.shape.create("t"))
        command = [program, str(data.csv()), "t", data.shape.null, run.db.conninfo]
        reports = [json.loads(measure([command]).stdout) for _ in range(runs)]
        if any(report["rows"] != data.rows for report in reports):
            raise RuntimeError(f"{data.shape.name}: not every row was converted")
        speeds = [report["bytes"] / report["seconds"] / 1e6 for report in reports]
        per_row = median(report["seconds"] for report in reports) / data.rows * 1e9
        spread = f"{min(speeds):,.0f}-{max(speeds):,.0f}"
        rows.append([data.shape.name, f"{median(speeds):,.0f}", spread, f"{per_row:.0f}"])
    return rows


SUITES = {"convert": ("CSV to binary on one core", _speed)}
