"""Plain records. The native module fills them by position, so the order of fields matters.

Users give them by keyword, so that a later release can add a field anywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from . import _core

Outcome = Literal["committed", "not_committed", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Reject:
    """A row that could not be loaded."""

    input: str
    """The file, or the kind of data."""
    line: int
    """The line on which the row starts in a file, or else its number; from 1."""
    column: str | None
    error: str
    raw: str = ""
    """The record as it was read or, where there was no text, its values."""
    value: str = ""
    remedy: str | None = None
    sqlstate: str | None = None
    header: str = ""
    """The line that names the fields of `raw`, if they have names."""
    reading: str = ""
    """How `raw` was read, as JSON, so that the format `rejects` can read it alike."""
    raw_hex: str | None = None
    """The exact bytes of `raw`, if they are not UTF-8."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Something about an input that no option said, and that was worked out from a sample of it."""

    input: str | None
    """None for a decision about a column."""
    column: str | None
    option: str
    """The option that would overrule it."""
    value: str


@dataclass(frozen=True, kw_only=True)
class Preview:
    """What a load would do."""

    @dataclass(frozen=True, kw_only=True)
    class Mapping:
        field: str | None
        """None for a column that takes its default."""
        column: str | None
        """None for a field that is ignored."""
        type: str | None

    table: str
    create_sql: str | None
    mapping: list[Mapping]
    rows: list[tuple[str | None, ...]]
    """The first rows, as the server would print them."""
    rejects: list[Reject]
    warnings: list[str] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    method: str | None = None
    """For a replace or a sync: how it would be done, and why."""
    alter_sql: str | None = None
    """What `new_fields="add"` would run, as far as the first rows show."""


@dataclass(frozen=True, kw_only=True)
class FileProblem:
    """A file that a load of new files has not loaded, although it is new or has changed."""

    file: str
    has_changed: bool
    """An earlier version of it is in the table."""
    error: str


@dataclass(frozen=True, kw_only=True)
class Report:
    """What has become of the rows so far."""

    rows_loaded: int = 0
    """Committed."""
    rows_rejected: int = 0
    rows_skipped: int = 0
    """Left out on purpose, by an operator, a trigger or a key."""
    rows_uncommitted: int = 0
    """In an open transaction or, once a run has failed, rolled back."""
    rows_unknown: int = 0
    """In a commit whose result could not be learned."""
    bytes_read: int = 0
    """Of files."""
    bytes_total: int = 0
    seconds: float = 0.0
    commits: int = 0
    retries: int = 0
    slots: int = 0
    resumed: bool = False
    """An earlier run of the label had committed rows, which are not counted here."""
    already_loaded: bool = False
    lines_skipped: int = 0
    """Lines of a file that are not data, such as titles, comments and empty rows."""
    warnings: list[str] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list, repr=False)
    rows_inserted: int = 0
    """With the next two, it adds up to `rows_loaded`. Changes count in none of them."""
    rows_updated: int = 0
    rows_unchanged: int = 0
    rows_deleted: int = 0
    """Stored rows that a replace or a sync has removed."""
    phase: str = field(default="", repr=False)
    """What a sink is doing besides taking rows, such as "building indexes"."""
    files_loaded: int = field(default=0, repr=False)
    """This and the next three are for a load of new files."""
    files_known: int = field(default=0, repr=False)
    """They were loaded before, or are empty."""
    files_waiting: int = field(default=0, repr=False)
    """They are still being written."""
    file_problems: list[FileProblem] = field(default_factory=list, repr=False)
    rows_rejected_earlier: int = field(default=0, repr=False)
    """By earlier runs of a label that was not complete."""
    rejects: list[Reject] = field(default_factory=list, repr=False)
    """Job by job, in order of line. If something else takes them too, just the first 1,000."""
    preview: Preview | None = field(default=None, repr=False)
    """The result of `dry_run=True`."""


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Where a transaction's time went, in seconds."""

    begin: float
    """Connecting, and locking and checking the table."""
    encode: float
    """The client converted rows."""
    copy: float
    """The destination took them."""
    commit: float


@dataclass(frozen=True, kw_only=True)
class Latency:
    """Percentiles over recent transactions, each stage by itself."""

    transactions: int
    p50: Timing
    p90: Timing
    p99: Timing


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """How a job's controls stand, and how it is keeping up."""

    slots: int
    max_slots: int
    """No more are used, because of the sink's connections or the order of rows."""
    busy_slots: int
    interval: float
    """In seconds."""
    paused: bool
    auto_tune: bool
    pressure: float
    """For how much of the last 3 seconds rows waited for the sink, from 0 to 100."""
    high_water_mark: float
    rows_received: int
    rows_waiting: int
    """Received, and not yet committed."""
    timing: Timing
    """Of all committed transactions together."""


@dataclass(frozen=True)
class Checkpoint:
    """How far one split of a source has been read. It commits with the rows before it."""

    split: str
    offset: int
    """Rises within the split."""
    state: str = ""


@dataclass
class Piece:
    """A chunk, as the native module takes it."""

    batches: list[_core.Batch] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
    commit: bool = False
    on_outcome: Callable[[Outcome], object] | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.batches)) + len(self.rejects)

    def add(self, other: Piece) -> None:
        self.batches += other.batches
        self.rejects += other.rejects


def filled(name: str, *values: object) -> object:
    record: Any = Preview.Mapping if name == "Mapping" else globals()[name]
    return record(**{each.name: value for each, value in zip(fields(record), values, strict=False)})
