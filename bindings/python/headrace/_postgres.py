from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core, _options
from ._databases import Db, conninfo_of
from ._sink import NativeSink

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Postgres(NativeSink):
    """Loads into a table of PostgreSQL 13 or later. It connects only when the graph starts.

    `db` is a libpq URI or conninfo string, or SQLAlchemy's URL or engine. The PG* variables and
    .pgpass fill in the rest.
    With `changes`, every table that a batch names is a target, and `target` may be left out.
    """

    def __init__(
        self,
        target: str | None = None,
        db: Db = None,
        **options: Unpack[_options.PostgresOptions],
    ) -> None:
        _options.refuse_unknown(options, _options.PostgresOptions, "Postgres")
        self._settings = _options.for_library({**options, "target": target, "db": conninfo_of(db)})
        self._has_new_table = bool(options.get("create"))
        self._native = _core.postgres(self._settings)

    def add_target(self, target: str, **options: Unpack[_options.TargetOptions]) -> None:
        """Adds a table that `Stream.to_target` may name."""
        _options.refuse_unknown(options, _options.TargetOptions, "add_target")
        self._native.add_target(_options.for_library({**options, "target": target}))
        self._has_new_table |= bool(options.get("create"))

    def _as_native(self) -> _core.Sink:
        return self._native

    def _creates(self) -> bool:
        return self._has_new_table
