from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from . import _core, _options
from ._errors import UsageError
from ._postgres import Postgres
from ._records import JobStatus, Latency, Reject, Report
from ._sink import Sink

_KEPT_BESIDE_OTHERS = 1000


class Rejects:
    """Hears of one job's rejects, and passes them on."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        path = settings.get("reject_file")
        if not isinstance(path, str | os.PathLike | None):
            raise UsageError(f"`reject_file` takes a path, not {path!r}")
        self._path = os.fsencode(path or "")
        self._callback = settings.get("on_reject")
        if self._callback is not None and not callable(self._callback):
            raise UsageError(f"`on_reject` takes a function, not {self._callback!r}")
        self._keeps_all = not (self._path or self._callback or "reject_sink" in settings)
        self._kept: list[Reject] = []

    def __call__(self, reject: Reject) -> None:
        if self._keeps_all or len(self._kept) < _KEPT_BESIDE_OTHERS:
            self._kept.append(reject)
        if self._callback:
            self._callback(reject)

    def file(self, inputs: list[bytes]) -> _core.RejectFile | None:
        """Opens the reject file, if there is one. Raises if it is among the inputs."""
        return _core.RejectFile(self._path, inputs) if self._path else None

    def in_order(self) -> list[Reject]:
        return sorted(self._kept, key=lambda reject: (reject.input, reject.line))


class Job:
    """The loading of one sink. Any thread may use it, before, during and after the run."""

    def __init__(
        self, _stream: _core.Stream, _sink: Sink, _given: Mapping[str, object], _files: list[bytes]
    ) -> None:
        settings = _options.part(_given, _options.JobOptions)
        given = _options.for_library(settings)
        self._rejects = Rejects(settings)
        self._labelled = "label" in settings
        commits_early = "commit_every" in settings or "commit_interval" in settings
        self._shows_rows_early = commits_early or not isinstance(_sink, Postgres)
        self._sink = _sink
        reject_sink = settings.get("reject_sink")
        if not isinstance(reject_sink, Sink | None):
            raise UsageError("`reject_sink` takes a Sink")
        self._native = _stream.to(
            _sink._as_native(),
            given,
            self._rejects,
            self._rejects.file(_files),
            None if reject_sink is None else reject_sink._as_native(),
        )

    def report(self) -> Report:
        """The job's counters, and its rejects so far."""
        return replace(self._native.report(), rejects=self._rejects.in_order())

    def status(self) -> JobStatus:
        """How its controls stand, and how it is keeping up."""
        return self._native.status()

    def latency(self, window: float | timedelta = 60) -> Latency:
        """Over the commits of the last `window` seconds, up to a minute and 4,096 of them."""
        return self._native.latency(_options.milliseconds("window", window))

    def pause(self) -> None:
        """Stops taking rows, which holds the sources back.

        A job that commits along the way commits what it has; any other keeps its transactions open.
        """
        self._native.pause()

    def wait_until_paused(self, timeout: float | timedelta | None = None) -> bool:
        """Waits for the slots to have done what `pause` asks, and returns whether they have."""
        limit = _options.patience(timeout)
        deadline = time.monotonic() + limit
        # In short steps, so that Ctrl-C is heard.
        while not self._native.wait_until_paused(20 if limit else 0):
            if time.monotonic() >= deadline or not self.status().paused:
                return False
        return True

    def resume(self) -> bool:
        """Takes rows again. Returns False if it was not paused."""
        return self._native.resume()

    def resize(self, slots: int) -> None:
        """Spreads further rows over this many slots. A job that keeps order ignores it."""
        _options.for_library({"parallel": slots})
        self._native.resize(slots)

    def set_interval(self, interval: float | timedelta) -> None:
        """Changes `commit_interval`. A job that commits only at the end refuses."""
        self._native.set_interval(_options.milliseconds("commit_interval", interval))

    def set_auto_tune(self, on: bool) -> None:
        """Has the job find its number of slots from the measured throughput."""
        self._native.set_auto_tune(_options.flag("auto_tune", on))

    def set_high_water_mark(self, percent: float) -> None:
        """Auto-tuning adds slots only while the pressure is above this. 0 is no mark."""
        self._native.set_high_water_mark(percent)
