"""The library's own sources."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

from . import _core
from ._databases import Db, conninfo_of
from ._errors import UsageError
from ._options import flag, milliseconds, pairs, text, texts
from ._source import Source

MODULES = bytes(Path(__file__).with_name("bin"))
_KAFKA_LIBRARY, _HUDI_LIBRARY = MODULES + b"/headrace-kafka.so", MODULES + b"/headrace-hudi.so"


class NativeSource(Source):
    """Stands for one of the library's sources, of which each run gets a new one."""

    def __init__(self, make: Callable[[], _core.Source]) -> None:
        self.as_native = make
        # That checks the options.
        make()


def read_postgres(
    db: Db = None,
    *,
    table: str | None = None,
    query: str | None = None,
    timeout: float | timedelta | None = None,
) -> Source:
    """A table or a query of a server, as of one moment, for `load` or `Graph.read`.

    A large table is read on a connection for each lane. It connects only when the graph starts.
    """
    return NativeSource(
        partial(
            _core.postgres_source,
            text("db", conninfo_of(db) or ""),
            text("table", table or ""),
            text("query", query or ""),
            milliseconds("timeout", timeout or 0),
        )
    )


def read_replication(db: Db, slot: str, publication: str, *, until_idle: bool = False) -> Source:
    """A server's changes, by logical replication, for a sink with `changes=True`.

    The slot must have the plugin pgoutput. It is advanced once the changes have committed.
    """
    return NativeSource(
        partial(
            _core.replication_source,
            text("db", conninfo_of(db) or ""),
            text("slot", slot),
            text("publication", publication),
            flag("until_idle", until_idle),
        )
    )


def read_kafka(
    brokers: str,
    topic: str,
    *,
    format: str | None = None,
    db: Db = None,
    until_idle: bool = False,
    properties: Mapping[str, str] | None = None,
    **settings: str | int | bool,
) -> Source:
    """A topic, for `load` or `Graph.read`. Under a `label`, its offsets commit with the rows.

    Without a `format`, each message is a row of `key`, `value`, `partition` and `offset`. With one,
    such as "debezium" or "json", messages become changes and rows of the tables in `db`.
    It never ends, unless `until_idle` has it end with the last message that is there at the start.
    `properties` are librdkafka's, and `settings` those of headrace-kafka, such as `target`.
    """
    return NativeSource(
        partial(
            _core.kafka_source,
            _KAFKA_LIBRARY,
            text("brokers", brokers),
            text("topic", topic),
            text("format", format or ""),
            text("db", conninfo_of(db) or ""),
            {
                name: text(name, str(value) if isinstance(value, int) else value)
                for name, value in settings.items()
            },
            pairs("properties", properties or {}),
            flag("until_idle", until_idle),
        )
    )


@cache
def _shut_down_s3_at_exit() -> None:
    atexit.register(_core.shut_down_s3, _HUDI_LIBRARY)


def read_hudi(
    location: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    after: str | None = None,
    until: str | None = None,
) -> Source:
    """A Hudi table as of one commit, for `load` or `Graph.read`.

    `location` is a folder or an s3:// address. `until` leaves out the commits after that one. With
    `after`, it gives the deletes, updates and inserts since that commit, in place of every row.
    """
    if "" in (after, until):
        raise UsageError("`after` and `until` take a commit's instant, or None")
    source = NativeSource(
        partial(
            _core.hudi_source,
            _HUDI_LIBRARY,
            os.fsencode(location),
            texts("columns", columns or ()),
            text("after", after or ""),
            text("until", until or ""),
        )
    )
    if "://" in os.fsdecode(location):
        _shut_down_s3_at_exit()
    return source
