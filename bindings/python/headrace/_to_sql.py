"""The helper for pandas' `to_sql`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from . import _options
from ._databases import Db, conninfo_of_driver
from ._errors import UsageError
from ._load import load

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TABLE_AND_ZONE = """
    SELECT format('%I.%I', nspname, relname), current_setting('TimeZone')
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))"""

_SESSION = """
    SELECT format('SELECT set_config(%L, %L, true), set_config(%L, %L, true)',
                  'search_path', current_setting('search_path'), 'role', current_setting('role'))"""


def _pandas_began(table: Any) -> bool:
    """pandas has something to close just when it made the transaction itself."""
    return bool(getattr(getattr(table.pd_sql, "exit_stack", None), "_exit_callbacks", None))


def _has_changes(connection: Any) -> bool:
    pending = "SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL"
    return bool(connection.exec_driver_sql(pending).scalar())


def _replacement(table: Any, connection: Any, target: str) -> str:
    """Takes back pandas' DROP and CREATE, and gives them as SQL that can commit with the rows."""
    import sqlalchemy
    from sqlalchemy.dialects import postgresql

    session: str = connection.execute(sqlalchemy.text(_SESSION)).scalar()
    connection.connection.rollback()
    for column in table.table.columns:
        if isinstance(column.type, sqlalchemy.Enum):
            column.type.create(connection, checkfirst=True)
    connection.connection.commit()
    definitions = [
        sqlalchemy.schema.CreateTable(table.table),
        *map(sqlalchemy.schema.CreateIndex, table.table.indexes),
    ]
    # The driver's own dialect would double each percent sign.
    dialect = postgresql.dialect(paramstyle="named")  # type: ignore[no-untyped-call, unused-ignore]
    creation = [str(each.compile(dialect=dialect)) for each in definitions]
    return ";".join([session, f"DROP TABLE IF EXISTS {target}", *creation, ""])


def _as_bound(table: Any, keys: list[str], rows: Iterable[Any]) -> Iterable[Any]:
    """Gives values the meaning that SQLAlchemy's column types would."""
    import sqlalchemy

    def binder(name: str) -> Callable[[Any], Any] | None:
        kind = table.table.columns[name].type
        if isinstance(kind, sqlalchemy.TypeDecorator) and not isinstance(kind, sqlalchemy.Interval):
            raise UsageError(f"the dtype of {name!r} converts its values; do that in the frame")
        if isinstance(kind, sqlalchemy.JSON):
            return lambda value: json.dumps(value) if isinstance(value, str) else value
        if isinstance(kind, sqlalchemy.Enum):
            bind: Callable[[Any], Any] = kind.bind_processor(table.pd_sql.con.dialect)
            return bind
        return None

    binders = [binder(str(key)) for key in keys]
    if not any(binders):
        return rows
    return (
        tuple(bind(value) if bind else value for bind, value in zip(binders, row, strict=True))
        for row in rows
    )


def to_sql_method(
    db: Db = None, **options: Unpack[_options.WriteOptions]
) -> Callable[[Any, Any, list[str], Iterable[tuple[Any, ...]]], int]:
    """For `frame.to_sql(name, engine, method=headrace.to_sql_method())`.

    The rows go over headrace's own connections, to where the engine is connected unless `db` is
    given. They commit as one load, whatever the `chunksize`, and a table is replaced only if that
    succeeds. `load` is faster, since `to_sql` first turns every value into a Python object.
    """
    _options.refuse_unknown(options, _options.WriteOptions, "to_sql_method")

    def insert(table: Any, connection: Any, keys: list[str], rows: Iterable[Any]) -> int:
        if getattr(getattr(connection, "dialect", None), "name", "") != "postgresql":
            raise UsageError("to_sql() needs an SQLAlchemy engine for PostgreSQL")
        from sqlalchemy import text

        if getattr(table, "headrace_has_loaded", False):
            return 0
        # The first chunk stands for all, so that no failure can leave a part of the frame.
        if len(rows := list(rows)) < len(table.frame):
            rows = zip(*table.insert_data()[1], strict=True)
        try:
            if table.if_exists == "delete_rows":
                raise UsageError(
                    "if_exists='delete_rows' would lose the old rows if the load failed; "
                    "use `upsert_key`"
                )
            rows = _as_bound(table, keys, rows)
            conninfo = db
            if db is None and not (
                conninfo := conninfo_of_driver(connection.connection.dbapi_connection)
            ):
                raise UsageError(
                    "only psycopg reveals its connection settings; pass `db` to to_sql_method()"
                )
        except UsageError:
            # pandas would commit what it has dropped or deleted, even after an exception.
            if _pandas_began(table):
                connection.connection.rollback()
            raise
        # The engine's session may have a search path or a time zone of its own.
        named = {"schema": table.schema, "name": table.name}
        target, zone = connection.execute(text(_TABLE_AND_ZONE), named).one()
        settings: dict[str, Any] = {"timezone": zone, **options}
        # The load has connections of its own, which see only what is committed.
        if _has_changes(connection) and not _pandas_began(table):
            raise UsageError(
                "the connection's transaction has changes, which the load could not see; "
                "commit them first, or give to_sql() an engine"
            )
        if table.if_exists == "replace":
            own_sql = options.get("init_sql") or ""
            settings["init_sql"] = _replacement(table, connection, target) + own_sql
        elif _has_changes(connection):
            connection.connection.commit()
        table.headrace_has_loaded = True
        return load(rows, target, conninfo, columns=list(map(str, keys)), **settings).rows_loaded

    return insert
