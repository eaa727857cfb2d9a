"""The types of the options as keyword arguments. The library's table reads their values."""

from __future__ import annotations

import difflib
import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict

from . import _core
from ._data import SchemaLike
from ._errors import UsageError
from ._records import Reject

if TYPE_CHECKING:
    from ._sink import Sink

_KINDS = _core.option_kinds()

# An option's name, its text and its parts, as the library takes them.
Given = tuple[str, str, list[str]]


class FileOptions(TypedDict, total=False):
    format: (
        Literal[
            "csv", "tsv", "text", "jsonl", "json", "parquet", "avro", "arrow", "xlsx", "rejects"
        ]
        | None
    )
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
    sheet: str | int | None
    json_path: str | None
    members: str | None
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
    on_conflict: Literal["replace", "merge", "deduplicate", "skip"] | None
    newest_by: str | None
    set: Mapping[str, str] | None
    where: str | None
    file_column: str | None
    new_fields: Literal["ignore", "fail", "add"] | None
    max_new_columns: int


class PostgresOptions(TargetOptions, total=False):
    replace: bool
    replace_partitions: bool
    sync: bool
    sync_where: str | None
    min_rows: int | None
    no_analyze: bool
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
    changes: bool
    skip_missing_rows: bool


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


class NewFilesOptions(TypedDict, total=False):
    new_files: bool
    follow: bool
    quiet_period: float | timedelta | None
    poll_interval: float | timedelta | None


class LoadOptions(ReadOptions, WriteOptions, NewFilesOptions, total=False):
    pass


def _refuse(name: str, wanted: str, value: object) -> NoReturn:
    # A connection string may hold a password.
    given = type(value).__name__ if name in ("db", "properties") else repr(value)
    raise UsageError(f"`{name}` takes {wanted}, not {given}")


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        _refuse(name, "True or False", value)
    return bool(value)


def text(name: str, value: object) -> str:
    if (
        not isinstance(value, str)
        or "\0" in value
        or value.encode(errors="ignore").decode() != value
    ):
        _refuse(name, "a string", value)
    return value


def pairs(name: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        _refuse(name, "a dict of strings", value)
    return {text(name, key): text(name, item) for key, item in value.items()}


def texts(name: str, value: object) -> list[str]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, Sequence) or not all(isinstance(item, str) for item in items):
        _refuse(name, "a string or a list of strings", value)
    return [text(name, item) for item in items]


def milliseconds(name: str, value: object) -> int:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float) or not 0 <= seconds <= 1e9:
        _refuse(name, "a number of seconds", value)
    return math.ceil(seconds * 1000)


def whole(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or isinstance(value, bool):
        _refuse(name, "a whole number", value)
    return operator.index(value)


def patience(timeout: object) -> float:
    """In seconds. None is no limit."""
    return math.inf if timeout in (None, math.inf) else milliseconds("timeout", timeout) / 1000


def _as_typed(name: str, value: Any) -> list[Given]:
    """Checks the Python type of a value, and spells it as the command would be given it."""
    if name == "port_range" and isinstance(value, tuple | list):
        value = "-".join(str(whole(name, port)) for port in value)
    if name == "sheet" and not isinstance(value, str):
        value = str(whole(name, value))
    if name == "max_errors" and value in ("unlimited", math.inf):
        return [(name, "unlimited", [])]
    match _KINDS[name]:
        case "flag":
            return [(name, str(flag(name, value)), [])]
        case "number":
            return [(name, str(whole(name, value)), [])]
        case "seconds":
            return [(name, str(milliseconds(name, value) / 1000), [])]
        case "texts":
            return [(name, item, []) for item in texts(name, value)]
        case "names" if not isinstance(value, str):
            return [(name, "", texts(name, value))]
        case "pairs":
            return [(name, "=".join(pair), list(pair)) for pair in pairs(name, value).items()]
        case _:
            return [(name, value if name == "quote" and value == "\0" else text(name, value), [])]


def refuse_unknown(options: Mapping[str, object], group: type, function: str) -> None:
    for name in options.keys() - group.__annotations__:
        similar = difflib.get_close_matches(name, group.__annotations__, 1)
        hint = f"; did you mean {similar[0]!r}?" if similar else ""
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{hint}")


def part(options: Mapping[str, object], group: type) -> dict[str, Any]:
    """Those of the options that belong to a group. None stands for the default."""
    known = group.__annotations__
    return {name: value for name, value in options.items() if name in known and value is not None}


def for_library(options: Mapping[str, object]) -> list[Given]:
    """Those of the options that the library's table has. Raises for a value that does not suit."""
    given = [
        each
        for name, value in options.items()
        if name in _KINDS and value is not None
        for each in _as_typed(name, value)
    ]
    _core.check_options(given)
    return given
