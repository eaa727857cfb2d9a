"""Operators that call a function for each row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ._batch import Batch
from ._errors import BadValue, UsageError, add_note
from ._function_state import changeable_parts
from ._operator import Operator, Output, name_of

RowFunction = Callable[[dict[str, Any]], Any]

# No file or table can have a field of this name.
BRANCH_FIELD = "\0branch"


class _RowOperator(Operator):
    def __init__(self, function: RowFunction) -> None:
        self._function = function
        self.has_state = bool(changeable_parts(function))

    @property
    def name(self) -> str:
        return name_of(self._function)

    def open(self, schema: dict[str, str]) -> dict[str, str]:
        return schema

    def _results(self, batch: Batch, out: Output) -> dict[int, Any]:
        results = {}
        for index, row in enumerate(batch):
            try:
                results[index] = self._function(row)
            except BadValue as bad:
                out.reject(batch.reject(index, str(bad), bad.column))
            except Exception as failure:
                add_note(failure, f"headrace: the row is on line {batch.line(index)}.")
                raise
        return results


class Filter(_RowOperator):
    def process(self, batch: Batch, out: Output) -> None:
        results = self._results(batch, out)
        kept = [index for index, keep in results.items() if keep]
        out.skip(len(results) - len(kept))
        out.emit(batch.take(kept))


class Derive(_RowOperator):
    def __init__(self, field: str, kind: str, function: RowFunction) -> None:
        super().__init__(function)
        self._field, self._kind = field, kind

    def open(self, schema: dict[str, str]) -> dict[str, str]:
        return schema | {self._field: self._kind}

    def process(self, batch: Batch, out: Output) -> None:
        results = self._results(batch, out)
        out.emit(batch.take(results).with_columns({self._field: results.values()}))


class ChooseBranch(Derive):
    def __init__(self, branches: int, choose: RowFunction) -> None:
        def checked(row: dict[str, Any]) -> int:
            branch = choose(row)
            if branch not in range(branches):
                raise UsageError(f"it chose branch {branch!r}, but the last is {branches - 1}")
            return int(branch)

        checked.__name__ = name_of(choose)
        super().__init__(BRANCH_FIELD, "int64", checked)


class ToTarget(_RowOperator):
    def process(self, batch: Batch, out: Output) -> None:
        rows = defaultdict(list)
        for index, target in self._results(batch, out).items():
            if not isinstance(target, str):
                raise UsageError(f"it chose the target {target!r}, which is not a name")
            rows[target].append(index)
        for target, indexes in rows.items():
            out.emit(Batch(batch._native.take(indexes).with_target(target)))
