"""The helper for pandas' `to_sql`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from . import _options
from ._errors import UsageError
from ._load import load

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A driver's libpq may know keywords that ours does not.
_KEYWORDS = """host hostaddr port dbname user password passfile options connect_timeout sslmode
    sslcert sslkey sslrootcert sslcrl sslpassword target_session_attrs""".split()  # noqa: SIM905

_TABLE_AND_ZONE = """
    SELECT format('%I.%I', nspname, relname), current_setting('TimeZone')
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))"""


def _conninfo(driver: Any) -> str:
    info = getattr(driver, "info", None)
    if not hasattr(info, "password"):
        raise UsageError("only psycopg tells where it is connected; give `db` to to_sql_method()")
    assert info is not None
    given = info.get_parameters() if hasattr(info, "get_parameters") else info.dsn_parameters
    known = {**given, "host": info.host, "port": info.port, "password": info.password}
    known |= {"dbname": info.dbname, "user": info.user, "hostaddr": getattr(info, "hostaddr", "")}

    def quoted(value: object) -> str:
        return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"

    return " ".join(f"{key}={quoted(known[key])}" for key in _KEYWORDS if known.get(key))


def _publish_table(table: Any, connection: Any) -> None:
    """The load has connections of its own, which see only what is committed."""
    pending = "SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL"
    if not connection.exec_driver_sql(pending).scalar():
        return
    # pandas has something to close just when it made the transaction itself.
    if not getattr(getattr(table.pd_sql, "exit_stack", None), "_exit_callbacks", None):
        raise UsageError(
            "the connection's transaction has changes, which the load could not see; "
            "commit them first, or give to_sql() an engine"
        )
    connection.connection.commit()


def to_sql_method(
    db: str | None = None, **options: Unpack[_options.WriteOptions]
) -> Callable[[Any, Any, list[str], Iterable[tuple[Any, ...]]], int]:
    """For `frame.to_sql(name, engine, method=headrace.to_sql_method())`.

    The rows go over headrace's own connections, to where the engine is connected unless `db` is
    given. They commit by themselves, after the table that pandas has made. `load` is faster, since
    `to_sql` first turns every value into a Python object.
    """
    _options.refuse_unknown(options, _options.WriteOptions, "to_sql_method")

    def insert(table: Any, connection: Any, keys: list[str], rows: Iterable[Any]) -> int:
        if getattr(getattr(connection, "dialect", None), "name", "") != "postgresql":
            raise UsageError("to_sql() needs an SQLAlchemy engine for PostgreSQL")
        from sqlalchemy import text

        conninfo = _conninfo(connection.connection.dbapi_connection) if db is None else db
        # The engine's session may have a search path or a time zone of its own.
        named = {"schema": table.schema, "name": table.name}
        target, zone = connection.execute(text(_TABLE_AND_ZONE), named).one()
        _publish_table(table, connection)
        settings: dict[str, Any] = {"timezone": zone, **options}
        return load(rows, target, conninfo, columns=list(map(str, keys)), **settings).rows_loaded

    return insert
