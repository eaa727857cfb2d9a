"""Whether a user's function could remember anything from one call to the next."""

from __future__ import annotations

import datetime
import dis
import enum
import functools
import numbers
import os
import re
import sysconfig
import types
from collections.abc import Iterator, Sized

_UNCHANGING = (
    *(type(None), str, bytes, numbers.Number, range, re.Pattern, enum.Enum, os.PathLike),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, types.ModuleType, type),
)
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _variables(function: types.FunctionType) -> Iterator[object]:
    """What it can reach. A variable that it assigns is given as a bare object."""
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield object()
    outer = function.__code__.co_freevars
    for step in _instructions(function.__code__):
        if step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in outer):
            yield object()
        elif step.opname == "LOAD_GLOBAL":
            yield function.__globals__.get(step.argval)


def changeable_parts(value: object, seen: frozenset[int] = frozenset()) -> list[object]:
    """It errs towards too many. The functions of installed libraries are taken to have none."""
    if id(value) in seen or isinstance(value, _UNCHANGING):
        return []
    parts: tuple[object, ...]
    if isinstance(value, (tuple, frozenset)):
        parts = tuple(value)
    elif isinstance(value, functools.partial):
        parts = (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, types.BuiltinFunctionType):
        parts = (value.__self__,)
    elif isinstance(value, types.FunctionType):
        if value.__code__.co_filename.startswith(_LIBRARIES) and not value.__closure__:
            return []
        parts = tuple(_variables(value))
    else:
        return [value]
    return [found for part in parts for found in changeable_parts(part, seen | {id(value)})]


class SharedState:
    """The variables that all instances of an operator reach, and that a retry does not renew."""

    def __init__(self, make: object) -> None:
        self._parts = changeable_parts(make)
        self._sizes = self._measure()

    def _measure(self) -> list[int | None]:
        return [len(part) if isinstance(part, Sized) else None for part in self._parts]

    def may_have_changed(self) -> bool:
        """A container that has kept its size is taken to be one that is only looked into."""
        return None in self._sizes or self._measure() != self._sizes
