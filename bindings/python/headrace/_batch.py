from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _core
from ._convert import Converter
from ._errors import UsageError
from ._records import Reject


class Batch:
    """Immutable columns of equal length, as operators and sinks are given them.

    `pyarrow.record_batch(batch)` and `polars.DataFrame(batch)` take it. Its own methods need
    neither, and keep each row's origin, so that a later error names the right line.
    """

    __slots__ = ("_native",)

    def __init__(self, _native: _core.Batch) -> None:
        if not isinstance(_native, _core.Batch):
            raise UsageError("only a graph makes a Batch; give rows, columns or Arrow data instead")
        self._native = _native

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} rows: {self.schema}>"

    @property
    def schema(self) -> dict[str, str]:
        """Each field's type. Those of a CSV file are all "text"."""
        return dict(self._native.schema().fields())

    @property
    def target(self) -> str | None:
        """The table that the rows are for, unless that is the sink's first."""
        return self._native.target() or None

    @property
    def operations(self) -> list[str] | None:
        """What each row does, if the rows are changes.

        That is "insert", "update" or "delete". Kafka also gives "patch" and "move", which are
        updates of some fields, and "truncate".
        """
        return self._native.operations()

    @property
    def old_key(self) -> Batch | None:
        """Each row's key as it was, if some change alters one. Unchanged parts are absent."""
        key = self._native.old_key()
        return None if key is None else Batch(key)

    def is_absent(self, row: int, field: str) -> bool:
        """Whether the input did not mention that value at all. It reads as None, but is no NULL."""
        return self._native.is_absent(self._native.schema().index_of(field), self._checked(row))

    def __getitem__(self, field: str) -> list[Any]:
        """One field's values. What Python's types cannot hold comes as text."""
        if not isinstance(field, str):
            raise TypeError("a Batch is indexed by the name of a field; see slice() and take()")
        return self._native.values(self._native.schema().index_of(field))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row, as a dict."""
        names = [name for name, _ in self._native.schema().fields()]
        if len(set(names)) < len(names):
            raise UsageError("two fields have one name, so a row cannot be a dict; use rows()")
        return (dict(zip(names, row, strict=True)) for row in self.rows())

    def rows(self) -> list[tuple[Any, ...]]:
        """Each row, as a tuple."""
        fields = range(len(self._native.schema()))
        return list(zip(*map(self._native.values, fields), strict=True))

    def line(self, row: int) -> int:
        """The row's line in its file, or else its number in the input; from 1."""
        return self._native.line(self._checked(row))

    def reject(self, row: int, error: str, column: str | None = None) -> Reject:
        """A record of the row, with its origin and raw text, for `Output.reject`."""
        return self._native.reject(self._checked(row), error, column or "")

    def slice(self, offset: int, length: int | None = None) -> Batch:
        """At most `length` rows, from `offset` on."""
        rows = range(len(self))[offset:][:length]
        return Batch(self._native.slice(rows.start, len(rows)))

    def take(self, rows: Iterable[int]) -> Batch:
        """The rows with these indexes, in that order."""
        return Batch(self._native.take([self._checked(row) for row in rows]))

    def filter(self, keep: Iterable[object]) -> Batch:
        """The rows for which `keep` has a true value."""
        pairs = zip(range(len(self)), _plain(keep), strict=True)
        return Batch(self._native.take([row for row, wanted in pairs if wanted]))

    def with_columns(self, columns: Mapping[str, Iterable[Any]]) -> Batch:
        """Adds these fields, or replaces those of the same names."""
        values = {name: _plain(column) for name, column in columns.items()}
        if any(len(column) != len(self) for column in values.values()):
            raise UsageError(f"each column needs {len(self)} values")
        if not values or not len(self):
            extra = _core.Batch(_core.Schema([(name, "text") for name in values]))
            return Batch(self._native.joined(extra))
        reader = _core.RowReader(list(values), False)
        for row in zip(*values.values(), strict=True):
            reader.append(row)
        piece = Converter("columns").take(reader)
        for bad in piece.rejects:
            _core.fail_for(self.reject(bad.line - 1, bad.error, bad.column))
        if len(piece.batches) > 1:
            raise UsageError("a column mixes bytes, lists or dicts with values of another type")
        return Batch(self._native.joined(piece.batches[0]))

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._native.export()

    def _checked(self, row: int) -> int:
        try:
            return range(len(self))[operator.index(row)]
        except IndexError:
            raise IndexError(f"there is no row {row} in a batch of {len(self)}") from None


def _plain(values: Any) -> list[Any]:
    # A pyarrow scalar is true even if its value is false.
    return list(values.to_pylist() if hasattr(values, "to_pylist") else values)
