"""From whatever holds rows in Python to the library's batches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import _core, _frames
from ._data import NO_SCHEMA, check_data, check_first_row, is_table, names_in, schema_of, zipped
from ._errors import UsageError
from ._records import Piece


def _frame_reader(names: Sequence[str] | None) -> _core.RowReader:
    reader = _core.RowReader(names, False)
    reader.take_nan_for_null()
    return reader


def rows_beside(part: _core.Batch, whole: _core.Batch, first_line: int) -> _core.Batch:
    """The rows of `whole` that have the lines of `part`, if its first is on `first_line`."""
    start, last = part.line(0) - first_line, part.line(len(part) - 1) - first_line
    if last - start < len(part):
        return whole.slice(start, len(part))
    return whole.take([part.line(row) - first_line for row in range(len(part))])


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
        if hasattr(data, "read_next_batch") and not _frames.has_range_index(data.schema):
            self.empty_schema = self.schema or schema_of(data.schema)
        elif is_table(data) or isinstance(data, Mapping):
            before_table()
            yield from self._table(data)
            return
        items = iter(data)
        for first in items:
            if not is_table(first):
                check_first_row(first)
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
            yield from self._rows(
                _frames.rows_of(_frames.columns_of(frame)), _frame_reader(self.columns)
            )
        elif self.columns is not None:
            raise UsageError("`columns` is for rows; this data has names, which `rename` changes")
        elif frame is not None:
            arrow = _frames.as_arrow(frame)
            yield from self._frame(*arrow) if arrow else self._frame_by_rows(frame)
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
            yield from self._rows(zipped(table), reader)

    def _frame(self, table: object, odd: Mapping[str, Any]) -> Iterator[Piece]:
        if not odd:
            yield from self._table(table)
            return
        stream = _core.arrow_source(table, self.name, False)
        self.empty_schema = self.schema or stream.schema()
        rows, reader = _frames.rows_of(list(odd.values())), _frame_reader(list(odd))
        while (plain := stream.next_batch()) is not None:
            first_line, its_rows = self.line, itertools.islice(rows, len(plain))
            while reader.extend(its_rows) or len(reader):
                piece = reader.take(self.name, self.line)
                piece.batches = [
                    rows_beside(batch, plain, first_line).joined(batch).with_origin_of(batch)
                    for batch in piece.batches
                ]
                yield self._finished(piece)

    def _frame_by_rows(self, frame: Any) -> Iterator[Piece]:
        names, types = _frames.names_of(frame) or [], _frames.types_of(frame)
        self.empty_schema = self.schema or schema_of(dict.fromkeys(names, "text") | types)
        hints = NO_SCHEMA if self.schema else schema_of(types)
        for piece in self._rows(_frames.rows_of(_frames.columns_of(frame)), _frame_reader(names)):
            piece.batches = [
                each.with_schema(each.schema().hinted(hints)) for each in piece.batches
            ]
            yield piece
