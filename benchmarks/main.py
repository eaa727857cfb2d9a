"""Measures headrace beside its peers on a throwaway server, and prints Markdown tables."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import chart
import converting
import gateway
import hudi_sync
import inputs
import kafka
import kafka_topics
import migrating
import refresh
import report
import segments
import spark
import transfer
from contenders import (
    CEILING,
    DUCKDB,
    DUCKDB_PEER,
    HEADRACE,
    NAMES,
    PARALLEL_COPY,
    PGLOADER,
    PSQL,
    Contenders,
)
from database import Database
from dataset import Dataset
from measure import installed
from served import Rows
from shapes import EMBEDDINGS, SHAPES
from suites import SUITES, Suite
from throwaway_postgres import ThrowawayPostgres
from trials import Result, run_interleaved

ROOT = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))
WORKERS = min(max(CORES, 2), 8)  # headrace's default
PYTHON_SUITES = {"arrow", "pandas", "operator", "extensions"}
PROGRAM_SUITES: dict[str, tuple[str, Callable[[list[Dataset], Contenders, int], Rows]]] = {
    name: suite
    for module in (
        converting,
        gateway,
        kafka,
        kafka_topics,
        hudi_sync,
        transfer,
        migrating,
        spark,
        segments,
    )
    for name, suite in module.SUITES.items()
}
PYTHON_PEERS = (
    "adbc-driver-postgresql",
    "pgpq",
    "hudi",
    "adbc-driver-manager",
    "importlib-resources",
    "pgvector",
    "geopandas",
    "shapely",
    "pyproj",
    "certifi",
)
SETTINGS = {
    "fsync": "on",
    "shared_buffers": "1GB",
    # Keep checkpoints and vacuums out of the timed runs, and WAL files ready for reuse.
    "max_wal_size": "8GB",
    "min_wal_size": "4GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
    "client_min_messages": "warning",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add(
        "--suites",
        nargs="+",
        choices=[*SUITES, *PROGRAM_SUITES, "refresh", "inputs", "all"],
        default=["csv"],
        help="default: csv",
    )
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="default: all")
    add("--contenders", nargs="+", choices=NAMES, default=list(NAMES), help="default: all")
    add(
        "--jobs",
        nargs="+",
        default=[""],
        metavar="WORD",
        help="of refresh and inputs, those that start so",
    )
    add("--runs", type=int, default=5, help="default: 5; 0 only makes the data")
    add("--scale", type=float, default=1, help="multiplies the generated shapes' rows")
    add("--json", type=Path, metavar="FILE", help="also write every run's figures there")
    add("--chart", type=Path, metavar="FILE", help="also draw csv and refresh there, as SVG")
    add("--headrace", type=Path, metavar="PROGRAM", help="measure this one, and build nothing")
    options = parser.parse_args()
    has_both = "all" in options.suites or {"csv", "refresh"} <= {*options.suites}
    if options.chart and not (has_both and {CEILING, PSQL} <= {*options.contenders}):
        parser.error("--chart needs the suites csv and refresh, with the ceiling and psql")
    if "all" in options.suites:
        needs_cluster = set() if "HEADRACE_TEST_MPP" in os.environ else set(segments.SUITES)
        options.suites = [
            name
            for name in (*SUITES, *PROGRAM_SUITES, "refresh", "inputs")
            if name not in needs_cluster
        ]
        for name in sorted(needs_cluster):
            print(f"Skipped {name}: HEADRACE_TEST_MPP names no cluster.")
    return options


def build_headrace(suites: list[str]) -> None:
    targets = ["headrace_cli"]
    if (PYTHON_SUITES | spark.SUITES.keys()).intersection(suites):
        targets.append("headrace_core_module")
    if converting.SUITES.keys() & suites:
        targets.append("headrace_convert")
    if gateway.SUITES.keys() & suites:
        targets.append("headrace_gateway_program")
    if (kafka.SUITES | kafka_topics.SUITES).keys() & suites:
        targets.append("headrace_kafka_program")
    if hudi_sync.SUITES.keys() & suites:
        targets += ["headrace_hudi_program", "headrace_parquet_module"]
    subprocess.run([ROOT / "scripts/build", "release", *targets], check=True, stdout=sys.stderr)


def install_python_peers(folder: Path) -> None:
    """Outside the environment, and without a second pyarrow."""
    if not all((folder / name.replace("-", "_")).exists() for name in PYTHON_PEERS):
        install = ["pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", str(folder)]
        subprocess.run([*install, *PYTHON_PEERS], check=True, stdout=sys.stderr)
    os.environ["PYTHONPATH"] += f"{os.pathsep}{folder}"


def missing_peers(wanted: list[str], parallel_copy: str) -> list[str]:
    def has_extension() -> bool:
        return subprocess.run([sys.executable, DUCKDB_PEER], capture_output=True).returncode == 0

    peers: dict[str, tuple[Callable[[], object], str]] = {
        PARALLEL_COPY: (
            lambda: shutil.which(parallel_copy),
            "put it on PATH, or set TIMESCALEDB_PARALLEL_COPY",
        ),
        PGLOADER: (lambda: shutil.which(PGLOADER), "put it on PATH"),
        DUCKDB: (has_extension, "run INSTALL postgres in the environment's DuckDB"),
    }
    missing = [name for name, (find, _) in peers.items() if name in wanted and not find()]
    for name in missing:
        print(f"Skipped {name}: {peers[name][1]}.")
    return missing


def describe(db: Database, runs: int) -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{cpu[1] if cpu else platform.machine()}, {CORES} cores for client and server together. "
        f"PostgreSQL {db.row('SHOW server_version')[0]} over loopback TCP, logged tables, "
        f"{', '.join(f'{name}={value}' for name, value in SETTINGS.items())}. "
        f"{WORKERS} connections for the parallel loaders. Medians of {runs} interleaved runs."
    )


def run_suite(
    suite: Suite, contenders: Contenders, cache: Path, options: argparse.Namespace
) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {}
    baseline = ""
    for shape in suite.shapes or [SHAPES[name] for name in options.shapes]:
        if shape.name in SHAPES and shape.name not in options.shapes:
            continue
        print(f"{suite.title}: {shape.name}", file=sys.stderr)
        data = Dataset(shape, options.scale, contenders.db, cache)
        with (
            tempfile.TemporaryDirectory(dir=cache) as scratch,
            contenders.db.seen_from_afar(suite.round_trip) as db,
        ):
            trials = suite.trials(data, replace(contenders, db=db), Path(scratch))
            data.drop_tables()
            chosen = [trial for trial in trials if trial.contender in options.contenders]
            if chosen and options.runs > 0:
                # New files must not still be on their way to the disk.
                os.sync()
                baseline = trials[-1].name
                runs = min(options.runs, suite.most_runs or options.runs) * suite.repeats
                results[shape.name] = run_interleaved(contenders.db, chosen, runs)
    if results:
        print(report.table(suite, baseline, results), flush=True)
    return results


def run_program_suite(
    name: str, contenders: Contenders, cache: Path, options: argparse.Namespace
) -> Rows:
    title, measure = PROGRAM_SUITES[name]
    print(title, file=sys.stderr)
    shapes = [EMBEDDINGS] if name == spark.VECTORS else [SHAPES[s] for s in options.shapes]
    datasets = [Dataset(shape, options.scale, contenders.db, cache) for shape in shapes]
    for data in datasets:
        data.contents()
        data.drop_tables()
    if options.runs == 0:
        return []
    os.sync()
    rows = measure(datasets, contenders, options.runs)
    contenders.db.run("DROP TABLE IF EXISTS t")
    print(report.markdown(title, rows, 1), flush=True)
    return rows


def main() -> None:
    options = parse_arguments()
    cache = Path(os.environ["HEADRACE_CACHE"], "bench")
    # Under root, the server's account has to pass through this folder.
    os.umask(0o022)
    cache.mkdir(parents=True, exist_ok=True)

    if HEADRACE in options.contenders and options.runs > 0 and not options.headrace:
        build_headrace(options.suites)
    if (PYTHON_SUITES | {"hudi"}).intersection(options.suites):
        install_python_peers(cache / "python-peers")
    headrace = (options.headrace or ROOT / "build/release/bin/headrace").absolute()
    parallel_copy = os.environ.get("TIMESCALEDB_PARALLEL_COPY", PARALLEL_COPY)
    # The suites refresh and inputs install their own.
    wanted = options.contenders
    skipped = missing_peers(options.contenders, parallel_copy)
    options.contenders = [name for name in options.contenders if name not in skipped]

    # The data folder is not in /tmp, which may be in memory.
    has_extensions = bool({"extensions", spark.VECTORS}.intersection(options.suites))
    bin_dir = installed("--postgres-extensions") if has_extensions else None
    with ThrowawayPostgres(SETTINGS, bin_dir=bin_dir, data_parent=cache) as server:
        for name in os.environ.keys() - server.environment.keys():
            del os.environ[name]
        os.environ.update(server.environment)
        db = Database(server.conninfo)
        if has_extensions:
            db.run("CREATE EXTENSION vector", "CREATE EXTENSION postgis")
        setting = describe(db, options.runs)
        print(setting, flush=True)
        contenders = Contenders(db, WORKERS, headrace, parallel_copy)
        results: dict[str, object] = {}
        by_suite: dict[str, dict[str, list[Result]]] = {}
        figures: list[refresh.Figure] = []
        for name in options.suites:
            rows = round(1_000_000 * options.scale)
            if name == "inputs":
                table = inputs.run_suite(
                    contenders, cache, rows, options.runs, wanted, options.jobs
                )
                print(report.markdown("Inputs", table, 2), flush=True)
                results[name] = table
                continue
            if name == "refresh":
                figures = refresh.run_suite(
                    contenders, cache, rows, options.runs, wanted, options.jobs
                )
                print(
                    report.markdown(f"Refreshing {rows:,} rows", refresh.as_rows(figures), 3),
                    flush=True,
                )
                results[name] = figures
                continue
            if name not in SUITES:
                results[name] = run_program_suite(name, contenders, cache, options)
                continue
            results[name] = by_suite[name] = run_suite(SUITES[name], contenders, cache, options)

    if options.chart and options.runs > 0:
        options.chart.write_text(chart.draw(by_suite["csv"], figures))
    if options.json:
        document = {"setting": setting, "skipped": skipped, "suites": results}
        options.json.write_text(json.dumps(document, default=asdict, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
