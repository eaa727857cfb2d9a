"""Chooses the source for what a user gives as data."""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from . import _core, _files, _frames, _options
from ._convert import Converter
from ._data import check_data, is_table, schema_of
from ._errors import CancelledError, InputError, UsageError
from ._feed import Feed, RunEnded
from ._log import logger
from ._native_sources import NativeSource
from ._source import CollectionAdapter, Source, SourceAdapter


@dataclass
class Input:
    source: _core.Source
    files: list[bytes] = field(default_factory=list)
    rows: int = 0
    """How many there are, or 0."""
    feed: Feed | None = None
    unread: object = None
    """What `pump` has to push into the feed."""

    def pump(self) -> None:
        """Runs the user's iterator on this thread, which a database cursor may insist on."""
        assert self.feed is not None
        data, self.unread = self.unread, None
        try:
            with suppress(RunEnded):
                self.feed.extend(data)
                self.feed.finish()
        except BaseException as failure:
            # DuckDB turns Ctrl-C into an error of its own.
            cause = failure.__cause__
            reason = cause if isinstance(cause, KeyboardInterrupt) else failure
            if not isinstance(reason, KeyboardInterrupt | SystemExit):
                self.feed.fail(failure)
                return
            self.feed.fail(CancelledError("the input was interrupted"))
            raise reason from None


def _coordinate_systems(schema: Any) -> dict[str, object]:
    columns = json.loads((schema.metadata or {}).get(b"geo", "{}")).get("columns", {})
    systems = {name: each.get("crs", {}) for name, each in columns.items()}
    return {
        name: crs.get("id", crs) if isinstance(crs, dict) else crs for name, crs in systems.items()
    }


def _refuse_mixed_geometries(dataset: Any) -> None:
    """A dataset has the metadata of its first file for all of them."""
    if not (systems := _coordinate_systems(dataset.schema)):
        return
    for fragment in dataset.get_fragments():
        if _coordinate_systems(fragment.physical_schema) != systems:
            raise InputError(
                "the dataset's files have different coordinate systems; give their paths instead"
            )


def _as_stream(data: Any) -> Any:
    """A dataset or a scanner of pyarrow is read batch by batch."""
    datasets = sys.modules.get("pyarrow.dataset")
    if datasets is not None and isinstance(data, datasets.Dataset):
        _refuse_mixed_geometries(data)
        data = data.scanner()
    return data.to_reader() if datasets is not None and isinstance(data, datasets.Scanner) else data


def _is_in_memory(table: object) -> bool:
    """Other libraries' streams may run a query, which need not give the same rows twice."""
    library = type(table).__module__.partition(".")[0]
    streams = hasattr(table, "__arrow_c_stream__")
    return streams and library in ("pyarrow", "polars") and isinstance(table, Sized)


def _is_at_hand(data: object) -> bool:
    """Whether it can be read again, and on any thread."""
    if isinstance(data, Mapping):
        return not any(isinstance(values, Iterator) for values in data.values())
    if isinstance(data, list | tuple):
        return not data or not is_table(data[0]) or all(map(_is_at_hand, data))
    return _frames.is_frame(data) or _is_in_memory(data)


def _refuse(options: Mapping[str, object], reason: str) -> None:
    for name in options:
        raise UsageError(f"`{name}` {reason}")


def input_of(data: Any, options: Mapping[str, Any], *, first_rows: int | None = None) -> Input:
    """With `first_rows`, for a dry run, an iterator is read no further than that."""
    row_options = _options.part(options, _options.RowOptions)
    if inputs := _files.inputs_in(data, options):
        _refuse(row_options, "is for data in memory; see `header` and `rename`")
        paths = [*_files.paths_in(data), *(each.path() for each in inputs)]
        return Input(_files.source_of(inputs, options), paths)
    _refuse(_options.part(options, _options.FileOptions), "is for files only")
    if isinstance(data, Source):
        _refuse(row_options, "is not for a Source, which has a `schema` of its own")
        if isinstance(data, NativeSource):
            return Input(data.as_native())
        return Input(_core.python_source(SourceAdapter(data)))

    data = _as_stream(data)
    check_data(data)
    name = type(data).__name__ if is_table(data) else "rows"
    if _frames.is_frame(data) and not row_options and _frames.begins_plainly(data):
        arrow = _frames.as_arrow(_frames.with_index(data))
        data = arrow[0] if arrow and not arrow[1] else data
    if _is_in_memory(data) and not row_options and not _frames.has_polars_objects(data):
        return Input(_core.arrow_source(data, name, True), rows=len(data))

    schema = schema_of(options.get("schema"))
    make_converter = partial(Converter, name, options.get("columns"), schema)
    at_hand = _is_at_hand(data)
    if first_rows is not None and not at_hand:
        logger.warning("a dry run uses up the first rows of an iterator or a stream")
        if not is_table(data) and not isinstance(data, Mapping):
            data = itertools.islice(data, first_rows)
    if at_hand or first_rows is not None:
        source = _core.repeatable(_core.python_source(CollectionAdapter(data, make_converter)))
        plain_rows = isinstance(data, list | tuple) and data and not is_table(data[0])
        return Input(source, rows=len(data) if plain_rows or _frames.is_frame(data) else 0)
    feed = Feed(make_converter(), waits_for_schema=True, flushes=False)
    return Input(_core.repeatable(_core.python_source(feed)), feed=feed, unread=data)
