"""The values and rows that the native module does not know, reduced to those that it does."""

from __future__ import annotations

import dataclasses
import datetime as dt
import enum
import ipaddress
import json
import re
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from ._errors import BadValue, InputError
from ._frames import is_series, values_of

_AS_TEXT = (
    PurePath,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)
_MOST_RAW_CHARACTERS = 1 << 20
_quote = json.encoder.encode_basestring


class Wkb(bytes):
    """The bytes of a geometry."""

    __slots__ = ()


def native_floats(array: Any) -> object:
    """A copy that the native module can read, if these are floats in one dimension."""
    if array.ndim != 1 or array.dtype.kind != "f" or array.itemsize > 8:
        return None
    return array.astype("float64" if array.itemsize == 8 else "float32", order="C")


def loose_utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def raw_text(row: object) -> bytes:
    try:
        text = repr(row)
    except (RecursionError, ValueError):
        text = f"<{type(row).__name__}>"
    return text[:_MOST_RAW_CHARACTERS].encode(errors="backslashreplace")


def _micros(nanoseconds: int) -> dt.timedelta:
    return dt.timedelta(microseconds=round(Decimal(nanoseconds).scaleb(-3)))


def _moment(value: dt.datetime) -> object:
    if not dt.MINYEAR <= value.year <= dt.MAXYEAR:
        return value.isoformat(" ")
    plain = dt.datetime.combine(value.date(), value.timetz())
    if not (nanoseconds := getattr(value, "nanosecond", 0)):
        return plain
    # Rounding may cross a change of the zone's offset, so it is done in UTC.
    zone = plain.tzinfo
    plain = plain.astimezone(dt.timezone.utc) if zone else plain
    rounded = plain.replace(microsecond=0) + _micros(plain.microsecond * 1000 + nanoseconds)
    return rounded.astimezone(zone) if zone else rounded


def zone_name(instant: object) -> str:
    """A name or an offset that Arrow would take. It is empty for UTC, and if there is none."""
    while not isinstance(instant, dt.datetime):
        instant = simplify(instant)
    zone, offset = instant.tzinfo, instant.utcoffset()
    if not offset and instant.tzname() == "UTC":
        return ""
    if isinstance(zone, dt.timezone):
        digits = instant.strftime("%z")
        return f"{digits[:3]}:{digits[3:]}" if len(digits) == 5 else ""
    # The standard library calls it `key`, and pytz `zone`.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name if isinstance(name, str) else ""


def _zone(given: str | int | None) -> dt.tzinfo:
    if not isinstance(given, str):
        return dt.timezone(dt.timedelta(seconds=given or 0))
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", given):
        return _zone(int(offset[1] + "60") * (int(offset[2]) * 60 + int(offset[3] or 0)))
    try:
        return ZoneInfo(given)
    except (KeyError, ValueError, OSError):
        raise InputError(f"the time zone {given!r} is not in this machine's zone data") from None


def in_zone(instants: list[object], zones: str | list[int | None]) -> list[object]:
    """Moves datetimes from UTC to one named zone, or each to its own offset in seconds."""
    each = [zones] * len(instants) if isinstance(zones, str) else zones
    known = {given: _zone(given) for given in set(each)}

    def moved(instant: object, zone: dt.tzinfo) -> object:
        try:
            return instant.astimezone(zone) if isinstance(instant, dt.datetime) else instant
        except OverflowError:
            return instant

    return [moved(instant, known[given]) for instant, given in zip(instants, each, strict=True)]


def _span(value: dt.timedelta) -> dt.timedelta:
    micros = round(value.microseconds + getattr(value, "nanoseconds", 0) / 1000)
    return dt.timedelta(value.days, value.seconds, micros)


def _from_numpy(value: Any) -> object:
    kind = value.dtype.kind
    if kind not in "mM":
        # As a float, the float32 0.1 would be spelt 0.10000000149011612.
        return float(str(value)) if kind == "f" else value.item()
    if str(value) == "NaT":
        return None
    plain = value.item()
    if not isinstance(plain, int):
        return plain
    if value.dtype.name == "datetime64[ns]":
        return dt.datetime(1970, 1, 1) + _micros(plain)
    if kind == "M":
        return str(value).replace("T", " ")
    if value.dtype.name != "timedelta64[ns]":
        raise BadValue(f"a {value.dtype.name} has no fixed length")
    return _micros(plain)


def _from_array(array: Any, numpy: Any) -> object:
    if not array.ndim:
        return None if array is numpy.ma.masked else array[()]
    if type(array) is numpy.memmap:
        return numpy.asarray(array)
    return array.tolist() if array.dtype.kind in "iub" else list(array)


def _from_other_package(value: Any) -> object:
    shapely = sys.modules.get("shapely")
    if shapely and isinstance(value, shapely.geometry.base.BaseGeometry):
        return Wkb(shapely.to_wkb(value, include_srid=True))
    if type(value).__module__.startswith("pgvector."):
        is_dense = type(value).__name__ in ("Vector", "HalfVector")
        return value.to_numpy() if is_dense else value.to_text()
    if hasattr(value, "as_py"):
        return value.as_py()
    # The tensors of PyTorch, JAX and TensorFlow have this.
    if hasattr(value, "__array__") and not hasattr(value, "columns"):
        array = value.__array__()
        if array.dtype.kind in "fiub":
            return array
    raise BadValue(f"a value of type {type(value).__name__} cannot be loaded")


def simplify(value: Any) -> object:
    """The same value in one of Python's own types. The result may need simplifying again."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.ndarray):
        return _from_array(value, numpy)
    if numpy and isinstance(value, numpy.generic) and value.dtype.kind not in "cV":
        return _from_numpy(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, dt.datetime):
        return _moment(value)
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        return _span(value)
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(memoryview(value))
    if isinstance(value, (UUID, *_AS_TEXT)):
        return str(value)
    for plain in (int, float, Decimal):
        if isinstance(value, plain):
            return plain(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _fields_of(value)
    return _from_other_package(value)


def _fields_of(instance: Any) -> dict[str, object]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _names_of(row: Any) -> Sequence[str]:
    """For the rows that have both names and an order."""
    if hasattr(row, "_fields"):
        return list(row._fields)
    if hasattr(row, "keys"):
        return list(row.keys())
    return getattr(getattr(row, "dtype", None), "names", None) or ()


def simplify_row(row: Any, columns: set[str]) -> object:
    """A tuple or a dict, or None if this is no row."""
    if isinstance(row, Mapping):
        return dict(row)
    if names := _names_of(row):
        values = values_of(row) if is_series(row) else tuple(row)
        by_name = columns.issubset(names)
        return dict(zip(names, values, strict=True)) if by_name else tuple(values)
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        return _fields_of(row)
    if isinstance(row, str | bytes | bytearray | memoryview):
        return None
    return tuple(row) if isinstance(row, Sequence) or getattr(row, "ndim", 0) == 1 else None


def _json(value: Any) -> str:
    kind = type(value)
    if kind is str:
        return _quote(value)
    if value is None or kind is bool:
        return json.dumps(value)
    if kind is int or kind is Decimal or kind is float:
        number = Decimal(repr(value) if kind is float else value)
        return str(number) if number.is_finite() else f'"{number}"'
    if kind is list:
        return f"[{','.join(map(_json, value))}]"
    if kind is dict:
        return "{" + ",".join(f"{_key(key)}:{_json(item)}" for key, item in value.items()) + "}"
    if kind is bytes:
        return f'"\\\\x{value.hex()}"'
    if kind is dt.datetime:
        return f'"{value.isoformat()}"'
    if kind is dt.timedelta:
        return f'"{value // dt.timedelta(microseconds=1)} microseconds"'
    return _json(simplify(value))


def _key(key: object) -> str:
    text = _json(key)
    return text if text.startswith('"') else _quote(text)


_plain_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def to_json(value: object) -> str:
    """JSON in which decimals keep their digits, and what JSON lacks is spelt for PostgreSQL."""
    try:
        try:
            return _plain_json(value)
        except (TypeError, ValueError):
            return _json(value)
    except RecursionError:
        raise BadValue("the value is nested too deeply, or holds itself") from None


def _number(text: str) -> float | Decimal:
    return float(text) if repr(float(text)) == text else Decimal(text)


def from_json(text: str) -> object:
    """An object or an array. Any other value stays text, since it would come back as that."""
    try:
        return json.loads(text, parse_float=_number) if text.lstrip()[:1] in ("[", "{") else text
    except (ValueError, RecursionError):
        return text


def decimal_or_text(text: object) -> object:
    try:
        return Decimal(text) if isinstance(text, str) else text
    except InvalidOperation:
        return text
