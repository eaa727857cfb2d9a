from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core, _options
from ._sink import NativeSink

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Postgres(NativeSink):
    """Loads into a table of PostgreSQL 13 or later. It connects only when the graph starts.

    `db` is a libpq URI or conninfo string; the PG* variables and .pgpass fill in the rest.
    """

    def __init__(
        self, target: str, db: str | None = None, **options: Unpack[_options.PostgresOptions]
    ) -> None:
        _options.refuse_unknown(options, _options.PostgresOptions, "Postgres")
        self._settings = _options.checked(options, _options.PostgresOptions)
        self._settings["target"] = _options.checked_value("target", target)
        self._settings["db"] = _options.checked_value("db", "" if db is None else db)
        self._native = _core.postgres(self._settings)

    def add_target(self, target: str, **options: Unpack[_options.TargetOptions]) -> None:
        """Adds a table that `Stream.to_target` may name."""
        _options.refuse_unknown(options, _options.TargetOptions, "add_target")
        settings = _options.checked(options, _options.TargetOptions)
        self._native.add_target(settings | {"target": _options.checked_value("target", target)})
        self._settings["create"] = self._creates() or settings.get("create", False)

    def _as_native(self) -> _core.Sink:
        return self._native

    def _creates(self) -> bool:
        return bool(self._settings.get("create"))
