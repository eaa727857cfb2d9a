"""What is compared with what. A suite lists one shape's trials; the last is the baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import bad_keys
from bad_keys import PAYMENTS
from contenders import (
    ADBC,
    CEILING,
    DUCKDB,
    HEADRACE,
    PARALLEL_COPY,
    PGLOADER,
    PGPQ,
    PSQL,
    PSYCOPG,
    TO_SQL,
    Commands,
    Contenders,
)
from database import Contents, literal
from dataset import Dataset
from shapes import (
    DOCUMENTS,
    EMBEDDINGS,
    EVENTS,
    FEW_EMBEDDINGS,
    FEW_SENSORS,
    FLIGHTS,
    HALF_LINEITEM,
    LINEITEM,
    ORDERS,
    PARCELS,
    SENSORS,
    SESSIONS,
    WIDE,
    Shape,
)
from trials import Trial

PSQL_COPY = r"psql \copy"
LONG_BYTES = 50e6  # The peers are far behind on such a file, and get fewer runs.


@dataclass(frozen=True)
class Suite:
    title: str
    trials: Callable[[Dataset, Contenders, Path], list[Trial]]  # the path is a scratch folder
    # Speed is a share of the baseline's, and the cost of a feature is a multiple of its time.
    measures_cost: bool = False
    most_runs: int | None = None
    repeats: int = 1  # A short load needs more runs.
    shapes: tuple[Shape, ...] = ()  # In place of the usual ones.
    round_trip: float = 0  # Seconds between the loaders and the server.


def _plain(data: Dataset, name: str, contender: str, commands: Commands) -> Trial:
    return Trial(name, contender, commands, [data.shape.create("t")], data.contents())


def _loaders(data: Dataset, run: Contenders, scratch: Path, file: Path) -> list[Trial]:
    shape = data.shape
    peers = [
        _plain(data, PSQL_COPY, PSQL, run.psql(shape, file)),
        _plain(data, PARALLEL_COPY, PARALLEL_COPY, run.parallel_copy(shape, file)),
        replace(_plain(data, "DuckDB", DUCKDB, run.duckdb(shape, file)), times_itself=True),
    ]
    is_long = file.stat().st_size > LONG_BYTES
    return [
        _plain(data, HEADRACE, HEADRACE, run.headrace(shape, file)),
        *(replace(peer, most_runs=2 if is_long else None) for peer in peers),
        replace(_plain(data, PGLOADER, PGLOADER, run.pgloader(shape, file, scratch)), most_runs=1),
    ]


def _csv(data: Dataset, run: Contenders, scratch: Path, packed: bool = False) -> list[Trial]:
    loaders = _loaders(data, run, scratch, data.gzip() if packed else data.csv())
    return [*loaders, _plain(data, CEILING, CEILING, run.ceiling(data))]


def _indexes(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    key, *others = {
        "lineitem": ("l_orderkey, l_linenumber", "l_partkey", "l_shipdate"),
        "events": ("id", "account", "time"),
    }[data.shape.name]
    # A table that has never had a row would get its indexes last, which the refresh suite measures.
    setup = [data.shape.create("t"), "INSERT INTO t DEFAULT VALUES", "DELETE FROM t"]
    setup += [f"ALTER TABLE t ADD PRIMARY KEY ({key})"]
    setup += [f"CREATE INDEX ON t ({column})" for column in others]
    return [replace(trial, setup=setup) for trial in _csv(data, run, scratch)]


def _partitions(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    if data.shape.name == "sensors":
        key = "HASH (device)"
        bounds = [f"WITH (MODULUS 100, REMAINDER {n})" for n in range(100)]
    else:
        key = "RANGE (l_shipdate)"
        days = [f"date '1992-01-01' + {26 * n}" for n in range(101)]
        bounds = [f"FROM ({start}) TO ({end})" for start, end in pairwise(days)]
    setup = [f"{data.shape.create('t')} PARTITION BY {key}"]
    setup += [f"CREATE TABLE t{n} PARTITION OF t FOR VALUES {b}" for n, b in enumerate(bounds)]
    return [replace(trial, setup=setup) for trial in _csv(data, run, scratch)]


def _tenfold(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    rows, checksum = data.contents()
    larger = scratch / "larger.csv"
    data.repeated(10, larger)
    trials = [
        replace(trial, name=f"{trial.name}, tenfold", expected=Contents(10 * rows, 10 * checksum))
        for trial in _loaders(data, run, scratch, larger)
    ]
    trials += reversed(_loaders(data, run, scratch, data.csv()))
    # The peers would take most of an hour over the generated shapes.
    return [trial for trial in trials if trial.contender == HEADRACE or data.shape is FLIGHTS]


def _formats(data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    return [
        _plain(data, "Parquet", HEADRACE, run.headrace(data.shape, data.parquet())),
        _plain(data, "JSON Lines", HEADRACE, run.headrace(data.shape, data.jsonl())),
        _plain(data, CEILING, CEILING, run.ceiling(data)),
    ]


def _rejects(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    shape, kept = data.shape, data.unspoiled_contents()
    setup = [shape.create("t", f"CHECK ({shape.integer} >= 0)")]
    rejects, reject_file = data.rows - kept.rows, scratch / "rejects.jsonl"
    flags = ("--max-errors", str(2 * rejects), "--reject-file", str(reject_file))

    def spoiled(name: str, value: str) -> Trial:
        commands = run.headrace(shape, data.spoiled(value), *flags)
        return Trial(name, HEADRACE, commands, setup, kept, rejects, reject_file)

    return [
        spoiled("type errors", "oops"),
        spoiled("CHECK violations", "-"),
        Trial("clean", HEADRACE, run.headrace(shape, data.csv()), setup, data.contents()),
    ]


def _label(data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    shape, file = data.shape, data.csv()
    return [
        _plain(data, "label", HEADRACE, run.headrace(shape, file, "--label", "bench")),
        _plain(data, "no label", HEADRACE, run.headrace(shape, file)),
    ]


def _upsert(data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    shape, file = data.shape, data.csv()
    if not shape.key:
        return []
    setup = [
        shape.create("t"),
        rf"\copy t FROM {literal(data.stale_half())} (FORMAT binary)",
        f"ALTER TABLE t ADD PRIMARY KEY ({shape.key})",
        "VACUUM ANALYZE t",
    ]
    upsert = run.headrace(shape, file, "--upsert-key", shape.key)
    return [
        Trial(HEADRACE, HEADRACE, upsert, setup, data.contents()),
        Trial(r"\copy and INSERT", PSQL, run.psql_upsert(shape, file), setup, data.contents()),
    ]


def _in_python(
    data: Dataset, run: Contenders, form: str, loader: str, contender: str, processes: int = 1
) -> Trial:
    name = loader if processes == 1 else f"{loader}, {processes} processes"
    trial = _plain(data, name, contender, run.python(loader, form, data, processes))
    slow = loader == PSYCOPG or loader.startswith(TO_SQL)
    return replace(trial, times_itself=True, most_runs=1 if slow else None)


def _from_memory(form: str, data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    # The binary writers send each Arrow type as one PostgreSQL type, whatever the column's is.
    fits_peers = not {"uuid", "jsonb"} & set(data.shape.columns.values())
    loaders = [HEADRACE, *([ADBC, PGPQ, PSYCOPG] if fits_peers else [])]
    trials = [_in_python(data, run, form, loader, loader) for loader in loaders]
    if fits_peers:
        trials += [_in_python(data, run, form, peer, peer, run.workers) for peer in (ADBC, PGPQ)]
    if form == "pandas" and fits_peers:
        trials.append(_in_python(data, run, form, "to_sql_method", TO_SQL))
        trials.append(_in_python(data, run, form, TO_SQL, TO_SQL))
    return [*trials, _plain(data, CEILING, CEILING, run.ceiling(data))]


def _operator(data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    loaders = ("pass-through", "through pyarrow", HEADRACE)
    return [_in_python(data, run, "arrow", loader, HEADRACE) for loader in loaders]


def _extensions(data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    def in_python(form: str, loader: str, processes: int = 1) -> Trial:
        contender = HEADRACE if loader == HEADRACE else PSYCOPG
        trial = _in_python(data, run, form, loader, contender, processes)
        return replace(trial, name=f"{trial.name}, from {form}")

    has_vectors = "embedding" in data.shape.columns
    peer = "pgvector-python" if has_vectors else "psycopg with WKB"
    forms = ("arrow", "polars", "numpy") if has_vectors else ("arrow", "geopandas")
    peer_forms = ("numpy",) if has_vectors else forms
    return [
        _plain(data, "headrace, from CSV", HEADRACE, run.headrace(data.shape, data.csv())),
        _plain(data, "headrace, from Parquet", HEADRACE, run.headrace(data.shape, data.parquet())),
        *(in_python(form, HEADRACE) for form in forms),
        *(in_python(form, peer, count) for form in peer_forms for count in (1, run.workers)),
        _plain(data, CEILING, CEILING, run.ceiling(data)),
    ]


SUITES = {
    "csv": Suite("CSV", _csv),
    "shapes": Suite("More shapes of CSV", _csv, shapes=(ORDERS, SESSIONS, DOCUMENTS)),
    "small": Suite("100 rows", _csv, repeats=5, shapes=(FEW_SENSORS,)),
    "indexes": Suite(
        "A primary key and two more indexes", _indexes, shapes=(HALF_LINEITEM, EVENTS)
    ),
    "partitions": Suite("100 partitions", _partitions, shapes=(SENSORS, LINEITEM)),
    "wide": Suite("500 columns", _csv, shapes=(WIDE,)),
    "gzip": Suite("gzip", partial(_csv, packed=True), shapes=(LINEITEM,)),
    "delay": Suite("20 ms away", _csv, shapes=(FLIGHTS, LINEITEM), round_trip=0.02),
    "tenfold": Suite("One and ten times the rows", _tenfold, measures_cost=True, most_runs=1),
    "formats": Suite("Parquet and JSON Lines", _formats),
    "rejects": Suite("One bad row in 1,000", _rejects, measures_cost=True),
    "parents": Suite(
        "Missing parents", bad_keys.missing_parents, measures_cost=True, shapes=(PAYMENTS,)
    ),
    "repeats": Suite(
        "One key in 10 repeats", bad_keys.repeated_keys, measures_cost=True, shapes=(PAYMENTS,)
    ),
    "hot": Suite("One hot key", bad_keys.hot_key, measures_cost=True, shapes=(PAYMENTS,)),
    "label": Suite("Labels", _label, measures_cost=True),
    "upsert": Suite("Upsert into a table that holds half of the keys", _upsert),
    "arrow": Suite("From an Arrow table", partial(_from_memory, "arrow")),
    "pandas": Suite("From a pandas frame", partial(_from_memory, "pandas")),
    "extensions": Suite(
        "pgvector and PostGIS", _extensions, shapes=(FEW_EMBEDDINGS, EMBEDDINGS, PARCELS)
    ),
    "operator": Suite("A Python operator", _operator, measures_cost=True),
}
