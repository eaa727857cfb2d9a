"""Sources written in Python."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta

from . import _core
from ._convert import Converter
from ._data import Data, SchemaLike, schema_of
from ._errors import UsageError
from ._records import Checkpoint, Outcome, Piece, Reject

POLL_SECONDS = 0.05

# Whether it is replayable, its fingerprint, and how many splits it has at most, or 0.
SourceInfo = tuple[bool, str, int]


@dataclass(frozen=True)
class Chunk:
    """Rows with what goes with them. A source that needs none of that yields just the rows."""

    data: Data = ()
    checkpoint: Checkpoint | None = None
    """Under a label, it is stored in the transaction that holds the rows."""
    _: KW_ONLY
    commit: bool = False
    """Commit these rows, and all before them, now."""
    on_outcome: Callable[[Outcome], object] | None = None
    """Hears "committed", "not_committed" or "unknown", once, on one of the graph's threads."""
    rejects: Sequence[Reject] = ()
    """Records that could not be read."""


class SourceContext:
    """What a source is told when it is read."""

    resume: dict[str, Checkpoint]
    """For each split, the last checkpoint that is committed. Go on from there."""

    def __init__(self, _stop: _core.Stop, _resume: Iterable[Checkpoint]) -> None:
        self._stop = _stop
        self.resume = {checkpoint.split: checkpoint for checkpoint in _resume}

    @property
    def stopped(self) -> bool:
        """The run has failed or been cancelled. A source that waits should look now and then."""
        return self._stop.requested()

    def sleep(self, seconds: float | timedelta) -> bool:
        """Returns False, and early, if the run stops meanwhile."""
        end = time.monotonic() + (
            seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        )
        while not self.stopped and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
        return not self.stopped


class Source:
    """Produces rows on the graph's threads. Override `read` or, to run in parallel, `splits`."""

    schema: SchemaLike | None = None
    """If given, rows are converted to it, and the table is checked before any is read."""
    replayable: bool = False
    """Reading again gives the same rows, so that a lost connection can be retried."""
    fingerprint: str = ""
    """Identifies a bounded input. A label refuses another, and is complete when this one is in."""

    @property
    def name(self) -> str:
        """What errors, logs and rejects call it."""
        return type(self).__name__

    def read(self, context: SourceContext) -> Iterable[Data | Chunk]:
        """Yields many rows at a time: a list of them, a dict of columns, a frame or Arrow data."""
        raise UsageError(f"{self.name} must override read() or splits()")

    def splits(self, context: SourceContext) -> Iterable[Iterable[Data | Chunk]]:
        """Yields the parts of the input in order. Each is like `read`'s result, and has a lane."""
        return [self.read(context)]

    def close(self) -> None:
        """Called once when the run ends, however it ends."""


def first_schema(pieces: Sequence[Piece], otherwise: _core.Schema, creating: bool) -> _core.Schema:
    for piece in pieces:
        for batch in piece.batches:
            return batch.schema()
    for piece in pieces if creating and not otherwise else ():
        for reject in piece.rejects:
            _core.fail_for(reject)
    return otherwise


class SourceAdapter:
    repeats_chunks = False

    def __init__(self, source: Source) -> None:
        self.name = source.name
        self.schema = schema_of(source.schema)
        self._source = source
        self._declared = self.schema
        self._lock = threading.Lock()
        self._splits: Iterator[Iterator[Piece]] = iter(())

    def open(self, stop: _core.Stop, resume: list[Checkpoint], creating: bool) -> SourceInfo:
        source = self._source
        converter = Converter(self.name, schema=self._declared)
        self._context = SourceContext(stop, resume)
        splits = source.splits(self._context)
        self._splits = (self._pieces(split, converter) for split in splits)
        if creating and not self._declared:
            self._look_ahead(converter, stop)
        one_split = type(source).splits is Source.splits
        return bool(source.replayable), source.fingerprint, 1 if one_split else 0

    def next_split(self, stop: _core.Stop) -> Callable[[], Piece | None] | None:
        # After a retry, the token that open() was given is that of the attempt that failed.
        self._context._stop = stop
        pieces = next(self._splits, None)
        return None if pieces is None else lambda: next(pieces, None)

    def close(self) -> None:
        self._splits = iter(())
        self._source.close()

    def _pieces(self, split: Iterable[Data | Chunk], converter: Converter) -> Iterator[Piece]:
        for item in split:
            chunk = item if isinstance(item, Chunk) else Chunk(item)
            with self._lock:
                piece = converter.whole(chunk.data)
            rejects = [*piece.rejects, *chunk.rejects]
            yield Piece(piece.batches, rejects, chunk.checkpoint, chunk.commit, chunk.on_outcome)

    def _look_ahead(self, converter: Converter, stop: _core.Stop) -> None:
        """Reads as far as the first rows, since a table is to be made from them."""
        seen: list[Piece] = []
        begun: list[Iterator[Piece]] = []
        for pieces in self._splits:
            start = len(seen)
            for piece in pieces:
                seen.append(piece)
                if piece.batches or stop.requested():
                    break
            begun.append(itertools.chain(seen[start:], pieces))
            if (seen and seen[-1].batches) or stop.requested():
                break
        self._splits = itertools.chain(begun, self._splits)
        self.schema = first_schema(seen, converter.empty_schema, creating=True)


class CollectionAdapter:
    """Reads data that is all at hand, and so can be read again."""

    repeats_chunks = True

    def __init__(self, data: Data, make_converter: Callable[[], Converter]) -> None:
        converter = make_converter()
        self.name, self.schema = converter.name, converter.schema
        self._data = data
        self._make_converter = make_converter
        self._pieces: Iterator[Piece] = iter(())

    def open(self, stop: _core.Stop, resume: list[Checkpoint], creating: bool) -> SourceInfo:
        converter = self._make_converter()
        pieces = converter.pieces(self._data)
        first = list(itertools.islice(pieces, 2))
        self._pieces = itertools.chain(first, pieces)
        self.schema = first_schema(first, converter.empty_schema, creating)
        return True, "", 1 if len(first) < 2 else 0

    def next_split(self, stop: _core.Stop) -> Piece | None:
        return next(self._pieces, None)

    def close(self) -> None:
        self._pieces = iter(())
        self._data = ()
