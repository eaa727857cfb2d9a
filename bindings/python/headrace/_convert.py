"""From whatever holds rows in Python to the library's batches."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from os import PathLike
from typing import Any, Protocol, TypeAlias

from . import _core, _frames
from ._errors import InputError, UsageError
from ._records import Piece


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


Data: TypeAlias = ArrowStream | ArrowArray | Mapping[str, Iterable[Any]] | Iterable[Any]
SchemaLike: TypeAlias = Mapping[str, str] | ArrowSchema

NO_SCHEMA = _core.Schema([])


def schema_of(given: SchemaLike | None) -> _core.Schema:
    if given is None:
        return NO_SCHEMA
    if hasattr(given, "__arrow_c_schema__"):
        return _core.import_schema(given.__arrow_c_schema__())
    if not isinstance(given, Mapping) or not all(isinstance(t, str) for t in given.values()):
        raise UsageError('a schema is Arrow\'s, or a dict such as {"id": "int64", "name": "text"}')
    return _core.Schema(list(given.items()))


def names_in(given: str | Sequence[str], option: str) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"`{option}` takes a name or a list of names, not {given!r}")
    return names


def is_table(data: object) -> bool:
    if type(data) in (tuple, dict, list) or _frames.is_series(data):
        return False
    arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    return arrow or _frames.is_frame(data)


def check_data(data: object) -> None:
    if isinstance(data, io.IOBase):
        raise UsageError("an open file cannot be loaded; give its path")
    rows = isinstance(data, Iterable) and not isinstance(data, str | bytes | bytearray)
    if not rows and not is_table(data):
        hint = "; collect() it first" if hasattr(data, "collect") else ""
        hint = "; give the result of its sql()" if hasattr(data, "sql") and not hint else hint
        raise UsageError(
            f"a {type(data).__name__} is neither Arrow data, a frame, rows nor columns{hint}"
        )


def _zipped(columns: Mapping[str, Any]) -> Iterator[tuple[object, ...]]:
    lists = []
    for name, values in columns.items():
        if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
            raise UsageError(
                f"a dict is taken for columns, but {name!r} has one value; put a row in a list"
            )
        lists.append(_frames.values_of(values) if _frames.is_series(values) else values)
    if len(lengths := {len(values) for values in lists if isinstance(values, Sized)}) > 1:
        raise InputError(f"the columns have from {min(lengths)} to {max(lengths)} values")
    return zip(*lists, strict=True)


def _check_first_row(row: object) -> None:
    if isinstance(row, PathLike):
        raise UsageError("paths must come in a list; write sorted(paths)")
    if type(row) is list and row and all(isinstance(item, tuple | dict) for item in row):
        raise UsageError(
            "the first item could be one row, or a list of rows; "
            "give each row as a tuple, or join the lists with itertools.chain.from_iterable()"
        )


class Converter:
    """Converts one input, part by part, and numbers its rows."""

    def __init__(
        self, name: str, columns: Sequence[str] | None = None, schema: _core.Schema = NO_SCHEMA
    ) -> None:
        self.name = name
        self.schema = schema
        self.columns = None if columns is None else names_in(columns, "columns")
        if schema and self.columns is not None:
            raise UsageError("`schema` has names too, so leave out `columns`")
        self.reader = _core.RowReader(
            [name for name, _ in schema.fields()] if schema else self.columns, bool(schema)
        )
        self.empty_schema = schema
        """What the fields would have been, if there are no rows."""
        self.line = 1

    def take(self, reader: _core.RowReader | None = None) -> Piece:
        """The rows that have been appended to the reader."""
        return self._finished(
            (self.reader if reader is None else reader).take(self.name, self.line)
        )

    def parts(
        self, data: Any, before_table: Callable[[], None] = lambda: None
    ) -> Iterator[Piece | Iterator[Any]]:
        """Pieces, and iterators of rows that the caller must pass through `reader`."""
        check_data(data)
        # pyarrow's reader keeps a generator's exception whole only when it is iterated.
        if hasattr(data, "read_next_batch"):
            self.empty_schema = self.schema or schema_of(data.schema)
        elif is_table(data) or isinstance(data, Mapping):
            before_table()
            yield from self._table(data)
            return
        items = iter(data)
        for first in items:
            if not is_table(first):
                _check_first_row(first)
                yield itertools.chain([first], items)
                return
            before_table()
            yield from self._table(first)

    def pieces(self, data: Any) -> Iterator[Piece]:
        for part in self.parts(data):
            yield from [part] if isinstance(part, Piece) else self._rows(part, self.reader)

    def whole(self, data: Any) -> Piece:
        whole = Piece()
        for piece in self.pieces(data):
            whole.add(piece)
        return whole

    def _finished(self, piece: Piece) -> Piece:
        self.line += piece.size
        if not self.schema:
            return piece
        conformed = Piece(rejects=piece.rejects)
        for batch in piece.batches:
            conformed.add(batch.conformed(self.schema))
        return conformed

    def _rows(self, rows: Iterator[Any], reader: _core.RowReader) -> Iterator[Piece]:
        more = True
        while more:
            more = reader.extend(rows)
            if len(reader):
                yield self.take(reader)

    def _batch(self, batch: _core.Batch) -> Iterator[Piece]:
        self.empty_schema = self.schema or batch.schema()
        if len(batch):
            yield self._finished(Piece([batch.with_origin(self.name, self.line)]))

    def _table(self, table: Any) -> Iterator[Piece]:
        frame = _frames.with_index(table) if _frames.is_frame(table) else None
        if frame is not None and _frames.names_of(frame) is None:
            yield from self._rows(_frames.rows_of(frame), _core.RowReader(self.columns, False))
        elif self.columns is not None:
            raise UsageError("`columns` is for rows; this data has names, which `rename` changes")
        elif frame is not None:
            if (arrow := _frames.as_arrow(frame)) is not None:
                yield from self._table(arrow)
            else:
                yield from self._frame_by_rows(frame)
        elif _frames.has_polars_objects(table):
            yield from self._rows(table.iter_rows(), _core.RowReader(table.columns, False))
        elif isinstance(getattr(table, "_native", None), _core.Batch):
            yield from self._batch(table._native)
        elif hasattr(table, "__arrow_c_stream__"):
            stream = _core.arrow_source(table, self.name, False)
            self.empty_schema = self.schema or stream.schema()
            while (batch := stream.next_batch()) is not None:
                yield from self._batch(batch)
        elif hasattr(table, "__arrow_c_array__"):
            yield from self._batch(_core.import_batch(*table.__arrow_c_array__()))
        elif table:
            reader = _core.RowReader(names_in(list(table), "data"), False)
            yield from self._rows(_zipped(table), reader)

    def _frame_by_rows(self, frame: Any) -> Iterator[Piece]:
        names, types = _frames.names_of(frame) or [], _frames.types_of(frame)
        self.empty_schema = self.schema or schema_of(dict.fromkeys(names, "text") | types)
        hints = NO_SCHEMA if self.schema else schema_of(types)
        for piece in self._rows(_frames.rows_of(frame), _core.RowReader(names, False)):
            piece.batches = [
                each.with_schema(each.schema().hinted(hints)) for each in piece.batches
            ]
            yield piece
