"""Loads a Spark DataFrame from its executors, each partition exactly once."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from . import _options
from ._errors import Error, InputError, UsageError
from ._graph import Graph
from ._postgres import Postgres
from ._postgres_source import read_postgres
from ._records import Checkpoint, Report
from ._sink import MemorySink
from ._source import Chunk, Source, SourceContext
from ._spark_task import Work, digest, load_in_turn, total

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from typing_extensions import Unpack

__all__ = ["write"]

_DRIVER_ONLY = ("create", "column_type", "init_sql", "finalize_sql")
_UNDEFINED_TABLE = "42P01"


def write(
    df: DataFrame,
    target: str,
    db: str | None = None,
    *,
    label: str | None = None,
    **options: Unpack[_options.PostgresOptions],
) -> Report:
    """Loads each partition in one transaction, once, however often Spark runs its task.

    It returns only when every partition is in. If it raises, some may be: a second call with the
    same `label` and the same frame loads the rest. The driver and the executors must be able to
    import headrace and pyarrow, and to reach `db`. The options are those of `Postgres`.
    """
    from pyspark.sql.pandas.types import to_arrow_schema

    started = time.monotonic()
    _options.refuse_unknown(options, _options.PostgresOptions, "write")
    Postgres(target, db, **options)
    if df.isStreaming:
        raise UsageError("a stream cannot be written at once; call this from foreachBatch")
    given: dict[str, Any] = dict(options)
    shared = {name: value for name, value in given.items() if name not in _DRIVER_ONLY}
    ending: dict[str, Any] = shared | {"finalize_sql": given.get("finalize_sql")}
    beginning: dict[str, Any] = given | {"finalize_sql": None}

    opening = _Opening(to_arrow_schema(df.schema))
    label = f"spark/{opening.token}" if label is None else label
    if _has_finished(target, db, label, shared):
        again = _Closing(_digests(_hashed(df)), is_loaded=False)
        return load_in_turn(again, target, db, label, ending)
    load_in_turn(opening, target, db, f"spark/open/{label}", beginning)
    prefix = f"spark/{opening.token}/"
    stored = _progress(db, prefix)

    with ExitStack() as cache:
        rows = _hashed(df)
        if not df.is_cached:
            cache.callback(rows.persist().unpersist)
        digests = _digests(rows)
        if not stored.items() <= digests.items():
            raise InputError(
                f"the frame or its partitions have changed since rows were loaded under the label "
                f"{label!r}. Give the same frame, or another `label` to load this one as well."
            )
        missing = {number: each for number, each in digests.items() if number not in stored}
        work = Work(target, db, shared | {"parallel": 1}, prefix, df.columns, missing)
        skips = rows.mapInArrow(work.run, "skipped long").collect() if missing else []
    if _progress(db, prefix) != digests:
        raise InputError("Spark ran no task for some partitions; checkpoint() the frame first")

    report = load_in_turn(_Closing(digests, is_loaded=True), target, db, label, ending)
    skipped = sum(row.skipped for row in skips)
    return replace(
        report,
        rows_loaded=sum(int(each.partition(":")[0]) for each in missing.values()) - skipped,
        rows_skipped=skipped,
        commits=len(missing),
        slots=len(missing),
        seconds=time.monotonic() - started,
        resumed=bool(stored),
    )


class _Opening(Source):
    """Has no rows. Its checkpoint keeps the token that the partitions' labels are named by, and so
    is lost, with all of them, when the label starts afresh for a new table."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema
        self.token = uuid.uuid4().hex

    def read(self, context: SourceContext) -> Iterator[Chunk]:
        if stored := context.resume.get("spark"):
            self.token = uuid.UUID(stored.state).hex
        else:
            yield Chunk(checkpoint=Checkpoint("spark", 1, self.token))


class _UnfinishedError(InputError):
    pass


class _Closing(Source):
    """Has no rows, and stands for the whole frame under the job's own label."""

    def __init__(self, digests: Mapping[int, str], *, is_loaded: bool) -> None:
        # However they are partitioned, the same rows add up to the same.
        self.fingerprint = f"spark {total(digests.values())}"
        self._is_loaded = is_loaded

    def read(self, context: SourceContext) -> Iterator[Chunk]:
        if context.resume:
            return
        if not self._is_loaded:
            raise _UnfinishedError("the label has started afresh meanwhile; write again")
        yield Chunk(checkpoint=Checkpoint("spark", 1))


def _has_finished(target: str, db: str | None, label: str, options: Mapping[str, Any]) -> bool:
    """Asked before the table is touched, which a finished job may have renamed or dropped.
    Only a finished job's label refuses an input that is unlike any frame."""
    probe = _Closing({}, is_loaded=False)
    probe.fingerprint = "none"
    try:
        load_in_turn(probe, target, db, label, options)
    except _UnfinishedError:
        return False
    except Error as error:
        if error.sqlstate == _UNDEFINED_TABLE:
            return False
        if not isinstance(error, InputError):
            raise
    return True


def _progress(db: str | None, prefix: str) -> Mapping[int, str]:
    """The digests of the partitions that are in."""
    query = f"""
        SELECT substr(label, {len(prefix) + 1})::int AS part, state
        FROM headrace.labels JOIN headrace.positions ON label_id = id
        WHERE label LIKE '{prefix}%'"""
    graph, found = Graph(), MemorySink()
    graph.read(read_postgres(db, query=query)).to(found)
    graph.run()
    return dict(found.rows())


def _hashed(df: DataFrame) -> DataFrame:
    """With plain names, and a last column that hashes the row."""
    from pyspark.sql import functions

    plain = df.toDF(*(f"c{i}" for i in range(len(df.columns))))
    # Spark hashes no map, and passes over a NULL, so that (1, NULL) would equal (NULL, 1).
    values = [
        functions.to_json(name) if "map<" in kind else functions.col(name)
        for name, kind in plain.dtypes
    ]
    nulls = [functions.isnull(name) for name in plain.columns]
    return plain.withColumn("hash", functions.xxhash64(*values, *nulls))


def _digests(rows: DataFrame) -> dict[int, str]:
    """Of the partitions that have rows. Hashes are added by halves, so that no sum overflows."""
    from pyspark.sql import functions

    halves = "sum(shiftrightunsigned(hash, 32))", "sum(hash & 4294967295)"
    totals = rows.groupBy(functions.spark_partition_id()).agg(
        functions.count("*"), *map(functions.expr, halves)
    )
    return {
        number: digest(count, (high << 32) + low) for number, count, high, low in totals.collect()
    }
