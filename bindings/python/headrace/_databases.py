"""The forms that `db` may have: libpq's strings, and SQLAlchemy's URLs and engines."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ._errors import UsageError

if TYPE_CHECKING:
    import sqlalchemy

Db: TypeAlias = "str | sqlalchemy.URL | sqlalchemy.Engine | None"

# A driver may know keywords that our libpq does not.
_KEYWORDS = """host hostaddr port dbname user password passfile service options connect_timeout
    application_name sslmode sslcert sslkey sslrootcert sslcrl sslpassword channel_binding
    gssencmode target_session_attrs""".split()  # noqa: SIM905


def _joined(settings: Mapping[str, object]) -> str:
    def quoted(value: object) -> str:
        return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"

    return " ".join(f"{key}={quoted(settings[key])}" for key in _KEYWORDS if settings.get(key))


def conninfo_of_driver(driver: Any) -> str | None:
    """Where a connection leads. Only psycopg tells."""
    info: Any = getattr(driver, "info", None)
    if not hasattr(info, "password"):
        return None
    given = info.get_parameters() if hasattr(info, "get_parameters") else info.dsn_parameters
    known = {**given, "host": info.host, "port": info.port, "password": info.password}
    known |= {"dbname": info.dbname, "user": info.user, "hostaddr": getattr(info, "hostaddr", "")}
    return _joined(known | {"service": None, "application_name": None})


def _conninfo_of_url(url: Any) -> str:
    if url.get_backend_name() != "postgresql":
        raise UsageError(f"`db` is for {url.get_backend_name()}, and not for PostgreSQL")
    query = {
        key: value if isinstance(value, str) else ",".join(value)
        for key, value in url.query.items()
    }
    parts = {"host": url.host, "port": url.port, "dbname": url.database, "user": url.username}
    # That is asyncpg's name for it.
    return _joined({**parts, "password": url.password, "sslmode": query.get("ssl"), **query})


def conninfo_of(db: Any) -> Any:
    """Anything else is left for the check of the options to refuse."""
    if isinstance(db, str):
        return re.sub(r"^postgresql\+\w+://", "postgresql://", db)
    alchemy = sys.modules.get("sqlalchemy")
    if alchemy is None:
        return db
    if isinstance(db, alchemy.engine.Connection):
        raise UsageError("a load cannot join a connection's transaction; pass its engine as `db`")
    engine = getattr(db, "sync_engine", db)
    if not isinstance(engine, alchemy.engine.Engine):
        return _conninfo_of_url(db) if isinstance(db, alchemy.engine.URL) else db
    if engine is not db or engine.driver not in ("psycopg", "psycopg2"):
        return _conninfo_of_url(engine.url)
    # An engine's own arguments and events may say more than its URL.
    with engine.connect() as connection:
        return conninfo_of_driver(connection.connection.dbapi_connection)
