"""A whole database to another server, and its changes, beside PostgreSQL's own tools."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from contenders import Contenders
from database import Database
from dataset import Dataset
from measure import measure
from served import Rows
from throwaway_postgres import ThrowawayPostgres

SETTINGS = {
    "fsync": "on",
    "shared_buffers": "512MB",
    "max_wal_size": "8GB",
    "min_wal_size": "4GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
    "client_min_messages": "warning",
}
# Each kind has its columns, and an index besides its key.
KINDS = {
    "readings": (
        "timestamptz '2025-01-01' + i * interval '1 s' AS at, i % 500 AS device, random() AS value",
        "at",
    ),
    "lines": (
        "i % 1000 + 1 AS owner, (random() * 1000)::numeric(12, 2) AS price,"
        " date '2020-01-01' + i % 2000 AS day, md5(i::text) AS note",
        "owner",
    ),
    "documents": (
        "md5(i::text)::uuid AS name,"
        " jsonb_build_object('n', i, 'tags', ARRAY[md5(i::text), 'x']) AS body",
        "name",
    ),
    "people": (
        "'user' || i || '@example.org' AS mail, repeat(md5(i::text), 3) AS about,"
        " i % 2 = 0 AS active, ARRAY[i % 7, i % 11] AS teams",
        "mail",
    ),
}
ROWS_OF_EACH_KIND = (1_000_000, 300_000, 100_000, 10_000, 1000)
TRANSACTIONS = 100_000
BULK = """DO $$ BEGIN FOR n IN 0..199 LOOP
    UPDATE pgbench_accounts SET abalance = abalance + 1
    WHERE aid BETWEEN n * 2000 + 1 AND n * 2000 + 2000;
    INSERT INTO pgbench_history SELECT 1, 1, i, n, now() FROM generate_series(1, 2000) i;
    COMMIT; END LOOP; END $$"""


@contextmanager
def _servers() -> Iterator[tuple[Database, Database]]:
    cache = Path(os.environ["HEADRACE_CACHE"], "bench")
    with (
        ThrowawayPostgres(SETTINGS | {"wal_level": "logical"}, data_parent=cache) as source,
        ThrowawayPostgres(SETTINGS, data_parent=cache) as target,
    ):
        yield Database(source.conninfo), Database(target.conninfo)


def _new_database(server: Database, name: str) -> Database:
    server.run(f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}", "CHECKPOINT")
    return Database(f"{server.conninfo} dbname={name}")


def _fill(source: Database) -> list[str]:
    names = []
    for kind, (columns, indexed) in KINDS.items():
        for rows in ROWS_OF_EACH_KIND:
            names.append(name := f"{kind}_{rows}")
            source.run(
                f"CREATE TABLE {name} AS SELECT i::int8 AS id, {columns}"
                f" FROM generate_series(1, {rows}) i",
                f"ALTER TABLE {name} ADD PRIMARY KEY (id)",
                f"CREATE INDEX ON {name} ({indexed})",
            )
    keys = [
        f"ALTER TABLE lines_{n} ADD FOREIGN KEY (owner) REFERENCES people_1000"
        for n in ROWS_OF_EACH_KIND
    ]
    source.run(*keys, "VACUUM ANALYZE", "CHECKPOINT")
    return names


def _table(times: dict[str, list[float]], memory: dict[str, int]) -> Rows:
    first = median(next(iter(times.values())))
    return [
        [
            name,
            f"{median(each):.2f}",
            f"{median(each) / first:.2f}x",
            f"{memory[name] / 1e6:.0f}" if name in memory else "",
        ]
        for name, each in times.items()
    ]


def _copy(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    jobs, pgcopydb = run.workers, shutil.which("pgcopydb")
    dump = (
        'pg_dump -Fd -j{0} {1} -f "$3/d" -d "$1" && pg_restore -j{0} -d "$2" "$3/d"'
        ' && vacuumdb -qZ -j{0} -d "$2"'
    )
    ways = {
        "headrace migrate": f'{run.headrace_program} migrate --from "$1" --db "$2"',
        "pg_dump -j, pg_restore -j": dump.format(jobs, ""),
        "The same, with no compression": dump.format(jobs, "-Z0"),
    }
    if pgcopydb:
        ways["pgcopydb"] = (
            f'{pgcopydb} clone --source "$1" --target "$2" --dir "$3/d"'
            f" --table-jobs {jobs} --index-jobs {jobs}"
            " --use-copy-binary --quiet"
        )
    else:
        print("Skipped pgcopydb: put it on PATH.")
    times: dict[str, list[float]] = {name: [] for name in ways}
    memory: dict[str, int] = {}
    with _servers() as (source, server):
        tables = _fill(source)
        expected = [source.contents(name) for name in tables]
        # The first round is not counted: it pays for memory and log files that the later ones find.
        for number in range(runs + 1):
            order = list(ways.items())
            for name, script in order[number % len(order) :] + order[: number % len(order)]:
                target = _new_database(server, "copy")
                with tempfile.TemporaryDirectory(dir=os.environ["HEADRACE_CACHE"]) as folder:
                    usage = measure(
                        [["sh", "-c", script, "sh", source.conninfo, target.conninfo, folder]]
                    )
                if number == 0 and [target.contents(table) for table in tables] != expected:
                    raise RuntimeError(f"{name} gave other rows")
                times[name] += [usage.seconds] if number > 0 else []
                memory[name] = max(memory.get(name, 0), usage.peak_rss_bytes)
    return [["Way", "Seconds", "Time against headrace", "Peak RSS, MB"], *_table(times, memory)]


def _seconds_until(target: Database, query: str) -> float:
    began = time.perf_counter()
    target.run(f"DO $$ BEGIN WHILE NOT ({query}) LOOP PERFORM pg_sleep(0.02); END LOOP; END $$")
    return time.perf_counter() - began


def _backlog(run: Contenders, write: Callable[[Database], object], runs: int) -> Rows:
    """Each follower has a slot of its own from before the same changes, and they take turns."""
    times: dict[str, list[float]] = {"headrace migrate --follow": [], "A native subscription": []}
    memory: dict[str, int] = {}
    with _servers() as (source, server):
        subprocess.run(["pgbench", "-iq", "-s10", source.conninfo], check=True, capture_output=True)
        source.run(
            "ALTER TABLE pgbench_history REPLICA IDENTITY FULL",
            "CREATE TABLE mark (id int PRIMARY KEY)",
        )
        source.run("CREATE PUBLICATION native FOR ALL TABLES")
        pairs = []
        for number in range(runs):
            ours, theirs = (_new_database(server, f"{name}{number}") for name in ("ours", "theirs"))
            command = [str(run.headrace_program), "migrate", "--from", source.conninfo, "--db"]
            with subprocess.Popen(
                [*command, ours.conninfo, "--follow"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            ) as copy:
                next(line for line in copy.stderr or () if "following" in line)
                copy.terminate()
            subprocess.run([*command, theirs.conninfo], check=True, capture_output=True)
            theirs.run(
                f"CREATE SUBSCRIPTION s{number} CONNECTION '{source.conninfo}'"
                " PUBLICATION native WITH (copy_data = false, enabled = false)"
            )
            pairs.append(([*command, ours.conninfo, "--follow"], ours, theirs))
        write(source)
        source.run("INSERT INTO mark VALUES (1)", "CHECKPOINT")
        arrived = "EXISTS (TABLE mark)"
        for number, (command, ours, theirs) in enumerate(pairs):
            server.run("CHECKPOINT")
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as follower:
                times["headrace migrate --follow"].append(_seconds_until(ours, arrived))
                status = Path(f"/proc/{follower.pid}/status").read_text()
                memory["headrace migrate --follow"] = (
                    int(status.split("VmHWM:")[1].split()[0]) * 1024
                )
                follower.terminate()
            server.run("CHECKPOINT")
            theirs.run(f"ALTER SUBSCRIPTION s{number} ENABLE")
            _seconds_until(theirs, "EXISTS (TABLE pgbench_history)")
            times["A native subscription"].append(_seconds_until(theirs, arrived))
            theirs.run(f"DROP SUBSCRIPTION s{number}")
            for table in ("pgbench_accounts", "pgbench_tellers", "pgbench_history"):
                if not source.contents(table) == ours.contents(table) == theirs.contents(table):
                    raise RuntimeError(f"{table} differs")
    return _table(times, memory)


def _follow(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    def pgbench(source: Database) -> None:
        quick = f"{source.conninfo} options='-c synchronous_commit=off'"
        subprocess.run(
            ["pgbench", "-n", "-Mprepared", "-c2", f"-t{TRANSACTIONS // 2}", quick],
            check=True,
            capture_output=True,
        )

    backlogs = {
        f"{TRANSACTIONS:,} of pgbench's transactions": pgbench,
        "200 transactions of 4,000 changes": lambda source: source.run(BULK),
    }
    return [
        ["Backlog", "Follower", "Seconds", "Time against headrace", "Peak RSS, MB"],
        *([name, *row] for name, write in backlogs.items() for row in _backlog(run, write, runs)),
    ]


SUITES: dict[str, tuple[str, Callable[[list[Dataset], Contenders, int], Rows]]] = {
    "migrate": ("A database of 20 tables", _copy),
    "follow": ("A backlog of changes", _follow),
}
