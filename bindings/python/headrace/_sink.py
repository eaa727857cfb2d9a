"""Sinks written in Python, and those that keep rows in memory."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from . import _core
from ._batch import Batch
from ._errors import UsageError
from ._operator import checked_function, name_of
from ._records import Checkpoint, Reject, Report


class Slot:
    """One writer into a sink. Its calls come from various threads, but never two at once.

    A transaction is `begin`, any number of `write`, `store` under a label, `prepare` and
    `commit`. After an exception, the next call is `abort`.
    """

    def begin(self) -> None:
        """Starts a transaction."""

    def write(self, batch: Batch) -> Iterable[Reject] | None:
        """Every row counts as loaded, except those that it returns, from `Batch.reject`."""
        raise UsageError(f"{type(self).__name__} must override write()")

    def store(self, checkpoints: list[Checkpoint]) -> None:
        """Writes these into the open transaction, each in place of the last for its split."""
        raise UsageError(f"{type(self).__name__} must override store() to take a label")

    def prepare(self) -> None:
        """Does everything that can fail, short of committing. May be called more than once."""

    def commit(self) -> None:
        """Raises InDoubtError if it cannot tell whether it committed."""

    def abort(self) -> None:
        """Undoes what has been written since `begin`."""


class Sink:
    """A destination. Override `make_slot`."""

    max_slots: int | None = None
    """How many slots may write side by side."""
    ordered: bool = False
    """Rows must come in input order, which means one slot."""

    @property
    def name(self) -> str:
        """What errors and logs call it."""
        return type(self).__name__

    def stored(self, label: str) -> Iterable[Checkpoint] | None:
        """Override it and `Slot.store` to take a `label`. Called first, and before each retry.

        Returns the last committed checkpoint of each split under that label, unchanged.
        """
        return None

    def plan(self, schema: dict[str, str]) -> None:
        """Hears what is coming, again before each retry. The schema is empty if it is not known."""

    def make_slot(self) -> Slot:
        """Called once for each slot."""
        raise UsageError(f"{self.name} must override make_slot()")

    def close(self, succeeded: bool, report: Report) -> None:
        """Called once, after the last slot is gone."""

    def _as_native(self) -> _core.Sink:
        return _core.python_sink(_SinkAdapter(self))

    def _creates(self) -> bool:
        return False


class NativeSink(Sink):
    """The library calls none of its Python methods, so overriding them would do nothing."""

    def __init_subclass__(cls) -> None:
        if NativeSink not in cls.__bases__:
            raise TypeError(f"{cls.__name__} must derive from Sink, not from a built-in sink")


class MemorySink(NativeSink):
    """Keeps what is committed to it, in input order."""

    def __init__(self) -> None:
        self._native = _core.MemorySink()

    def batches(self) -> list[Batch]:
        """What has been committed so far."""
        return [Batch(batch) for batch in self._native.batches()]

    def rows(self) -> list[tuple[Any, ...]]:
        """The same, as tuples."""
        return [row for batch in self.batches() for row in batch.rows()]

    def _as_native(self) -> _core.Sink:
        return self._native


class Discard(NativeSink):
    """Counts rows, and keeps none."""

    def _as_native(self) -> _core.Sink:
        return _core.discard()


class FunctionSink(Sink, Slot):
    ordered = True

    def __init__(self, function: Callable[[Batch], object]) -> None:
        self._function = function

    @property
    def name(self) -> str:
        return name_of(self._function)

    def make_slot(self) -> Slot:
        return self

    def write(self, batch: Batch) -> None:
        result = self._function(batch)
        if inspect.isgenerator(result) or inspect.isawaitable(result):
            raise UsageError(f"{self.name} did not run, since it yields or has to be awaited")


class _SinkAdapter:
    def __init__(self, sink: Sink) -> None:
        self.name = sink.name
        self.close = sink.close
        self._sink = sink

    def stored(self, label: str) -> list[Checkpoint] | None:
        checkpoints = self._sink.stored(label)
        if checkpoints is None and type(self._sink).stored is not Sink.stored:
            raise UsageError("stored() must return checkpoints; for a new label, an empty list")
        return None if checkpoints is None else list(checkpoints)

    def plan(self, schema: _core.Schema) -> tuple[int, bool]:
        self._sink.plan(dict(schema.fields()))
        return self._sink.max_slots or 0, bool(self._sink.ordered)

    def make_slot(self) -> _SlotAdapter:
        return _SlotAdapter(self._sink.make_slot())


class _SlotAdapter:
    def __init__(self, slot: Slot) -> None:
        steps = (slot.begin, slot.prepare, slot.commit, slot.abort)
        self.begin, self.prepare, self.commit, self.abort = (
            checked_function(step, "make_slot") for step in steps
        )
        self._slot = slot

    def store(self, checkpoints: list[Checkpoint]) -> None:
        checked_function(self._slot.store, "make_slot")(checkpoints)

    def write(self, batch: _core.Batch) -> list[Reject]:
        rejects = list(self._slot.write(Batch(batch)) or ())
        if len(rejects) > len(batch) or not all(isinstance(row, Reject) for row in rejects):
            raise UsageError("write() must return None, or a Reject for each row that it refused")
        return rejects
