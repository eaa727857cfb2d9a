"""Restates the library's advice in Python's terms."""

from __future__ import annotations

import re

_VALUE = r' "(.*?)"(?=[ .,;\n]|$)'
# An option with a value, which may be repeated: `rename` "a=b" `rename` "c=d".
_OPTION = re.compile(rf"`([a-z_]+)`{_VALUE}(?: `\1`{_VALUE})*")
_MAPPINGS = ("rename", "column_format", "column_type")


def _keyword(match: re.Match[str]) -> str:
    name = match[1]
    values = re.findall(f"`{name}`{_VALUE}", match[0])
    if name in _MAPPINGS:
        return f"`{name}={dict(value.rpartition('=')[::2] for value in values)!r}`"
    if name == "skip_lines":
        return f"`{name}={values[0]}`"
    return f"`{name}={values if len(values) > 1 else values[0]!r}`"


def with_keywords(text: str) -> str:
    """Writes each option that has a value as a keyword argument."""
    return _OPTION.sub(_keyword, text)
