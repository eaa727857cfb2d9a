"""Replacing and syncing a table with three indexes and a foreign key, beside the peers."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from psycopg.conninfo import conninfo_to_dict

from contenders import DLT, DUCKDB, HEADRACE, PSQL, SLING, Contenders
from database import Contents, Database, literal
from measure import Usage, measure
from served import Rows

PEERS = (
    "dlt[postgres]==1.31.0",
    "pyarrow",
    "sling-linux-amd64==1.4.11",
    "duckdb==1.5.5",
    "duckdb-extension-postgres-scanner==1.5.5",
    "duckdb-extension-avro==1.5.5",
    "duckdb-extension-excel==1.5.5",
)
COLUMNS = """id bigint, token uuid, customer int, placed timestamptz, amount numeric(12, 2),
             status text, note text"""
OTHERS = ("token", "customer", "placed", "amount", "status", "note")
INDEXES = """ALTER TABLE t ADD PRIMARY KEY (id), ADD FOREIGN KEY (customer) REFERENCES customers;
             CREATE INDEX ON t (token); CREATE INDEX ON t (customer, placed)"""
CUSTOMERS = """CREATE TABLE customers (id int PRIMARY KEY);
               INSERT INTO customers SELECT generate_series(1, 50000)"""
CLEAR = "DROP SCHEMA IF EXISTS public, public_staging CASCADE; CREATE SCHEMA public"
CSV = "FORMAT csv, HEADER"
REPLACE = "Replace"


def snapshot(rows: int, every: int) -> str:
    """One of `every` rows differs from the stored table, and a tenth of those have a new key."""
    differs = f"i % {every} = 0" if every else "false"
    is_new = f"{differs} AND i / {every or 1} % 10 = 1"
    query = f"""
        SELECT CASE WHEN {is_new} THEN i + {rows} ELSE i END::bigint AS id,
            md5(i::text)::uuid AS token, 1 + abs(hashint4(i) % 50000) AS customer,
            timestamptz '2025-01-01' + i * interval '2 s' AS placed,
            (abs(hashint4(-i) % 100000) / 100.0 + ({differs})::int)::numeric(12, 2) AS amount,
            ('{{new,paid,shipped}}'::text[])[1 + i % 3] AS status,
            left(md5((-i)::text), 10 + i % 20) AS note
        FROM generate_series(1, {rows}) i"""
    return " ".join(query.split())


@dataclass(frozen=True)
class Case:
    job: str
    contender: str
    way: str
    every: int
    """Which file it loads, as for `snapshot`."""
    command: list[str]
    most_runs: int = 99
    starts_empty: bool = False


@dataclass(frozen=True)
class Figure:
    job: str
    contender: str
    way: str
    seconds: float
    peak_rss_bytes: int


def peers_environment(cache: Path) -> Path:
    folder = cache / "peers"
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [folder / "bin/pip", "install", "--quiet", *PEERS], check=True, stdout=sys.stderr
        )
    return folder


def url_of(db: Database) -> str:
    parts = conninfo_to_dict(db.conninfo)
    return "postgresql://{user}:none@{host}:{port}/{dbname}?sslmode=disable".format(**parts)


def sling_command(peers: Path, url: str, scratch: str, closed_port: int) -> list[str]:
    """Replaces the rows of `t` with those of standard input, unless a source is added."""
    # No setting stops Sling's check for updates, so it goes to a port that refuses it.
    proxies = [f"{scheme}_PROXY=http://127.0.0.1:{closed_port}" for scheme in ("HTTP", "HTTPS")]
    quiet = ["SLING_DISABLE_TELEMETRY=true", "SLING_LOADED_AT_COLUMN=false"]
    program = str(next(peers.glob("lib/*/site-packages/sling_*/bin/sling*")))
    target = ["--tgt-conn", url, "--tgt-object", "public.t"]
    environment = ["env", *proxies, *quiet, f"SLING_HOME_DIR={scratch}"]
    return [*environment, program, "run", "--mode", "truncate", *target]


def _cases(
    run: Contenders, files: dict[int, Path], peers: Path, scratch: str, closed_port: int
) -> list[Case]:
    url = url_of(run.db)

    def ours(job: str, every: int, *flags: str) -> Case:
        command = [
            str(run.headrace_program),
            "load",
            str(files[every]),
            "--target=t",
            "--db",
            run.db.conninfo,
        ]
        return Case(job, HEADRACE, " ".join(flags), every, [*command, *flags])

    def staged(job: str, every: int, way: str, statement: str) -> Case:
        copy = rf"\copy s FROM {literal(files[every])} ({CSV})"
        return Case(
            job,
            PSQL,
            f"`\\copy` and {way}",
            every,
            run.db.psql("CREATE TEMP TABLE s (LIKE t)", copy, "ANALYZE s", statement),
        )

    stored, fresh = (", ".join(f"{table}.{name}" for name in OTHERS) for table in "ts")
    names = ", ".join(OTHERS)
    merge = f"""
        MERGE INTO t USING s ON t.id = s.id
        WHEN MATCHED AND ({stored}) IS DISTINCT FROM ({fresh}) THEN UPDATE SET ({names}) = ({fresh})
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, {fresh})
        WHEN NOT MATCHED BY SOURCE THEN DELETE"""
    copy = rf"\copy t FROM {literal(files[1])} ({CSV})"
    in_python = [str(peers / "bin/python"), str(Path(__file__).with_name("refresh_peers.py"))]
    sling = [*sling_command(peers, url, scratch, closed_port), "--src-stream", f"file://{files[1]}"]
    cases = [
        Case(
            REPLACE,
            PSQL,
            "TRUNCATE and `\\copy`",
            1,
            run.db.psql("BEGIN", "TRUNCATE t", copy, "COMMIT"),
        ),
        Case(
            REPLACE,
            DUCKDB,
            "TRUNCATE and COPY",
            1,
            [*in_python, "duckdb", str(files[1]), url, scratch],
            2,
        ),
        Case(
            REPLACE,
            DLT,
            "insert-from-staging",
            1,
            [*in_python, "dlt", str(files[1]), url, scratch],
            2,
        ),
        Case(REPLACE, SLING, "truncate", 1, sling, 2),
        ours(REPLACE, 1, "--replace"),
    ]
    for job, every in ("Sync, 1% differs", 100), ("Sync, all differs", 1):
        cases += [staged(job, every, "MERGE", merge), ours(job, every, "--sync")]
    excluded = ", ".join(f"excluded.{name}" for name in OTHERS)
    upsert = f"INSERT INTO t TABLE s ON CONFLICT (id) DO UPDATE SET ({names}) = ({excluded})"
    return [
        *cases,
        staged("Upsert, unchanged", 0, "ON CONFLICT", upsert),
        ours("Upsert, unchanged", 0, "--upsert-key", "id"),
        staged(
            "Skip, all stored", 0, "ON CONFLICT", "INSERT INTO t TABLE s ON CONFLICT DO NOTHING"
        ),
        ours("Skip, all stored", 0, "--on-conflict", "skip"),
        Case("Into an empty table", PSQL, "`\\copy`", 1, run.db.psql(copy), starts_empty=True),
        replace(ours("Into an empty table", 1), starts_empty=True),
    ]


def _prepare(db: Database, rows: int, folder: Path) -> tuple[dict[int, Path], dict[int, Contents]]:
    files = {every: folder / f"refresh-{rows}-{every}.csv" for every in (0, 100, 1)}
    contents = {every: db.contents(f"({snapshot(rows, every)})") for every in files}
    for every, file in files.items():
        if not file.exists():
            db.run(rf"\copy ({snapshot(rows, every)}) TO {literal(file)} ({CSV})")
    return files, contents


def _time(run: Contenders, case: Case, files: dict[int, Path]) -> Usage:
    fill = [] if case.starts_empty else [rf"\copy t FROM {literal(files[0])} ({CSV}, FREEZE)"]
    run.db.run(
        CLEAR,
        CUSTOMERS,
        *(
            "BEGIN",
            f"CREATE TABLE t ({COLUMNS})",
            *fill,
            INDEXES,
            "COMMIT",
            "VACUUM ANALYZE",
            "CHECKPOINT",
        ),
    )
    with files[case.every].open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass
    usage = measure([case.command])
    return replace(usage, **json.loads(usage.stdout)) if case.contender in (DUCKDB, DLT) else usage


def run_suite(
    run: Contenders, cache: Path, rows: int, runs: int, chosen: list[str], jobs: list[str]
) -> list[Figure]:
    files, contents = _prepare(run.db, rows, cache)
    # dlt has no type for UUIDs, and could not otherwise move them from its staging table.
    run.db.run("CREATE CAST (varchar AS uuid) WITH INOUT AS ASSIGNMENT")
    os.sync()
    with tempfile.TemporaryDirectory(dir=cache) as scratch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        results: list[tuple[Case, list[Usage]]] = [
            (case, [])
            for case in _cases(
                run, files, peers_environment(cache), scratch, closed.getsockname()[1]
            )
            if case.contender in chosen and case.job.lower().startswith(tuple(jobs))
        ]
        for number in range(runs):
            for case, usages in results[:: -1 if number % 2 else 1]:
                if number >= case.most_runs:
                    continue
                usages.append(_time(run, case, files))
                seconds = usages[-1].seconds
                print(
                    f"  run {number + 1}, {case.job}, {case.contender}: {seconds:.2f} s",
                    file=sys.stderr,
                )
                if (
                    run.db.contents(f"(SELECT id, {', '.join(OTHERS)} FROM t)")
                    != contents[case.every]
                ):
                    raise RuntimeError(f"{case.job}, {case.contender}: the table is not the file's")
    run.db.run(CLEAR, "DROP CAST (varchar AS uuid)")
    return [
        Figure(
            case.job,
            case.contender,
            case.way,
            median(each.seconds for each in usages),
            max(each.peak_rss_bytes for each in usages),
        )
        for case, usages in results
        if usages
    ]


def as_rows(figures: list[Figure]) -> Rows:
    psql = {each.job: each.seconds for each in figures if each.contender == PSQL}
    rows = [["Job", "Loader", "Way", "Seconds", "Speed against psql", "Peak memory, MB"]]
    for each in figures:
        ratio = f"{psql[each.job] / each.seconds:.1f}x" if each.job in psql else ""
        rows.append(
            [
                each.job,
                each.contender,
                each.way,
                f"{each.seconds:#.3g}",
                ratio,
                f"{each.peak_rss_bytes / 1e6:.0f}",
            ]
        )
    return rows
