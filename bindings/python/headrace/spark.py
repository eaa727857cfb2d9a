"""Loads a Spark DataFrame from its executors, each partition exactly once."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from . import _options
from ._databases import Db, conninfo_of
from ._errors import Error, InputError, UsageError
from ._postgres import Postgres
from ._records import Checkpoint, Report
from ._source import Chunk, Source, SourceContext
from ._spark_frame import SECOND_FORM, Frame, WholeFrame, digests_of, hashed, is_plain_scan
from ._spark_labels import UNDEFINED_TABLE, has_first_form, is_initialized, label_for, progress
from ._spark_task import Work, load_in_turn

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from typing_extensions import Unpack

__all__ = ["write"]

_DRIVER_ONLY = ("create", "column_type", "init_sql", "finalize_sql")
# These need all rows in one transaction.
_WHOLE_FRAME = ("replace", "replace_partitions", "sync", "min_rows")


def write(
    df: DataFrame,
    target: str,
    db: Db = None,
    *,
    label: str | None = None,
    **options: Unpack[_options.PostgresOptions],
) -> Report:
    """Loads each partition in one transaction, once, however often Spark runs its task.

    It returns only when every partition is in. If it raises, some may be: a second call with the
    same frame, and the same `label` if one was given, loads the rest. The driver and the executors
    must be able to import headrace and pyarrow, and to reach `db`. The options are those of
    `Postgres`. With `replace` or `sync`, all rows go through the driver, and commit together.
    """
    started = time.monotonic()
    _options.refuse_unknown(options, _options.PostgresOptions, "write")
    conninfo: str | None = conninfo_of(db)
    Postgres(target, conninfo, **options)
    if df.isStreaming:
        raise UsageError("a stream cannot be written at once; call this from foreachBatch")
    with ExitStack() as cache:
        is_first_form = label is not None and has_first_form(conninfo, label)
        rows = hashed(df, is_first_form)
        if not df.is_cached and not is_plain_scan(df):
            cache.callback(rows.persist().unpersist)
        frame = Frame(df, rows, digests_of(rows), is_first_form)
        if label is None:
            label = label_for(
                conninfo, target, frame.fingerprint, bool(options.get("finalize_sql"))
            )
        report = _write(frame, target, conninfo, label, dict(options))
    return replace(report, seconds=time.monotonic() - started)


def _write(frame: Frame, target: str, db: str | None, label: str, given: dict[str, Any]) -> Report:
    if any(given.get(name) for name in _WHOLE_FRAME):
        return load_in_turn(WholeFrame(frame), target, db, label, given)
    shared = {name: value for name, value in given.items() if name not in _DRIVER_ONLY}
    ending = shared | {"finalize_sql": given.get("finalize_sql")}
    if _has_finished(target, db, label, shared):
        return load_in_turn(_Closing(frame.fingerprint, is_loaded=False), target, db, label, ending)
    opening_label = f"spark/open/{label}"

    def check_init_sql() -> None:
        if given.get("init_sql") and not is_initialized(db, opening_label):
            raise _ChangedRowsError("`init_sql` has changed rows")

    opening = _Opening(frame, check_init_sql)
    try:
        load_in_turn(opening, target, db, opening_label, given | {"finalize_sql": None})
    except _ChangedRowsError:
        return load_in_turn(WholeFrame(frame), target, db, label, given | {"parallel": 1})
    prefix = f"spark/{opening.token}/"
    stored = progress(db, prefix)
    if not stored.items() <= frame.digests.items():
        raise InputError(
            f"the frame or its partitions have changed since rows were loaded under the label "
            f"{label!r}. Give the same frame, or another `label` to load this one as well."
        )
    missing = {number: each for number, each in frame.digests.items() if number not in stored}
    work = Work(target, db, shared | {"parallel": 1}, prefix, frame.df.columns, missing)
    skips = frame.rows.mapInArrow(work.run, "skipped long").collect() if missing else []
    if progress(db, prefix) != frame.digests:
        raise InputError("Spark ran no task for some partitions; checkpoint() the frame first")

    report = load_in_turn(_Closing(frame.fingerprint, is_loaded=True), target, db, label, ending)
    skipped = sum(row.skipped for row in skips)
    return replace(
        report,
        rows_loaded=sum(int(each.partition(":")[0]) for each in missing.values()) - skipped,
        rows_skipped=skipped,
        commits=len(missing),
        slots=len(missing),
        resumed=bool(stored),
    )


class _ChangedRowsError(InputError):
    """The init SQL waits to commit with the load, so all rows must be in its transaction."""


class _Opening(Source):
    """Has no rows. Its checkpoint keeps the token that the partitions' labels are named by, and so
    is lost, with all of them, when the label starts afresh for a new table."""

    def __init__(self, frame: Frame, check_init_sql: Callable[[], None]) -> None:
        self.schema = frame.schema
        self._check_init_sql = check_init_sql
        self._state_prefix = "" if frame.is_first_form else SECOND_FORM
        self.token = uuid.uuid4().hex

    def read(self, context: SourceContext) -> Iterator[Chunk]:
        if stored := context.resume.get("spark"):
            self.token = uuid.UUID(stored.state.removeprefix(SECOND_FORM)).hex
        else:
            self._check_init_sql()
            yield Chunk(checkpoint=Checkpoint("spark", 1, self._state_prefix + self.token))


class _UnfinishedError(InputError):
    pass


class _Closing(Source):
    """Has no rows, and stands for the whole frame under the job's own label."""

    def __init__(self, fingerprint: str, *, is_loaded: bool) -> None:
        self.fingerprint = fingerprint
        self._is_loaded = is_loaded

    def read(self, context: SourceContext) -> Iterator[Chunk]:
        if context.resume:
            return
        if not self._is_loaded:
            raise _UnfinishedError("the label's progress was reset meanwhile; write again")
        yield Chunk(checkpoint=Checkpoint("spark", 1))


def _has_finished(target: str, db: str | None, label: str, options: Mapping[str, Any]) -> bool:
    """Asked before the table is touched, which a finished job may have renamed or dropped.
    Only a finished job's label refuses an input that is unlike any frame."""
    try:
        load_in_turn(_Closing("none", is_loaded=False), target, db, label, options)
    except _UnfinishedError:
        return False
    except Error as error:
        if error.sqlstate == UNDEFINED_TABLE:
            return False
        if not isinstance(error, InputError):
            raise
    return True
