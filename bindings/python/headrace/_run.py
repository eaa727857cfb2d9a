"""A running graph, and what becomes of it on Ctrl-C, at exit and after a fork."""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from . import _core, _options
from ._errors import Error, UsageError, add_note
from ._job import Job, Rejects
from ._log import logger
from ._records import Report

# How long a cancelled run may take to end. Only a callback that hangs, or a commit, takes longer.
_PATIENCE_SECONDS = 5.0

# A run goes on when its handle is dropped, as a thread does.
_unsettled: set[Run] = set()


class Run:
    """A running graph. Any thread may use it.

    As a context manager it waits for the end, or cancels the run if the block raises.
    """

    def __init__(
        self, _native: _core.Run, _jobs: Sequence[Job], _rejects: Rejects | None = None
    ) -> None:
        self._native: _core.Run | None = _native
        self._rejects = _rejects
        self._jobs = _jobs
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._report = Report()
        self._failure: BaseException | None = None
        for other in list(_unsettled):
            other._ended_within(0)
        _unsettled.add(self)

    def __enter__(self) -> Run:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        if failure is None:
            self.wait()
        else:
            self._abandon(failure)

    @property
    def done(self) -> bool:
        """Whether the run has ended, in any way."""
        return self._ended_within(0)

    def progress(self) -> Report:
        """The counters of all jobs, added up."""
        native = self._own_native()
        return native.progress() if native else self._report

    def cancel(self) -> None:
        """Rolls back what is not committed. Returns at once; a commit under way may finish."""
        if native := self._own_native():
            native.cancel()

    def wait(self, timeout: float | timedelta | None = None) -> Report:
        """Waits for the end, and raises what made the run fail. Ctrl-C cancels the run.

        After `timeout` seconds it raises TimeoutError, and the run goes on.
        """
        limit = _options.patience(timeout)
        with self._interruptible():
            ended = self._ended_within(limit)
        if not ended:
            raise TimeoutError(f"the run has not ended within {limit:g} s")
        if self._failure:
            raise self._failure
        return self._report

    def _own_native(self) -> _core.Run | None:
        if self._native and self._process != os.getpid():
            raise UsageError("this was started before a fork, and works only in the parent")
        return self._native

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        try:
            yield
        except BaseException as interruption:
            self._abandon(interruption)
            raise

    def _abandon(self, reason: BaseException) -> None:
        """Cancels the run, and notes on the exception what became of the rows."""
        if self._process != os.getpid():
            return
        self.cancel()
        ended = self._ended_within(_PATIENCE_SECONDS)
        if reason is self._failure:
            return
        report = self.progress()
        rows = "row was" if report.rows_loaded == 1 else "rows were"
        effect = f"{report.rows_loaded:,} {rows} committed"
        if report.rows_unknown:
            effect += f", and {report.rows_unknown:,} more may have been"
        if not ended:
            effect += " so far; the run is still in a callback or a commit"
        if report.rows_loaded or report.rows_unknown or not ended:
            logger.warning("the run was interrupted, and %s", effect)
        else:
            effect = "nothing was committed"
        add_note(reason, f"headrace: {effect}.")

    def _ended_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while native := self._own_native():
            left = deadline - time.monotonic()
            # In short waits, between which Python handles signals.
            if native.wait_for(math.ceil(1000 * min(max(left, 0), 0.05))):
                self._settle(native)
            elif left <= 0:
                return False
        return True

    def _settle(self, native: _core.Run) -> None:
        with self._lock:
            if self._native is None:
                return
            self._failure = native.failure()
            rejects = []
            for job in self._jobs:
                rejects += job._rejects.in_order()
            if self._rejects:
                rejects = self._rejects.in_order()
            self._report = replace(native.progress(), rejects=rejects)
            if isinstance(self._failure, Error):
                self._failure.report = self._report
            # The garbage collector cannot see the callbacks that the native run holds.
            self._native = None
            _unsettled.discard(self)


def _cancel_all() -> None:
    runs = [run for run in list(_unsettled) if not run.done]
    for run in runs:
        logger.warning("a run has not ended at exit, so it is cancelled")
        run.cancel()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with suppress(KeyboardInterrupt):
        for run in runs:
            run._ended_within(deadline - time.monotonic())


atexit.register(_cancel_all)
os.register_at_fork(after_in_child=_unsettled.clear)
