"""Loads data into PostgreSQL, fast, and accounts for every row.

    report = headrace.load(frame, "orders", db="dbname=shop")

`load` covers most needs. `Writer` takes rows one by one, and `Graph` puts operators, sources and
sinks of your own around a load.
"""

from . import _core, spark, testing
from ._async import load_async
from ._batch import Batch
from ._errors import (
    BadRowError,
    BadValue,
    CancelledError,
    DestinationError,
    Error,
    InDoubtError,
    InputError,
    TransientError,
    UsageError,
)
from ._graph import Graph, Stream
from ._job import Job
from ._load import load
from ._native_sources import read_hudi, read_kafka, read_postgres, read_replication
from ._operator import Operator, Output
from ._postgres import Postgres
from ._records import (
    Checkpoint,
    Decision,
    FileProblem,
    JobStatus,
    Latency,
    Preview,
    Reject,
    Report,
    Timing,
)
from ._run import Run
from ._sink import Discard, MemorySink, Sink, Slot
from ._source import Chunk, Source, SourceContext
from ._to_sql import to_sql_method
from ._writer import Writer

__version__: str = _core.version

__all__ = [
    "BadRowError",
    "BadValue",
    "Batch",
    "CancelledError",
    "Checkpoint",
    "Chunk",
    "Decision",
    "DestinationError",
    "Discard",
    "Error",
    "FileProblem",
    "Graph",
    "InDoubtError",
    "InputError",
    "Job",
    "JobStatus",
    "Latency",
    "MemorySink",
    "Operator",
    "Output",
    "Postgres",
    "Preview",
    "Reject",
    "Report",
    "Run",
    "Sink",
    "Slot",
    "Source",
    "SourceContext",
    "Stream",
    "Timing",
    "TransientError",
    "UsageError",
    "Writer",
    "load",
    "load_async",
    "read_hudi",
    "read_kafka",
    "read_postgres",
    "read_replication",
    "spark",
    "testing",
    "to_sql_method",
]
