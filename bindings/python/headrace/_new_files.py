"""A load with `new_files`, which is a run of its own kind and not a graph."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from . import _core, _files, _options, _progress
from ._errors import UsageError
from ._job import Rejects
from ._log import log
from ._native_sources import MODULES
from ._records import Report
from ._run import Run


def is_asked_for(options: Mapping[str, Any]) -> bool:
    return bool(options.get("new_files") or options.get("follow"))


class NewFiles:
    def __init__(
        self, data: object, target: str, conninfo: str | None, options: Mapping[str, Any]
    ) -> None:
        self._paths = _files.paths_in(data)
        if not self._paths or _options.part(options, _options.RowOptions):
            raise UsageError(
                "`new_files` needs paths or addresses, and takes no `columns` or `schema`"
            )
        if options.get("reject_sink") is not None:
            raise UsageError("`new_files` cannot go with `reject_sink`; use `on_reject`")
        self._options = options
        self._settings = _options.for_library({**options, "target": target, "db": conninfo})

    def source(self) -> _core.Source | None:
        """The files that would be loaded, if there are any."""
        inputs = _core.find_new_files(self._paths, self._settings, MODULES, log)
        return _files.source_of(inputs, self._options) if inputs else None

    def start(self) -> Run:
        rejects = Rejects(_options.part(self._options, _options.JobOptions))
        file = rejects.file(self._paths)
        return Run(
            _core.load_new_files(self._paths, self._settings, MODULES, rejects, file, log),
            [],
            rejects,
        )

    def run(self, *, progress: bool = False) -> Report:
        run = self.start()
        with _progress.showing(run.progress, 0) if progress else nullcontext():
            return run.wait()
