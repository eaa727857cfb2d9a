from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from . import _core, _options
from ._data import Data
from ._graph import Graph
from ._inputs import input_of
from ._log import log
from ._postgres import Postgres
from ._records import Report
from ._source import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PREVIEW_ROWS = 10


def load(
    data: str | PathLike[str] | Data | Source,
    target: str,
    db: str | None = None,
    *,
    progress: bool = False,
    dry_run: bool = False,
    **options: Unpack[_options.LoadOptions],
) -> Report:
    """Loads data into a table, all or nothing, and reports what became of every row.

    `data` is a path or a list of paths; a table or stream of Arrow, Polars, pandas or DuckDB; an
    iterable of such tables; an iterable of tuples or dicts; a dict of columns; or a Source, as
    from `read_postgres`, `read_kafka` or `read_hudi`.
    Named fields go to the columns of those names, and tuples by position,
    unless `columns` names their values.

    `target` is the table, as SQL would name it. `db` is a libpq URI or conninfo string, and the PG*
    variables and .pgpass fill in what it leaves out. `progress` draws a bar on standard error.
    `dry_run` changes nothing, and gives the mapping and the first rows as `Report.preview`.

    The options are the command's, in snake case:

    - Where to: `create`, `column_type`, `rename`, `skip`, `upsert_key`, `on_conflict`,
      `deduplicate_key`, `newest_by`, `init_sql`, `finalize_sql`, `no_analyze`, `changes`,
      `skip_missing_rows`.
    - Refreshing: `replace`, `replace_partitions`, `sync`, `sync_where`, `min_rows`.
    - Files: `format`, `delimiter`, `quote`, `escape`, `header`, `no_header`, `skip_lines`,
      `comment`, `keep_lines`, `null_as`, `quoted_nulls`, `trim`, `encoding`, `max_row_bytes`,
      `max_json_depth`, `max_expansion`.
    - Data in memory: `columns`, `schema`.
    - Values: `time_format`, `timezone`, `date_order`, `decimal_comma`, `column_format`.
    - Bad rows and crashes: `max_errors`, `reject_file`, `on_reject`, `reject_sink`, `label`,
      `commit_every`, `commit_interval`, `retry_count`, `timeout`.
    - Running: `parallel`, `auto_tune`, `max_connections`, `log_frequency`, `trace_level`,
      `catalog`.
    - Clusters: `route`, `port_range`, `advertise_address`, `hosts`.

    Raises a subclass of `headrace.Error`, or whatever your own iterator or callback raised.
    """
    _options.refuse_unknown(options, _options.LoadOptions, "load")
    sink = Postgres(target, db, **_options.part(options, _options.PostgresOptions))
    _options.for_library(options)
    if dry_run:
        source = input_of(data, options, first_rows=_PREVIEW_ROWS).source
        preview = _core.preview(source, sink._settings, _PREVIEW_ROWS, log)
        return Report(preview=preview, warnings=preview.warnings, decisions=preview.decisions)
    graph = Graph()
    stream = graph.read(data, **_options.part(options, _options.ReadOptions))
    stream.to(sink, **_options.part(options, _options.JobOptions))
    return graph.run(progress=progress)
