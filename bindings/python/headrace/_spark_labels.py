"""What earlier writes from Spark have left in the schema `headrace`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

from ._errors import Error
from ._graph import Graph
from ._native_sources import read_postgres
from ._sink import MemorySink
from ._spark_frame import SECOND_FORM

UNDEFINED_TABLE = "42P01"


def _literal(text: str) -> str:
    return f"convert_from(decode('{text.encode().hex()}', 'hex'), 'UTF8')"


def _rows(db: str | None, query: str) -> list[Any]:
    """None before the first label has made the schema."""
    graph, found = Graph(), MemorySink()
    graph.read(read_postgres(db, query=query)).to(found)
    try:
        graph.run()
    except Error as error:
        if error.sqlstate != UNDEFINED_TABLE:
            raise
    return found.rows()


def progress(db: str | None, prefix: str) -> Mapping[int, str]:
    """The digests of the partitions that are in."""
    query = f"""
        SELECT substr(label, {len(prefix) + 1})::int AS part, state
        FROM headrace.labels JOIN headrace.positions ON label_id = id
        WHERE label LIKE '{prefix}%'"""
    return dict(_rows(db, query))


def is_initialized(db: str | None, label: str) -> bool:
    """Whether the init SQL of the label's latest run has committed."""
    query = f"""SELECT initialized FROM headrace.labels WHERE label = {_literal(label)}
                ORDER BY last_run DESC LIMIT 1"""
    return _rows(db, query) == [(True,)]


def has_first_form(db: str | None, label: str) -> bool:
    query = f"""
        SELECT true FROM headrace.labels LEFT JOIN headrace.positions ON label_id = id
        WHERE (label = {_literal(label)} AND complete
               AND fingerprint NOT LIKE 'spark {SECOND_FORM}%')
           OR (label = {_literal(f"spark/open/{label}")} AND state NOT LIKE '{SECOND_FORM}%')"""
    return bool(_rows(db, query))


def label_for(db: str | None, target: str, fingerprint: str, finalizes: bool) -> str:
    """The same for each write of these rows to this table, until one has finished."""
    prefix = f"spark/{hashlib.sha256(f'{target} {fingerprint}'.encode()).hexdigest()[:32]}/run/"
    query = f"""
        SELECT substr(label, {len(prefix) + 1})::int AS run FROM headrace.labels
        WHERE label LIKE '{prefix}%' AND {"finalized" if finalizes else "complete"}"""
    return f"{prefix}{max((run for (run,) in _rows(db, query)), default=0) + 1}"
