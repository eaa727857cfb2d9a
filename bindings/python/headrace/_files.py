"""Files, in the forms that Python has for them: paths and addresses, bytes, and open files."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from typing import IO, Any, TypeAlias

from . import _core, _options
from ._errors import UsageError
from ._native_sources import MODULES

Files: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | IO[str]


class _Reader:
    """Gives an open file's content as bytes, and text in UTF-8."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._rest = b""

    def __call__(self, size: int) -> bytes:
        piece = self._rest or self._file.read(size)
        if piece is None:
            raise UsageError("a file in non-blocking mode cannot be loaded")
        data = piece.encode(errors="surrogateescape") if isinstance(piece, str) else bytes(piece)
        self._rest = data[size:]
        return data[:size]


def _items(data: object) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) and len(data) > 0 else [data]


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_open_file(item: object) -> bool:
    # A reader of tables may have read() too.
    return isinstance(item, io.IOBase) or (hasattr(item, "read") and hasattr(item, "seek"))


def paths_in(data: object) -> list[bytes]:
    """Empty unless the data is one path or address, or a list of them."""
    if isinstance(data, list | tuple) and not (data and _is_path(data[0])):
        return []
    if not all(map(_is_path, items := _items(data))):
        return []
    paths = [os.fsencode(item) for item in items]
    if any(b"\0" in path for path in paths):
        raise UsageError("a path cannot hold a NUL")
    return paths


def _opened(file: Any, options: Mapping[str, Any]) -> _core.Input:
    if isinstance(file, io.TextIOBase) and options.get("encoding"):
        raise UsageError("a file in text mode is decoded already, so it takes no `encoding`")
    name = getattr(file, "name", None)
    path = os.fsencode(name) if isinstance(name, str | bytes) and name else b"the file"
    if isinstance(file, io.BytesIO):
        return _core.memory_input(path, file.read())
    return _core.stream_input(path, _Reader(file))


def inputs_in(data: object, options: Mapping[str, Any]) -> list[_core.Input]:
    """Empty unless the data is files."""
    if paths := paths_in(data):
        return _core.find_inputs(paths, file_settings(options), MODULES)
    if isinstance(data, bytes | bytearray | memoryview):
        return [_core.memory_input(b"the bytes", bytes(data))]
    first = data[0] if isinstance(data, list | tuple) and data else data
    if _is_open_file(first) and all(map(_is_open_file, files := _items(data))):
        return [_opened(file, options) for file in files]
    return []


def file_settings(options: Mapping[str, Any]) -> list[_options.Given]:
    return _options.for_library(_options.part(options, _options.FileOptions))


def source_of(inputs: list[_core.Input], options: Mapping[str, Any]) -> _core.Source:
    return _core.file_source(inputs, file_settings(options), MODULES)
