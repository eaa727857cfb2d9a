"""Many small files, S3, shaping, and each format beside DuckDB and Sling, into a bare table."""

import json
import os
import shlex
import socket
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

import input_files
from contenders import DUCKDB, HEADRACE, SLING, Contenders
from database import Database, literal
from measure import Usage, measure
from refresh import COLUMNS, CSV, peers_environment, sling_command, snapshot, url_of
from served import Rows
from throwaway_s3 import Store, throwaway_s3

# For a peer that cannot read the format itself.
UNPACKERS = {"zip": "unzip -p", "tar.gz": "tar -xzOf", "csv.xz": "xz -dc", "csv.bz2": "bzip2 -dc"}
FORMATS = ("json", "avro", "arrow", "xlsx", *UNPACKERS)
PEER_PATIENCE = 15
CLEAR = "DROP SCHEMA IF EXISTS headrace CASCADE; DROP TABLE IF EXISTS t"


@dataclass
class Case:
    job: str
    """Its first case is what the others are compared with."""
    way: str
    source: Path
    command: list[str]
    rows: int
    contender: str = HEADRACE
    runs_twice: bool = False
    """Only the second run is timed."""
    usages: list[Usage] = field(default_factory=list)
    failure: str = ""


def _csv(db: Database, rows: int, cache: Path) -> Path:
    file = cache / f"refresh-{rows}-0.csv"
    if not file.exists():
        db.run(rf"\copy ({snapshot(rows, 0)}) TO {literal(file)} ({CSV})")
    return file


def _ours(run: Contenders, source: Path | str, *flags: str) -> list[str]:
    target = ["--target=t", "--db", run.db.conninfo, "--no-analyze", "--timezone=UTC"]
    return [str(run.headrace_program), "load", str(source), *target, *flags]


def _file_cases(run: Contenders, cache: Path, rows: int) -> list[Case]:
    csv, many = _csv(run.db, rows, cache), rows // 1000
    folder = input_files.divided(csv, rows, many)
    tiny = input_files.divided(_csv(run.db, rows // 10, cache), rows // 10, 10 * many)

    def case(job: str, way: str, source: Path, *flags: str) -> Case:
        return Case(job, way, source, _ours(run, source, *flags), rows)

    nothing_new = case("Files", f"Nothing new among {10 * many:,}", tiny, "--new-files")
    return [
        case("Files", "One file", csv),
        case("Files", "The same with `--new-files`", csv, "--new-files"),
        case("Files", f"{many:,} files", folder),
        case("Files", f"{many:,} files, `--new-files`", folder, "--new-files"),
        replace(nothing_new, rows=rows // 10, runs_twice=True),
        case("Shaping", "None", csv),
        case("Shaping", "`--file-column`", csv, "--file-column", "extra"),
        case("Shaping", "`--set` with a constant", csv, "--set", "extra=now()"),
        case("Shaping", "`--set` over two fields", csv, "--set", "extra=amount * customer"),
        case("Shaping", "`--where` on one field", csv, "--where", "amount >= 0"),
    ]


def _store_cases(run: Contenders, cache: Path, rows: int, store: Store) -> list[Case]:
    csv = _csv(run.db, rows, cache)
    variables = [f"{name}={value}" for name, value in store.environment().items()]
    cases = []
    for name, file in ("CSV", csv), ("Parquet", input_files.converted(csv, "parquet")):
        store.put(f"bucket/{file.name}", file.read_bytes())
        remote = ["env", *variables, *_ours(run, f"s3://bucket/{file.name}")]
        cases += [
            Case(f"S3, {name}", "Local", file, _ours(run, file), rows),
            Case(f"S3, {name}", "From S3", file, remote, rows),
        ]
    return cases


def _format_cases(
    run: Contenders, cache: Path, rows: int, scratch: str, closed_port: int
) -> list[Case]:
    csv, peers, url = _csv(run.db, rows, cache), peers_environment(cache), url_of(run.db)
    sling = sling_command(peers, url, scratch, closed_port)
    duckdb = [
        str(peers / "bin/python"),
        str(Path(__file__).with_name("refresh_peers.py")),
        "duckdb",
    ]
    cases = []
    for kind in FORMATS:
        file = input_files.converted(csv, kind)
        count = min(rows, input_files.MOST_SHEET_ROWS) if kind == "xlsx" else rows
        commands = {
            DUCKDB: [*duckdb, str(file), url, scratch],
            SLING: [*sling, "--src-stream", f"file://{file}"],
        }
        cases.append(Case(kind, HEADRACE, file, _ours(run, file), count))
        for peer, command in commands.items():
            if kind not in UNPACKERS or (peer, kind) == (SLING, "zip"):
                cases.append(Case(kind, peer, file, command, count, peer))
                continue
            piped = shlex.join(sling if peer == SLING else [*duckdb, "/dev/stdin", url, scratch])
            shell = ["sh", "-c", f"{UNPACKERS[kind]} {shlex.quote(str(file))} | {piped}"]
            cases.append(
                Case(
                    kind, f"{peer}, after `{UNPACKERS[kind].split()[0]}`", file, shell, count, peer
                )
            )
    return cases


def _warm(source: Path) -> None:
    """A virtual machine may have dropped the input from its page cache since the last run."""
    for file in source.iterdir() if source.is_dir() else [source]:
        with file.open("rb") as stream:
            while stream.read(1 << 20):
                pass


def _time(db: Database, case: Case) -> Usage:
    extra = ", extra text" if case.job == "Shaping" else ""
    db.run(CLEAR, f"CREATE TABLE t ({COLUMNS}{extra})", "CHECKPOINT")
    if case.runs_twice:
        measure([case.command])
    _warm(case.source)
    patience = [] if case.contender == HEADRACE else ["timeout", "-s", "KILL", str(PEER_PATIENCE)]
    usage = measure([[*patience, *case.command]])
    print(f"  {case.job}, {case.way}: {usage.seconds:.2f} s", file=sys.stderr)
    return replace(usage, **json.loads(usage.stdout)) if case.contender == DUCKDB else usage


def run_suite(
    run: Contenders, cache: Path, rows: int, runs: int, chosen: list[str], jobs: list[str]
) -> Rows:
    with (
        tempfile.TemporaryDirectory(dir=cache) as scratch,
        socket.socket() as closed,
        throwaway_s3("bucket") as store,
    ):
        closed.bind(("127.0.0.1", 0))
        cases = [
            *_file_cases(run, cache, rows),
            *_store_cases(run, cache, rows, store),
            *_format_cases(run, cache, rows // 5, scratch, closed.getsockname()[1]),
        ]
        cases = [
            each
            for each in cases
            if each.contender in chosen and each.job.lower().startswith(tuple(jobs))
        ]
        wanted = {
            count: run.db.contents(f"({snapshot(count, 0)})")
            for count in {each.rows for each in cases}
        }
        os.sync()
        for number in range(runs):
            for case in cases[:: -1 if number % 2 else 1]:
                if case.failure or (case.contender != HEADRACE and number >= 2):
                    continue
                began = time.monotonic()
                try:
                    case.usages.append(_time(run.db, case))
                    if (
                        run.db.contents(f"(SELECT {', '.join(input_files.AVRO_TYPES)} FROM t)")
                        != wanted[case.rows]
                    ):
                        case.failure = "other rows"
                except RuntimeError as failure:
                    print(failure, file=sys.stderr)
                    is_late = time.monotonic() - began > PEER_PATIENCE
                    case.failure = f"over {PEER_PATIENCE}" if is_late else "fails"
                if case.failure and case.contender == HEADRACE:
                    raise RuntimeError(f"{case.job}, {case.way}: {case.failure}")
    run.db.run(CLEAR)
    table = [["Job", "Way", "Seconds", "Time against the first", "Peak memory, MB"]]
    first: dict[str, float] = {}
    for case in cases:
        if not case.usages:
            table.append([case.job, case.way, case.failure, "", ""])
            continue
        seconds = median(each.seconds for each in case.usages)
        ratio = seconds / first.setdefault(case.job, seconds)
        memory = max(each.peak_rss_bytes for each in case.usages) / 1e6
        table.append(
            [
                case.job,
                case.way,
                f"{seconds:#.3g} {case.failure}".strip(),
                f"{ratio:.2f}x",
                f"{memory:.0f}",
            ]
        )
    return table
