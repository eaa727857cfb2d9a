"""Checks that a source or a sink of your own keeps the promises on which a graph relies."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from . import _core
from ._inputs import input_of
from ._sink import Sink
from ._source import Source

__all__ = ["check_sink", "check_source"]


def _raise_for(findings: list[str]) -> None:
    if findings:
        raise AssertionError("\n".join(findings))


def check_source(make: Callable[[], Source]) -> None:
    """Raises AssertionError, with each promise that is broken.

    `make` gives a new source of the same input at each call. That input must end, have some rows,
    and fit in memory. It is read on one lane and on several, again after a retry if it is
    replayable, and from several of its checkpoints if it gives any.
    """
    _raise_for(_core.check_source(lambda: input_of(make(), {}).source))


def check_sink(make: Callable[[], Sink], committed_ids: Callable[[], Iterable[int]]) -> None:
    """Raises AssertionError, with each promise that is broken.

    `make` gives a new sink into the same destination at each call. It is given rows of an int64
    `id` and a text `name`. `committed_ids` gives the id of every row that the destination has; at
    first there must be none. The loads succeed, fail before a commit, fail between commits and, if
    the sink takes a label, resume.
    """
    _raise_for(_core.check_sink(lambda: make()._as_native(), lambda: list(committed_ids())))
