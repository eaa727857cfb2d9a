"""pandas' frames. Their own Arrow export adds the index as a field, and fails on odd objects."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

_SLICE_ROWS = 4096
# For these, pyarrow's conversion changes no value.
_PLAIN_OBJECTS = ("string", "bytes", "boolean", "empty")


def is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def with_index(frame: Any) -> Any:
    """The levels of the index that have a name become columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def names_of(frame: Any) -> list[str] | None:
    """None if the columns are just numbered."""
    names = list(frame.columns)
    return None if names == list(range(len(names))) else [str(name) for name in names]


def as_arrow(frame: Any) -> object | None:
    """A table that shares the frame's memory, or None if the frame has to go row by row."""
    names = names_of(frame)
    if names is None or importlib.util.find_spec("pyarrow") is None:
        return None
    import pandas
    import pyarrow

    arrays = []
    for _, column in frame.items():
        if column.dtype == object and pandas.api.types.infer_dtype(column) not in _PLAIN_OBJECTS:
            return None
        try:
            arrays.append(pyarrow.array(column, from_pandas=True))
        except (pyarrow.ArrowException, UnicodeError):
            return None
        # Periods and intervals would be loaded as the numbers that they are stored as.
        kind = getattr(arrays[-1].type, "value_type", arrays[-1].type)
        if getattr(kind, "extension_name", "").startswith("pandas."):
            return None
    table: object = pyarrow.Table.from_arrays(arrays, names)
    return table


def _values(column: Any) -> list[object]:
    if str(column.dtype).lower() == "float32":
        values = list(column.array)
    elif column.dtype.kind == "M" and getattr(column.dtype, "unit", "") in ("s", "ms", "us"):
        values = list(column.array.to_pydatetime())
    else:
        values = column.tolist()
    for row in column.isna().to_numpy().nonzero()[0].tolist():
        values[row] = None
    return values


def rows_of(frame: Any) -> Iterator[tuple[object, ...]]:
    for first in range(0, len(frame), _SLICE_ROWS):
        part = frame.iloc[first : first + _SLICE_ROWS]
        yield from zip(*(_values(column) for _, column in part.items()), strict=True)
