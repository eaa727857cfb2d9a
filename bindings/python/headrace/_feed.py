"""A source that other threads push rows into."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from . import _core
from ._convert import Converter
from ._errors import UsageError
from ._records import Checkpoint, Outcome, Piece
from ._source import POLL_SECONDS, SourceInfo, first_schema

_QUEUED_PIECES = 8


class RunEnded(Exception):
    """Nobody reads the feed any more. The run has the reason."""


class Feed:
    """The first methods are for one pushing thread at a time, and the last are the adapter's.

    Only the graph's threads move rows out of the reader. On the main thread, Ctrl-C could strike
    while rows that have been accepted are neither there nor in the queue.
    """

    repeats_chunks = False

    def __init__(self, converter: Converter, *, waits_for_schema: bool, flushes: bool) -> None:
        self.name, self.schema = converter.name, converter.schema
        self.started = False
        self.lingers = True
        """Whether rows go on after a short wait, rather than only in full batches."""
        self._converter = converter
        self._reader = converter.reader
        self._waits_for_schema = waits_for_schema
        self._flushes = flushes
        self._lock = threading.RLock()
        # One held lock for each thread that waits. Ctrl-C can leave a Condition broken.
        self._waiters: set[threading.Lock] = set()
        self._ready: deque[Piece] = deque()
        self._pushed = 0
        self._unsettled: set[int] = set()
        self._draining = False
        self._finished = False
        self._run_ended = False
        self._failure: BaseException | None = None

    def append(self, row: object) -> None:
        self._check_open()
        if self._reader.append(row):
            self._drain()

    def extend(self, data: Any) -> None:
        self._check_open()
        # Rows are numbered as they leave the reader, so those in it must go before a table.
        for part in self._converter.parts(data, before_table=self._drain):
            if isinstance(part, Piece):
                self._wait_until(lambda: len(self._ready) < _QUEUED_PIECES)
                with self._lock:
                    self._check_open()
                    self._push(part)
            else:
                while self._reader.extend(part):
                    self._drain()

    def request_commit(self) -> int:
        """Returns what `wait_for_commit` takes."""
        self._drain()
        with self._lock:
            if self._unsettled:
                self._ready.append(Piece(commit=True))
                self._wake()
            return self._pushed

    def wait_for_commit(self, end: int) -> None:
        self._wait_until(lambda: min(self._unsettled, default=end) >= end)

    def finish(self) -> None:
        with self._lock:
            self._finished = True
            self._wake()

    def fail(self, failure: BaseException) -> None:
        """Takes no lock, since the garbage collector may call it."""
        if not self._finished:
            self._failure = failure

    def _check_open(self) -> None:
        if self._finished:
            raise UsageError("the Writer is closed")
        if self._run_ended:
            raise RunEnded

    def _wake(self) -> None:
        while self._waiters:
            self._waiters.pop().release()

    def _poll(self, fact: Callable[[bool], bool]) -> None:
        """Asks under the lock after each change, and says if there has been none for a while."""
        quiet = False
        while True:
            waiter = threading.Lock()
            waiter.acquire()
            with self._lock:
                if fact(quiet):
                    return
                self._waiters.add(waiter)
            if quiet := not waiter.acquire(timeout=POLL_SECONDS):
                with self._lock:
                    self._waiters.discard(waiter)

    def _wait_until(self, fact: Callable[[], bool]) -> None:
        def check(quiet: bool) -> bool:
            if fact():
                return True
            if self._run_ended:
                raise RunEnded
            if not self.started:
                raise UsageError("the Writer would wait for ever, since its graph has not started")
            return False

        self._poll(check)

    def _drain(self) -> None:
        with self._lock:
            self._check_open()
            self._draining = len(self._reader) > 0
            self._wake()
        self._wait_until(lambda: not self._draining)
        self._check_open()

    def _push(self, piece: Piece) -> None:
        number = self._pushed
        self._pushed += 1

        def settle(outcome: Outcome) -> None:
            # Any other outcome fails the run, and that ends the wait.
            with self._lock:
                if outcome == "committed":
                    self._unsettled.discard(number)
                    self._wake()

        piece.on_outcome = settle if self._flushes else None
        self._ready.append(piece)
        if self._flushes:
            self._unsettled.add(number)
        self._wake()

    def open(self, stop: _core.Stop, resume: list[Checkpoint], creating: bool) -> SourceInfo:
        if not self.schema and (creating or self._waits_for_schema):
            # A new table's types should come from more than the first row.
            self._wait_for_piece(stop, linger=self.lingers and not creating)
            with self._lock:
                pieces = list(self._ready)
            self.schema = first_schema(pieces, self._converter.empty_schema, creating)
        with self._lock:
            return False, "", max(len(self._ready), 1) if self._finished else 0

    def next_split(self, stop: _core.Stop) -> Piece | None:
        self._wait_for_piece(stop, self.lingers)
        with self._lock:
            self._wake()
            return self._ready.popleft() if self._ready else None

    def close(self) -> None:
        with self._lock:
            self._run_ended = True
            self._reader.halt()
            self._ready.clear()
            self._wake()

    def _wait_for_piece(self, stop: _core.Stop, linger: bool) -> None:
        def check(quiet: bool) -> bool:
            if self._failure:
                raise self._failure
            due = self._draining or self._finished or (linger and quiet)
            if due and len(self._reader) and not self._ready:
                self._push(self._converter.take())
                self._draining = False
            return bool(self._ready) or self._finished or stop.requested()

        self._poll(check)
