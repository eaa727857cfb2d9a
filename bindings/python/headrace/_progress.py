"""A progress bar on standard error."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ._records import Report

_WIDTH = 24


def _line(report: Report, total_rows: int, done: bool) -> str:
    rows = report.rows_loaded + report.rows_uncommitted
    text = f"{rows:,} rows, {rows / max(report.seconds, 1e-6):,.0f} rows/s"
    if report.rows_rejected:
        text += f", {report.rows_rejected:,} rejected"
    if report.phase:
        text += f", {report.phase}"
    if report.bytes_total:
        share = report.bytes_read / report.bytes_total
    elif total_rows:
        share = (rows + report.rows_rejected + report.rows_skipped) / total_rows
    elif not done:
        return text
    # Until the commit, nothing is loaded.
    share = 1 if done else min(share, 0.99)
    return f"[{'#' * int(share * _WIDTH):<{_WIDTH}}] {share:4.0%} {text}"


@contextmanager
def showing(progress: Callable[[], Report], total_rows: int) -> Iterator[None]:
    """Draws from a thread of its own, since the caller's may be running the user's iterator."""
    stream = sys.stderr
    ended = threading.Event()
    widest = 0

    def draw(done: bool = False, end: str = "") -> None:
        nonlocal widest
        line = _line(progress(), total_rows, done)
        widest = max(widest, len(line))
        # A reader that has gone away must not fail the load.
        with suppress(OSError, ValueError):
            print(f"\r{line:<{widest}}", end=end, file=stream, flush=True)

    def redraw() -> None:
        while not ended.wait(0.2):
            draw()

    thread = threading.Thread(target=redraw, name="headrace progress", daemon=True)
    thread.start()
    done = False
    try:
        yield
        done = True
    finally:
        ended.set()
        thread.join()
        draw(done, "\n")
