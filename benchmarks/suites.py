"""What is compared with what. A suite lists one shape's trials; the last is the baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from contenders import (
    ADBC,
    CEILING,
    HEADRACE,
    PARALLEL_COPY,
    PGPQ,
    PSQL,
    PSYCOPG,
    TO_SQL,
    Commands,
    Contenders,
)
from database import Contents, literal
from dataset import Dataset
from trials import Trial

PSQL_COPY = r"psql \copy"


@dataclass(frozen=True)
class Suite:
    title: str
    trials: Callable[[Dataset, Contenders, Path], list[Trial]]  # the path is a scratch folder
    # Speed is a share of the baseline's, and the cost of a feature is a multiple of its time.
    measures_cost: bool = False
    most_runs: int | None = None


def _plain(data: Dataset, name: str, contender: str, commands: Commands) -> Trial:
    return Trial(name, contender, commands, [data.shape.create("t")], data.contents())


def _csv(data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    shape, file = data.shape, data.csv()
    return [
        _plain(data, HEADRACE, HEADRACE, run.headrace(shape, file)),
        _plain(data, PSQL_COPY, PSQL, run.psql(shape, file)),
        _plain(data, PARALLEL_COPY, PARALLEL_COPY, run.parallel_copy(shape, file)),
        _plain(data, CEILING, CEILING, run.ceiling(data)),
    ]


def _memory(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    shape, (rows, checksum) = data.shape, data.contents()
    larger = scratch / "larger.csv"
    data.repeated(10, larger)
    tenfold = Contents(10 * rows, 10 * checksum)
    return [
        Trial(
            "ten times the rows",
            HEADRACE,
            run.headrace(shape, larger),
            [shape.create("t")],
            tenfold,
        ),
        _plain(data, "the file", HEADRACE, run.headrace(shape, data.csv())),
    ]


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


def _in_python(data: Dataset, run: Contenders, form: str, loader: str, contender: str) -> Trial:
    trial = _plain(data, loader, contender, run.python(loader, form, data))
    slow = loader.startswith((PSYCOPG, TO_SQL))
    return replace(trial, times_itself=True, most_runs=1 if slow else None)


def _from_memory(form: str, data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    # The binary writers send each Arrow type as one PostgreSQL type, whatever the column's is.
    fits_peers = not {"uuid", "jsonb"} & set(data.shape.columns.values())
    loaders = [HEADRACE, *([ADBC, PGPQ, PSYCOPG] if fits_peers else [])]
    trials = [_in_python(data, run, form, loader, loader) for loader in loaders]
    if form == "pandas" and fits_peers:
        trials.append(_in_python(data, run, form, "to_sql_method", TO_SQL))
        trials.append(_in_python(data, run, form, TO_SQL, TO_SQL))
    return [*trials, _plain(data, CEILING, CEILING, run.ceiling(data))]


def _operator(data: Dataset, run: Contenders, _: Path) -> list[Trial]:
    loaders = ("pass-through", "through pyarrow", HEADRACE)
    return [_in_python(data, run, "arrow", loader, HEADRACE) for loader in loaders]


SUITES = {
    "csv": Suite("CSV", _csv),
    "memory": Suite("Memory", _memory, measures_cost=True, most_runs=1),
    "formats": Suite("Parquet and JSON Lines", _formats),
    "rejects": Suite("One bad row in 1,000", _rejects, measures_cost=True),
    "label": Suite("Labels", _label, measures_cost=True),
    "upsert": Suite("Upsert into a table that holds half of the keys", _upsert),
    "arrow": Suite("From an Arrow table", partial(_from_memory, "arrow")),
    "pandas": Suite("From a pandas frame", partial(_from_memory, "pandas")),
    "operator": Suite("A Python operator", _operator, measures_cost=True),
}
