"""Frames whose own Arrow export will not do.

That of pandas adds the index as a field and fails on odd objects; Polars gives their addresses.
"""

from __future__ import annotations

import importlib.util
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ._errors import InputError

_SLICE_ROWS = 4096
_FIRST_ROWS = 100
# For these, pyarrow's conversion changes no value.
_PLAIN_OBJECTS = ("string", "bytes", "boolean", "empty")


def is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def is_series(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series)


def has_polars_objects(data: Any) -> bool:
    polars = sys.modules.get("polars")
    return (
        polars is not None and isinstance(data, polars.DataFrame) and polars.Object in data.dtypes
    )


def with_index(frame: Any) -> Any:
    """The levels of the index that have a name become columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def has_range_index(schema: Any) -> bool:
    """Whether an Arrow schema's metadata may hold a named index, which counts all of the rows."""
    described = getattr(schema, "pandas_metadata", None) or {}
    levels = described.get("index_columns", ())
    return any(isinstance(level, dict) and level.get("name") is not None for level in levels)


def names_of(frame: Any) -> list[str] | None:
    """None if the columns are just numbered."""
    names = list(frame.columns)
    if names == list(range(len(names))):
        return None
    levels = (name if isinstance(name, tuple) else (name,) for name in names)
    return ["_".join(str(level) for level in name if level != "") for name in levels]


def types_of(frame: Any) -> dict[str, str]:
    """What the dtypes say, for the columns that have one of NumPy's kinds."""
    types = {}
    for name, dtype in zip(names_of(frame) or (), frame.dtypes, strict=False):
        bits = 8 * getattr(dtype, "itemsize", 0) * (2 if dtype.kind == "u" else 1)
        if dtype.kind in "iu":
            types[name] = f"int{max(bits, 16)}" if bits <= 64 else "decimal(0)"
        elif dtype.kind == "f":
            types[name] = "float32" if bits <= 32 else "float64"
        elif dtype.kind == "M" and str(dtype).startswith("datetime64"):
            types[name] = "timestamptz" if getattr(dtype, "tz", None) else "timestamp"
        elif dtype.kind in "bm":
            types[name] = "boolean" if dtype.kind == "b" else "interval"
    return types


def _has_odd_objects(column: Any) -> bool:
    import pandas

    return column.dtype == object and pandas.api.types.infer_dtype(column) not in _PLAIN_OBJECTS


def begins_plainly(frame: Any) -> bool:
    """The first values settle most frames without a look at all of them."""
    return not any(map(_has_odd_objects, columns_of(frame.iloc[:_FIRST_ROWS])))


def _has_geometries(column: Any) -> bool:
    return str(column.dtype) == "geometry"


def _crs_name(column: Any) -> str | None:
    """A name such as EPSG:4326 if the coordinate system has one, and otherwise its description."""
    if (crs := column.array.crs) is None:
        return None
    authority = crs.to_authority("EPSG") or crs.to_authority()
    return ":".join(authority) if authority else str(crs.to_json())


def _field_of(name: str, column: Any, array: Any) -> object:
    import pyarrow

    if not _has_geometries(column):
        return pyarrow.field(name, array.type)
    described = {
        "ARROW:extension:name": "geoarrow.wkb",
        "ARROW:extension:metadata": json.dumps({"crs": _crs_name(column)}),
    }
    return pyarrow.field(name, array.type, metadata=described)


def _with_srid(column: Any) -> Any:
    """Rows have no metadata, so each geometry must carry the code of its coordinate system."""
    import shapely

    if (crs := column.array.crs) is None:
        return column.array
    srid = 4326 if crs.to_authority() == ("OGC", "CRS84") else crs.to_epsg()
    if srid is None:
        raise InputError(f"the coordinate system of {column.name!r} has no EPSG code")
    return shapely.set_srid(column.array, srid)


def _as_array(column: Any) -> Any:
    import pyarrow

    if _has_geometries(column):
        import shapely

        return pyarrow.array(shapely.to_wkb(column.array, flavor="iso"), pyarrow.binary())
    if _has_odd_objects(column.iloc[:_FIRST_ROWS]) or _has_odd_objects(column):
        return None
    try:
        array = pyarrow.array(column, from_pandas=True)
    except (pyarrow.ArrowException, UnicodeError):
        return None
    # Periods and intervals would be loaded as the numbers that they are stored as.
    kind = getattr(array.type, "value_type", array.type)
    return None if getattr(kind, "extension_name", "").startswith("pandas.") else array


def as_arrow(frame: Any) -> tuple[object, dict[str, Any]] | None:
    """A table that shares the frame's memory, and the columns that it has only NULLs for.

    None if the whole frame has to go row by row.
    """
    names = names_of(frame)
    if not names or len(set(names)) < len(names) or importlib.util.find_spec("pyarrow") is None:
        return None
    import pyarrow

    arrays, fields, odd = [], [], {}
    for name, (_, column) in zip(names, frame.items(), strict=True):
        if (array := _as_array(column)) is None:
            array, odd[name] = pyarrow.nulls(len(frame)), column
        arrays.append(array)
        fields.append(_field_of(name, column, array))
    return pyarrow.Table.from_arrays(arrays, schema=pyarrow.schema(fields)), odd


def values_of(column: Any) -> list[object]:
    """With None for whatever pandas takes for missing."""
    if _has_geometries(column):
        values = list(_with_srid(column))
    elif str(column.dtype).lower() == "float32":
        values = list(column.array)
    elif str(column.dtype).startswith(("datetime64[s", "datetime64[ms", "datetime64[us")):
        values = list(column.array.to_pydatetime())
    else:
        values = column.tolist()
    for row in column.isna().to_numpy().nonzero()[0].tolist():
        values[row] = None
    return values


def rows_of(columns: Sequence[Any]) -> Iterator[tuple[object, ...]]:
    """For a reader that takes NaN for NULL."""
    for first in range(0, len(columns[0]) if columns else 0, _SLICE_ROWS):
        parts = (column.iloc[first : first + _SLICE_ROWS] for column in columns)
        lists = (part.tolist() if part.dtype == object else values_of(part) for part in parts)
        yield from zip(*lists, strict=True)


def columns_of(frame: Any) -> list[Any]:
    return [column for _, column in frame.items()]
