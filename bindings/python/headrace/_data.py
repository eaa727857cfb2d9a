"""The forms that data and schemas may have, and the look-alikes that are refused."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from os import PathLike
from typing import Any, Protocol, TypeAlias

from . import _core, _frames
from ._errors import InputError, UsageError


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
    rows = isinstance(data, Iterable) and not isinstance(data, str | bytes | bytearray)
    if not rows and not is_table(data):
        hint = "; collect() it first" if hasattr(data, "collect") else ""
        hint = "; give the result of its sql()" if hasattr(data, "sql") and not hint else hint
        raise UsageError(
            f"a {type(data).__name__} is neither Arrow data, a frame, rows nor columns{hint}"
        )


def zipped(columns: Mapping[str, Any]) -> Iterator[tuple[object, ...]]:
    lists = []
    for name, values in columns.items():
        if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
            raise UsageError(
                f"a dict is read as columns, but {name!r} is a single value; for one row, use [row]"
            )
        lists.append(_frames.values_of(values) if _frames.is_series(values) else values)
    if len(lengths := {len(values) for values in lists if isinstance(values, Sized)}) > 1:
        raise InputError(f"the columns have from {min(lengths)} to {max(lengths)} values")
    return zip(*lists, strict=True)


def check_first_row(row: object) -> None:
    if isinstance(row, PathLike):
        raise UsageError("paths must come in a list; write sorted(paths)")
    if type(row) is list and row and all(isinstance(item, tuple | dict) for item in row):
        raise UsageError(
            "the first item could be one row, or a list of rows; "
            "give each row as a tuple, or join the lists with itertools.chain.from_iterable()"
        )
