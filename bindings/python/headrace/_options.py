"""The options of the command line in snake case: their types, and checking them."""

from __future__ import annotations

import difflib
import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ._data import SchemaLike
from ._errors import UsageError
from ._records import Reject

if TYPE_CHECKING:
    from ._sink import Sink

_UNLIMITED = 2**64 - 1


class FileOptions(TypedDict, total=False):
    format: Literal["csv", "tsv", "text", "jsonl", "parquet", "rejects"] | None
    delimiter: str | None
    quote: str | None
    escape: str | None
    header: bool | None
    no_header: bool
    skip_lines: int | None
    comment: str | None
    keep_lines: bool
    null_as: str | Sequence[str] | None
    quoted_nulls: bool
    trim: bool | None
    encoding: str | None
    max_row_bytes: int
    max_json_depth: int
    max_expansion: int


class RowOptions(TypedDict, total=False):
    columns: Sequence[str] | None
    schema: SchemaLike | None


class TargetOptions(TypedDict, total=False):
    create: bool
    rename: Mapping[str, str] | None
    skip: str | Sequence[str] | None
    column_format: Mapping[str, str] | None
    column_type: Mapping[str, str] | None
    upsert_key: str | Sequence[str] | None
    deduplicate_key: str | Sequence[str] | None
    on_conflict: Literal["replace", "merge", "deduplicate"] | None


class PostgresOptions(TargetOptions, total=False):
    init_sql: str | None
    finalize_sql: str | None
    time_format: Literal["raw", "unix-second", "unix-ms", "unix-us", "unix-nano"] | None
    timezone: str | None
    date_order: Literal["ymd", "dmy", "mdy"] | None
    decimal_comma: bool
    max_connections: int | None
    timeout: float | timedelta | None
    trace_level: int
    route: Literal["auto", "segments", "coordinator"] | None
    port_range: tuple[int, int] | str | None
    advertise_address: str | None
    hosts: str | Sequence[str] | None
    catalog: bool


class JobOptions(TypedDict, total=False):
    parallel: int | None
    retry_count: int
    log_frequency: int | None
    max_errors: float | Literal["unlimited"]
    reject_file: str | os.PathLike[str] | None
    reject_sink: Sink | None
    on_reject: Callable[[Reject], object] | None
    label: str | None
    commit_every: int | None
    commit_interval: float | timedelta | None
    auto_tune: bool


class ReadOptions(FileOptions, RowOptions, total=False):
    pass


class WriteOptions(PostgresOptions, JobOptions, total=False):
    pass


class WriterOptions(RowOptions, WriteOptions, total=False):
    pass


class LoadOptions(ReadOptions, WriteOptions, total=False):
    pass


class _Wanted(Exception):
    """Says what a value should have been."""


def _flag(value: object) -> bool:
    if value not in (True, False):
        raise _Wanted("True or False")
    return bool(value)


def _text(value: object) -> str:
    if (
        not isinstance(value, str)
        or "\0" in value
        or value.encode(errors="ignore").decode() != value
    ):
        raise _Wanted("a string")
    return value


def _name(value: object) -> str:
    if not _text(value):
        raise _Wanted("a name")
    return str(value)


def _whole(least: int, most: int = 2**63 - 1) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        whole = hasattr(value, "__index__") and not isinstance(value, bool)
        if not whole or not least <= value <= most:
            bounds = f"from {least} to {most}" if most < 2**31 - 1 else f"from {least} up"
            raise _Wanted(f"a whole number {bounds}")
        return operator.index(value)

    return check


def _choice(*words: str) -> Callable[[object], int]:
    """The words are in the order of the library's enum."""

    def check(value: object) -> int:
        word = str(value).lower().replace("_", "-")
        if not word or word not in words:
            raise _Wanted(" or ".join(repr(word) for word in words if word))
        return words.index(word)

    return check


def _milliseconds(value: object) -> int:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float) or not 0 <= seconds <= 1e9:
        raise _Wanted("a number of seconds")
    return math.ceil(seconds * 1000)


def _max_errors(value: object) -> int:
    return _UNLIMITED if value in ("unlimited", math.inf) else _whole(0, _UNLIMITED)(value)


def _delimiter(value: object) -> str:
    return "\t" if value in ("tab", "\\t") else _name(value)


def _character(**named: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        text = named.get(_text(value).lower(), str(value))
        if len(text) != 1 or not text.isascii():
            raise _Wanted("one ASCII character or " + " or ".join(map(repr, named)))
        return text

    return check


def _texts(value: object) -> list[str]:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise _Wanted("a string or a list of strings")
    return [_text(text) for text in texts]


def _keys(value: Any) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, Sequence) or not names:
        raise _Wanted("a name or a list of names")
    if not all(isinstance(name, str) for name in names):
        raise _Wanted("a name or a list of names")
    return [_name(name) for name in names]


def _pairs(wanted: str) -> Callable[[object], dict[str, str]]:
    def check(value: object) -> dict[str, str]:
        if not isinstance(value, Mapping):
            raise _Wanted(f"a dict from {wanted}")
        return {_text(name): _name(text) for name, text in value.items()}

    return check


def _ports(value: Any) -> tuple[int, int]:
    try:
        start, end = map(int, value.split("-")) if isinstance(value, str) else value
    except (TypeError, ValueError):
        raise _Wanted("two ports, as in (40000, 41000)") from None
    return _whole(1, 65535)(start), _whole(2, 65536)(end)


def _path(value: object) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise _Wanted("a path")
    return os.fsencode(value)


def _function(value: object) -> object:
    if not callable(value):
        raise _Wanted("a function")
    return value


_CHECKS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("header", "no_header", "quoted_nulls", "trim", "create"), _flag),
    **dict.fromkeys(("db", "comment", "encoding", "init_sql", "finalize_sql", "timezone"), _text),
    **dict.fromkeys(("max_row_bytes", "max_json_depth", "max_expansion"), _whole(0)),
    **dict.fromkeys(("max_connections", "commit_every"), _whole(1)),
    **dict.fromkeys(("upsert_key", "deduplicate_key", "hosts"), _keys),
    **dict.fromkeys(("timeout", "commit_interval", "window"), _milliseconds),
    **dict.fromkeys(("target", "label", "table", "query", "advertise_address"), _name),
    "format": lambda value: _name(value).lower(),
    "on_conflict": _choice("replace", "merge", "deduplicate"),
    "time_format": _choice("raw", "unix-second", "unix-ms", "unix-us", "unix-nano"),
    "date_order": _choice("", "ymd", "dmy", "mdy"),
    **dict.fromkeys(("decimal_comma", "catalog", "auto_tune", "keep_lines"), _flag),
    "delimiter": _delimiter,
    "quote": _character(double='"', single="'", none="\0"),
    "escape": _character(backslash="\\", quote='"'),
    "skip_lines": _whole(0, 1_000_000),
    **dict.fromkeys(("null_as", "skip"), _texts),
    "rename": _pairs("field to column"),
    "column_format": _pairs("column to format"),
    "column_type": _pairs("column to SQL type"),
    "trace_level": _whole(0, 9),
    "route": _choice("auto", "segments", "coordinator"),
    "port_range": _ports,
    "parallel": _whole(1, 256),
    "retry_count": _whole(0, 2**31 - 1),
    "log_frequency": _whole(0),
    "max_errors": _max_errors,
    "reject_file": _path,
    "on_reject": _function,
}


def checked_value(name: str, value: object) -> Any:
    try:
        return _CHECKS[name](value) if name in _CHECKS else value
    except _Wanted as wanted:
        # A connection string may hold a password.
        given = type(value).__name__ if name == "db" else repr(value)
        raise UsageError(f"`{name}` takes {wanted}, not {given}") from None


def patience(timeout: object) -> float:
    """In seconds. None is no limit."""
    return math.inf if timeout in (None, math.inf) else checked_value("timeout", timeout) / 1000


def refuse_unknown(options: Mapping[str, object], group: type, function: str) -> None:
    for name in options.keys() - group.__annotations__:
        similar = difflib.get_close_matches(name, group.__annotations__, 1)
        hint = f"; did you mean {similar[0]!r}?" if similar else ""
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{hint}")


def part(options: Mapping[str, object], group: type) -> dict[str, Any]:
    """Those of the options that belong to a group. None stands for the default."""
    known = group.__annotations__
    return {name: value for name, value in options.items() if name in known and value is not None}


def checked(options: Mapping[str, object], group: type) -> dict[str, Any]:
    """Like `part`, in the form that the native module takes."""
    found = {name: checked_value(name, value) for name, value in part(options, group).items()}
    if found.pop("no_header", False) and found.setdefault("header", False):
        raise UsageError("`header` and `no_header` exclude each other")
    if "on_conflict" in found and "upsert_key" not in found:
        raise UsageError("`on_conflict` needs `upsert_key`")
    if "deduplicate_key" in found:
        if "upsert_key" in found:
            raise UsageError("`upsert_key` and `deduplicate_key` exclude each other")
        found["upsert_key"] = found.pop("deduplicate_key")
        found["on_conflict"] = checked_value("on_conflict", "deduplicate")
    return found
