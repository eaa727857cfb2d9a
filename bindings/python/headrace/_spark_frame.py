"""Tells a Spark DataFrame from any other, by hashes of its rows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._records import Checkpoint
from ._source import Chunk, Source, SourceContext
from ._spark_task import Partition, digest, total

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SECOND_FORM = "2 "
"""Marks what labels store of hashes that cover the columns' names and the places of nested NULLs.
A label that has stored the first form, which did not, goes on with that."""


@dataclass(frozen=True)
class Frame:
    df: DataFrame
    rows: DataFrame
    """The same, from `hashed`."""
    digests: Mapping[int, str]
    is_first_form: bool

    @property
    def fingerprint(self) -> str:
        """However they are partitioned, the same rows add up to the same."""
        form = "" if self.is_first_form else SECOND_FORM
        return f"spark {form}{total(self.digests.values())}"

    @property
    def schema(self) -> Any:
        from pyspark.sql.pandas.types import to_arrow_schema

        return to_arrow_schema(self.df.schema)


_COLUMN = r"\w+#\d+L?(?: AS \w+#\d+L?)?"
_PLAIN_STEP = re.compile(
    rf"[ +-]*(?:SubqueryAlias \S+|Project \[{_COLUMN}(?:, {_COLUMN})*\]"
    r"|Relation .*\] (?:parquet|orc))"
)


def is_plain_scan(df: DataFrame) -> bool:
    """Whether it only picks columns of Parquet or ORC files, which are quicker to read again than
    to cache. Spark Connect does not show its plans."""
    in_java = df.__dict__.get("_jdf")
    plan = str(in_java.queryExecution().analyzed().toString()) if in_java else "unknown"
    return all(map(_PLAIN_STEP.fullmatch, plan.splitlines()))


def _nested_form(name: str, kind: str) -> Any:
    """Text that tells values apart whose items Spark would hash alike."""
    from pyspark.sql import functions

    if kind not in ("array<float>", "array<double>"):
        return functions.to_json(name)
    # Spelling embeddings would take longer than loading them. The search gives NULL only if it
    # has met one.
    is_whole = functions.array_contains(name, float("nan")).eqNullSafe(other=False)
    size = functions.size(name).cast("string")
    return functions.when(is_whole, size).otherwise(functions.to_json(name))


def hashed(df: DataFrame, is_first_form: bool) -> DataFrame:
    """With plain names, and a last column that hashes the row."""
    from pyspark.sql import functions

    plain = df.toDF(*(f"c{i}" for i in range(len(df.columns))))
    # Spark hashes no map, and passes over a NULL, so that (1, NULL) would equal (NULL, 1).
    values = [
        functions.to_json(name) if "map<" in kind else functions.col(name)
        for name, kind in plain.dtypes
    ]
    values += [functions.isnull(name) for name in plain.columns]
    if not is_first_form:
        values.append(functions.lit(json.dumps(df.columns)))
        values += [_nested_form(name, kind) for name, kind in plain.dtypes if "<" in kind]
    return plain.withColumn("hash", functions.xxhash64(*values))


def digests_of(rows: DataFrame) -> dict[int, str]:
    """Of the partitions that have rows. Hashes are added by halves, so that no sum overflows."""
    from pyspark.sql import functions

    halves = "sum(shiftrightunsigned(hash, 32))", "sum(hash & 4294967295)"
    totals = rows.groupBy(functions.spark_partition_id()).agg(
        functions.count("*"), *map(functions.expr, halves)
    )
    return {
        number: digest(count, (high << 32) + low) for number, count, high, low in totals.collect()
    }


def _packed(batches: Iterator[Any]) -> Iterator[Any]:
    import pyarrow

    for batch in batches:
        packed = pyarrow.BufferOutputStream()
        with pyarrow.ipc.new_stream(packed, batch.schema) as writer:
            writer.write_batch(batch)
        yield pyarrow.RecordBatch.from_pydict({"batch": [packed.getvalue().to_pybytes()]})


class WholeFrame(Source):
    """Brings every row through the driver, a partition at a time, for one transaction."""

    replayable = True

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.schema, self.fingerprint = frame.schema, frame.fingerprint

    def read(self, context: SourceContext) -> Iterator[Chunk]:
        import pyarrow

        frame = self._frame
        packed = frame.rows.mapInArrow(_packed, "batch binary").toLocalIterator()
        batches = (pyarrow.ipc.open_stream(row.batch).read_next_batch() for row in packed)
        wanted = total(frame.digests.values())
        yield from Partition(0, batches, frame.df.columns, wanted).read(context)
        if not frame.digests:
            yield Chunk(checkpoint=Checkpoint("rows", 0, wanted))
