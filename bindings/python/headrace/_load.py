from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _core, _new_files, _options
from ._data import Data
from ._databases import Db, conninfo_of
from ._files import Files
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
    data: Files | Data | Source,
    target: str,
    db: Db = None,
    *,
    progress: bool = False,
    dry_run: bool = False,
    **options: Unpack[_options.LoadOptions],
) -> Report:
    """Loads data into a table, all or nothing, and reports what became of every row.

    `data` is a file, folder, pattern or address, or a list of them; an open file, or its bytes;
    a table, stream, dataset or scanner of Arrow, Polars, pandas or DuckDB; an iterable of such
    tables; an iterable of tuples or dicts; a dict of columns; or a Source, as from `read_postgres`,
    `read_kafka` or `read_hudi`.
    Named fields go to the columns of those names, and tuples by position,
    unless `columns` names their values.

    `target` is the table, as SQL would name it. `db` is a libpq URI or conninfo string, or
    SQLAlchemy's URL or engine; the PG* variables and .pgpass fill in what it leaves out.
    `progress` draws a bar on standard error.
    `dry_run` changes nothing, and gives the mapping and the first rows as `Report.preview`.

    The options are the command's, in snake case:

    - Where to: `create`, `column_type`, `rename`, `skip`, `upsert_key`, `on_conflict`,
      `deduplicate_key`, `newest_by`, `init_sql`, `finalize_sql`, `no_analyze`, `changes`,
      `skip_missing_rows`.
    - Shaping: `set`, `where`, `file_column`, `new_fields`, `max_new_columns`.
    - Each file once: `new_files`, `follow`, `quiet_period`, `poll_interval`.
    - Refreshing: `replace`, `replace_partitions`, `sync`, `sync_where`, `min_rows`.
    - Files: `format`, `delimiter`, `quote`, `escape`, `header`, `no_header`, `skip_lines`,
      `comment`, `keep_lines`, `null_as`, `quoted_nulls`, `trim`, `encoding`, `sheet`,
      `json_path`, `members`, `max_row_bytes`, `max_json_depth`, `max_expansion`.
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
    if not dry_run:
        return composed(data, target, db, options).run(progress=progress)
    conninfo = conninfo_of(db)
    sink = Postgres(target, conninfo, **_options.part(options, _options.PostgresOptions))
    _options.for_library(options)
    if not _new_files.is_asked_for(options):
        source = input_of(data, options, first_rows=_PREVIEW_ROWS).source
    elif not (found := _new_files.NewFiles(data, target, conninfo, options).source()):
        return Report()
    else:
        source = found
    preview = _core.preview(source, sink._settings, _PREVIEW_ROWS, log)
    return Report(preview=preview, warnings=preview.warnings, decisions=preview.decisions)


def composed(
    data: Any, target: str, db: Db, options: Mapping[str, Any]
) -> Graph | _new_files.NewFiles:
    """A load that is ready to start."""
    if _new_files.is_asked_for(options):
        return _new_files.NewFiles(data, target, conninfo_of(db), options)
    sink = Postgres(target, db, **_options.part(options, _options.PostgresOptions))
    _options.for_library(options)
    graph = Graph()
    stream = graph.read(data, **_options.part(options, _options.ReadOptions))
    stream.to(sink, **_options.part(options, _options.JobOptions))
    return graph
