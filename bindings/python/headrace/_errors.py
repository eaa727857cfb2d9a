"""The exceptions, and their passage through the library."""

from __future__ import annotations

from contextlib import suppress

from ._records import Reject, Report


class Error(Exception):
    """The base of what headrace raises. Its text says what went wrong, and what to try."""

    line: int | None = None
    """Of the row at fault: its line in a file, or else its number; from 1."""
    column: str | None = None
    sqlstate: str | None = None
    reject: Reject | None = None
    """The whole record of that row."""
    remedy: str | None = None
    report: Report = Report()
    """What became of the rows."""


class UsageError(Error, ValueError):
    """The options or the graph make no sense."""


class InputError(Error):
    """An input cannot be read, or does not fit its target."""


class BadRowError(Error):
    """More rows were bad than `max_errors` allows."""


class DestinationError(Error):
    """The destination refused, and would again."""


class TransientError(Error):
    """A lost connection, a timeout or a deadlock. Raise it in a sink to have the run retried."""


class InDoubtError(Error):
    """The destination was lost during a commit; `report.rows_unknown` may have been loaded."""


class CancelledError(Error):
    """The run was cancelled."""


class BadValue(ValueError):
    """Raise it in a function that is given one row, to reject that row and no other."""

    def __init__(self, error: str, column: str | None = None) -> None:
        super().__init__(error)
        self.column = column


# In the order of headrace::ErrorCode.
_BY_CODE = (
    UsageError,
    InputError,
    BadRowError,
    DestinationError,
    TransientError,
    TransientError,
    InDoubtError,
    CancelledError,
    Error,
)


def add_note(exception: BaseException, note: str) -> None:
    # Python 3.10 has no add_note().
    notes = getattr(exception, "__notes__", [])
    if note not in notes:
        with suppress(AttributeError):
            exception.__notes__ = [*notes, note]  # type: ignore[attr-defined, unused-ignore]


def describe(exception: BaseException) -> tuple[int, bytes]:
    """The code and the message under which a callback's exception travels."""
    code = next((i for i, kind in enumerate(_BY_CODE) if isinstance(exception, kind)), -1)
    message = f"{type(exception).__name__}: {exception}"
    return code % len(_BY_CODE), message.encode(errors="backslashreplace")


def from_native(
    code: int,
    text: str,
    remedy: str | None,
    sqlstate: str | None,
    row: Reject | None,
    node: str,
    effect: str,
    report: Report,
    cause: BaseException | None,
) -> BaseException:
    if cause is not None:
        if node:
            add_note(cause, f"headrace: raised in {node}. {effect}".strip())
        if isinstance(cause, Error):
            cause.report = report
        return cause
    error = _BY_CODE[code](text)
    error.remedy, error.sqlstate, error.reject, error.report = remedy, sqlstate, row, report
    if row:
        error.line, error.column = row.line, row.column
    return error
