"""What a Spark executor does with one partition."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import Error, InputError
from ._load import load
from ._records import Checkpoint, Report
from ._source import Chunk, Source, SourceContext

LOCK_NOT_AVAILABLE = "55P03"


def digest(rows: int, hash_sum: int) -> str:
    """It does not depend on the order of the rows. Labels store it, so its form must not change."""
    return f"{rows}:{hash_sum % 2**64:016x}"


def total(digests: Iterable[str]) -> str:
    parts = [each.split(":") for each in digests]
    return digest(sum(int(rows) for rows, _ in parts), sum(int(hashes, 16) for _, hashes in parts))


def load_in_turn(
    source: Source, target: str, db: str | None, label: str, options: Mapping[str, Any]
) -> Report:
    """Waits for another attempt that holds the label, or has just taken it, and may yet commit."""
    while True:
        try:
            return load(source, target, db, label=label, **options)
        except Error as error:
            is_contested = error.sqlstate == LOCK_NOT_AVAILABLE and "another run" in str(error)
            is_used_up = isinstance(source, Partition) and source.is_begun
            if not is_contested or is_used_up:
                raise
            time.sleep(1)


@dataclass(frozen=True)
class Work:
    target: str
    db: str | None
    options: Mapping[str, Any]
    prefix: str
    """Of each partition's label."""
    names: list[str]
    digests: Mapping[int, str]
    """Of the partitions that are still to be loaded."""

    def run(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Each batch has the rows' hashes as its last column. Gives the count of rows skipped."""
        import pyarrow
        from pyspark import TaskContext

        context = TaskContext.get()
        assert context is not None
        number = context.partitionId()
        if number not in self.digests:
            return
        partition = Partition(number, batches, self.names, self.digests[number])
        label = f"{self.prefix}{number}"
        # One ANALYZE is enough, and Spark starts the last partition last.
        skips_analyze = {"no_analyze": True} if number != max(self.digests) else {}
        options = {**self.options, **skips_analyze}
        report = load_in_turn(partition, self.target, self.db, label, options)
        yield pyarrow.RecordBatch.from_pydict({"skipped": [report.rows_skipped]})


class Partition(Source):
    """Its rows commit together, and with a checkpoint that tells any other attempt so."""

    def __init__(self, number: int, batches: Iterator[Any], names: list[str], wanted: str) -> None:
        self._number, self._batches, self._names, self._wanted = number, batches, names, wanted
        self.is_begun = False

    @property
    def name(self) -> str:
        return f"partition {self._number}"

    def read(self, context: SourceContext) -> Iterator[Chunk]:
        import pyarrow.compute

        if stored := context.resume.get("rows"):
            self._check(stored.state)
            return
        self.is_begun = True
        rows = hash_sum = 0
        for batch in self._batches:
            rows += len(batch)
            hash_sum += pyarrow.compute.sum(batch.columns[-1], min_count=0).as_py()
            data = pyarrow.RecordBatch.from_arrays(batch.columns[:-1], self._names)
            yield Chunk(data, Checkpoint("rows", rows, digest(rows, hash_sum)))
        # When Spark gives a task up, its rows just end, as if they were all.
        self._check(digest(rows, hash_sum))

    def _check(self, found: str) -> None:
        if found != self._wanted:
            raise InputError(
                f"{self.name} does not have the rows that were counted. If the frame gives other "
                "rows each time that it is computed, checkpoint() it first."
            )
