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
    """The first methods are for one pushing thread at a time, and the last are the adapter's."""

    def __init__(self, converter: Converter, *, waits_for_schema: bool, flushes: bool) -> None:
        self.name, self.schema = converter.name, converter.schema
        self.started = False
        self.lingers = True
        """Whether rows go on after a short wait, rather than only in full batches."""
        self._converter = converter
        self._waits_for_schema = waits_for_schema
        self._flushes = flushes
        self._changed = threading.Condition()
        self._ready: deque[Piece] = deque()
        self._pushed = 0
        self._unsettled: set[int] = set()
        self._finished = False
        self._run_ended = False
        self._failure: BaseException | None = None

    def append(self, row: object) -> None:
        if self._finished or self._run_ended:
            self._check_open()
        if self._converter.reader.append(row):
            self._hand_on()

    def extend(self, data: Any) -> None:
        # Rows are numbered as they are converted, so those that were appended must go first.
        self._hand_on()
        for part in self._converter.parts(data):
            if isinstance(part, Piece):
                self._hand_on(part)
                continue
            while self._converter.reader.extend(part):
                self._hand_on()

    def request_commit(self) -> int:
        """Returns what `wait_for_commit` takes."""
        with self._changed:
            self._hand_on()
            if self._unsettled:
                self._ready.append(Piece(commit=True))
                self._changed.notify_all()
            return self._pushed

    def wait_for_commit(self, end: int) -> None:
        with self._changed:
            self._wait_until(lambda: min(self._unsettled, default=end) >= end)

    def finish(self) -> None:
        with self._changed:
            if not self._finished:
                self._hand_on()
                self._finished = True
                self._changed.notify_all()

    def fail(self, failure: BaseException) -> None:
        """Takes no lock, since the garbage collector may call it."""
        if not self._finished:
            self._failure = failure

    def _check_open(self) -> None:
        if self._finished:
            raise UsageError("the Writer is closed")
        if self._run_ended:
            raise RunEnded

    def _wait_until(self, fact: Callable[[], bool]) -> None:
        while not fact():
            if self._run_ended:
                raise RunEnded
            if not self.started:
                raise UsageError("the Writer would wait for ever, since its graph has not started")
            self._changed.wait(POLL_SECONDS)

    def _hand_on(self, piece: Piece | None = None) -> None:
        with self._changed:
            self._check_open()
            if piece is None:
                self._take_rows()
            else:
                self._push(piece)
            # Waiting comes last, so that no piece is lost if Ctrl-C cuts it short.
            self._wait_until(lambda: len(self._ready) <= _QUEUED_PIECES)

    def _take_rows(self) -> None:
        if len(self._converter.reader):
            self._push(self._converter.take())

    def _push(self, piece: Piece) -> None:
        number = self._pushed
        self._pushed += 1

        def settle(outcome: Outcome) -> None:
            # Any other outcome fails the run, and that ends the wait.
            with self._changed:
                if outcome == "committed":
                    self._unsettled.discard(number)
                    self._changed.notify_all()

        if self._flushes:
            self._unsettled.add(number)
            piece.on_outcome = settle
        self._ready.append(piece)
        self._changed.notify_all()

    def open(self, stop: _core.Stop, resume: list[Checkpoint], creating: bool) -> SourceInfo:
        self._stop = stop
        with self._changed:
            if not self.schema and (creating or self._waits_for_schema):
                # A new table's types should come from more than the first row.
                self._wait_for_piece(linger=not creating)
                pieces = list(self._ready)
                self.schema = first_schema(pieces, self._converter.empty_schema, creating)
            return False, "", max(len(self._ready), 1) if self._finished else 0

    def next_split(self) -> Piece | None:
        with self._changed:
            self._wait_for_piece(linger=True)
            self._changed.notify_all()
            return self._ready.popleft() if self._ready else None

    def close(self) -> None:
        with self._changed:
            self._run_ended = True
            self._converter.reader.halt()
            self._ready.clear()
            self._changed.notify_all()

    def _wait_for_piece(self, linger: bool) -> None:
        while not (self._ready or self._finished or self._failure or self._stop.requested()):
            if not self._changed.wait(POLL_SECONDS) and linger and self.lingers:
                self._take_rows()
        if self._failure:
            raise self._failure
