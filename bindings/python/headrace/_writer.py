from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn

from . import _core, _options
from ._convert import Converter
from ._data import Data, is_table, schema_of
from ._databases import Db
from ._errors import CancelledError, UsageError
from ._feed import Feed, RunEnded
from ._graph import Graph
from ._inputs import Input
from ._postgres import Postgres
from ._records import Report
from ._run import Run

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Writer:
    """Takes rows one by one, from any threads but those that run its own callbacks.

        with headrace.Writer("readings", db, columns=["sensor", "celsius"]) as writer:
            writer.write((7, 21.5))

    Nothing is durable until `flush` or `close` returns. Leaving the block closes the writer, and
    an exception rolls back what is not flushed. A bad row is raised by a later call. After a lost
    connection, uncommitted rows are sent again for up to `retry_timeout`, 5 minutes by default.
    The other options are `load`'s. Without a target, give the writer to `Graph.read`.
    """

    def __init__(
        self,
        target: str | None = None,
        db: Db = None,
        *,
        retry_timeout: float | timedelta | None = None,
        **options: Unpack[_options.WriterOptions],
    ) -> None:
        known = _options.RowOptions if target is None else _options.WriterOptions
        _options.refuse_unknown(options, known, "Writer")
        if target is None and db is not None:
            raise UsageError("`db` needs a `target`")
        converter = Converter("writer", options.get("columns"), schema_of(options.get("schema")))
        self._retry_milliseconds = (
            None if retry_timeout is None else _options.milliseconds("retry_timeout", retry_timeout)
        )
        self._owns_run = target is not None
        self._feed = Feed(converter, waits_for_schema=self._owns_run, flushes=True)
        self._in_graph = False
        self._run: Run | None = None
        self._lock = threading.RLock()
        dropped = CancelledError("the Writer was dropped before it was closed")
        # An exit handler may yet close it.
        weakref.finalize(self, self._feed.fail, dropped).atexit = False  # type: ignore[misc]
        if target is not None:
            sink = Postgres(target, db, **_options.part(options, _options.PostgresOptions))
            graph = Graph()
            graph.read(self).to(sink, **_options.part(options, _options.JobOptions))
            graph.start()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        if failure is None:
            self.close()
        elif self._run:
            self._run._abandon(failure)
        else:
            self._feed.fail(CancelledError("the Writer's block raised an exception"))

    def report(self) -> Report:
        """The counters so far and, after `close`, the rejects."""
        return self._run.progress() if self._run else Report()

    def write(self, row: Sequence[Any] | Mapping[str, Any] | object) -> None:
        """Takes one tuple or dict. Waits while the server is behind."""
        if is_table(row):
            raise UsageError("write() takes one row; give a table to write_many()")
        self._push(self._feed.append, row)

    def write_many(self, data: Data) -> None:
        """Takes rows, a dict of columns, a frame or Arrow data."""
        self._push(self._feed.extend, data)

    def flush(self) -> None:
        """Commits every row written so far, except those that an operator holds back."""
        end = self._push(self._feed.request_commit)
        try:
            self._feed.wait_for_commit(end)
        except RunEnded:
            self._raise_reason()

    def close(self) -> Report:
        """Ends the input. With a target of its own, it also commits and waits for that."""
        self._push(self._feed.finish)
        return self._run.wait() if self._run and self._owns_run else self.report()

    def _push(self, step: Callable[..., Any], *args: object) -> Any:
        if self._run:
            self._run._own_native()
        try:
            with self._lock:
                return step(*args)
        except RunEnded:
            self._raise_reason()

    def _raise_reason(self) -> NoReturn:
        assert self._run is not None
        try:
            self._run.wait()
        except BaseException as reason:
            raise reason from reason.__cause__
        raise CancelledError("the Writer's run has ended")

    def _as_input(self) -> Input:
        if self._in_graph:
            raise UsageError("the Writer is in a graph already")
        self._in_graph = True
        source = _core.resending(_core.python_source(self._feed), self._retry_milliseconds)
        return Input(source, feed=self._feed)
