"""Operators written in Python."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import _core
from ._batch import Batch
from ._convert import Converter, rows_beside
from ._data import NO_SCHEMA, Data, SchemaLike, names_in, schema_of
from ._errors import UsageError, add_note
from ._function_state import SharedState, changeable_parts
from ._records import Piece, Reject


class Output:
    """Where an operator puts its results."""

    def __init__(self, _adapter: OperatorAdapter, _given: _core.Batch | None) -> None:
        self._adapter = _adapter
        self._given = _given
        self._piece = Piece()
        self._skipped = 0

    def emit(self, data: Data) -> None:
        """Passes on a Batch, a list of rows, a dict of columns, a frame or Arrow data.

        A Batch keeps its rows' origins. Other data gets those of the input if it has as many rows.
        """
        self._piece.add(self._adapter.convert(data, self._given))

    def reject(self, reject: Reject) -> None:
        """Sets a row aside. It counts against `max_errors`. See `Batch.reject`."""
        self._piece.rejects.append(reject)

    def skip(self, rows: int = 1) -> None:
        """Accounts for rows that were left out on purpose."""
        if rows < 0:
            raise UsageError(f"{rows} rows cannot be skipped")
        self._skipped += rows


class Operator:
    """Turns batches into batches. Each lane has an instance of its own, and so needs no locks."""

    partition_key: str | Sequence[str] = ()
    """Rows that are equal in these fields all reach the same instance, in input order."""
    has_state: bool = True
    """False if what it makes of a batch depends on no other. Otherwise a run that resumes must
    bring its state back: by `restore`, or else by reading the input through it again."""

    @property
    def name(self) -> str:
        """What errors and logs call it."""
        return type(self).__name__

    def open(self, schema: dict[str, str]) -> SchemaLike | None:
        """Hears the input's schema, before the first batch and whenever it changes.

        May return the output's. Then results are converted to it, and checked before rows flow.
        """
        return None

    def process(self, batch: Batch, out: Output) -> None:
        """Emits, rejects or skips each row, or holds it back for `flush`."""
        raise UsageError(f"{self.name} must override process()")

    def flush(self, out: Output) -> None:
        """Emits whatever is held back. Called before a checkpoint passes, and at the end."""

    def save(self) -> str | None:
        """Its state, to commit with the checkpoint that is passing. Always give one, or never."""
        return None

    def restore(self, state: str) -> None:
        """Called on a new instance, before `open`."""


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def checked_function(given: Any, method: str) -> Any:
    if not callable(given):
        raise UsageError(f"{method}() takes a function, not a {type(given).__name__}")
    if inspect.iscoroutinefunction(given) or inspect.isasyncgenfunction(given):
        raise UsageError(f"{method}() cannot await {name_of(given)}")
    return given


class Transform(Operator):
    def __init__(self, function: Callable[..., Data], args: Sequence[object]) -> None:
        self._function, self._args = function, args
        self.has_state = bool(changeable_parts((function, *args)))

    @property
    def name(self) -> str:
        return name_of(self._function)

    def process(self, batch: Batch, out: Output) -> None:
        result = self._function(batch, *self._args)
        if result is None:
            raise UsageError(f"{self.name} returned None; to drop every row, return []")
        out.emit(result)
        out.skip(max(len(batch) - out._piece.size, 0))


@dataclass
class Step:
    """What all instances of one operator share."""

    make: Callable[[], Operator]
    schema: _core.Schema = NO_SCHEMA
    feeds_new_table: bool = False
    remembers_lost_rows: bool = False

    def __post_init__(self) -> None:
        self.shared = SharedState(self.make)

    def __call__(self) -> OperatorAdapter:
        return OperatorAdapter(self)


class OperatorAdapter:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._operator = step.make()
        self.name = self._operator.name
        key = self._operator.partition_key
        self.partition_key = names_in(key, "partition_key") if key else []
        self.has_state = bool(self._operator.has_state)
        self.save, self.restore = self._operator.save, self._operator.restore
        self._input = self._declared = NO_SCHEMA
        self._converter = Converter(self.name)

    def open(self, schema: _core.Schema) -> _core.Schema:
        returned = schema_of(self._operator.open(dict(schema.fields())))
        declared = self._step.schema or returned
        self._input = schema
        self._declared = declared.descended_from(schema) if declared else NO_SCHEMA
        self._converter = Converter(self.name, schema=self._declared)
        return self._declared if declared or not self._step.feeds_new_table else self._probe()

    def process(self, batch: _core.Batch) -> tuple[Piece, int]:
        return self._gathered(self._operator.process, Batch(batch), Output(self, batch))

    def flush(self) -> tuple[Piece, int]:
        return self._gathered(self._operator.flush, Output(self, None))

    def _gathered(self, method: Callable[..., object], *args: Any) -> tuple[Piece, int]:
        if method(*args) is not None:
            raise UsageError(f"{name_of(method)}() must not return or yield; call out.emit()")
        out: Output = args[-1]
        if self._step.remembers_lost_rows and (out._skipped or out._piece.rejects):
            raise UsageError(
                f"{self.name} dropped rows that it may have seen before the load started again; "
                "keep its state in an Operator, made in __init__, so that a retry renews it"
            )
        return out._piece, out._skipped

    def before_retry(self) -> None:
        self._step.remembers_lost_rows = self._step.shared.may_have_changed()

    def convert(self, data: Data, given: _core.Batch | None) -> Piece:
        if isinstance(data, Batch):
            batch = data._native
            return batch.conformed(self._declared) if self._declared else Piece([batch])
        first_line = self._converter.line
        piece = self._converter.whole(data)
        if not self._declared:
            piece.batches = [
                batch.with_schema(batch.schema().descended_from(self._input))
                for batch in piece.batches
            ]
        if given is None:
            return piece
        piece.batches = [batch.with_target(given.target()) for batch in piece.batches]
        return _with_origins(piece, first_line, given) if piece.size == len(given) else piece

    def _probe(self) -> _core.Schema:
        """A table is made before rows flow, so another instance is shown an empty batch."""
        advice = f"`create` needs the fields that {self.name} gives; pass `schema` to then()"
        probe = OperatorAdapter(replace(self._step, feeds_new_table=False))
        try:
            probe.open(self._input)
            batches = probe.process(_core.Batch(self._input))[0].batches + probe.flush()[0].batches
        except Exception as failure:
            add_note(failure, f"headrace: it was tried on an empty batch, because {advice}.")
            raise
        schema = batches[0].schema() if batches else probe._converter.empty_schema
        if not schema:
            raise UsageError(advice)
        self._declared = schema.descended_from(self._input)
        return self._declared


def _with_origins(piece: Piece, first_line: int, given: _core.Batch) -> Piece:
    """Row n of the result stands for row n of the input."""
    batches = [
        batch.with_origin_of(rows_beside(batch, given, first_line))
        for batch in filter(len, piece.batches)
    ]
    rejects = [
        given.reject(bad.line - first_line, bad.error, bad.column or "") for bad in piece.rejects
    ]
    return Piece(batches, rejects)
