"""Random Arrow tables go into PostgreSQL, and must come back with the values that pyarrow sees."""

import datetime as dt
import math
import os
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pytest

import headrace

SEEDS = int(os.environ.get("HEADRACE_ARROW_SEEDS", "40"))
UNITS = {"s": 1_000_000, "ms": 1000, "us": 1, "ns": 1}  # the microseconds between two values
ZONES = [None, "UTC", "Asia/Kathmandu", "-08:00"]


@dataclass
class Kind:
    type: pa.DataType
    value: Callable[[], object]


def integers(rng):
    bits, signed = rng.choice([8, 16, 32, 64]), rng.random() < 0.5
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    kind = getattr(pa, f"{'' if signed else 'u'}int{bits}")()
    return Kind(kind, lambda: rng.choice([low, high, 0, rng.randint(low, high)]))


def floats(rng):
    kind, code = rng.choice([(pa.float16(), "e"), (pa.float32(), "f"), (pa.float64(), "d")])
    return Kind(kind, lambda: struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0])


def decimals(rng):
    make, most = rng.choice(
        [(pa.decimal32, 9), (pa.decimal64, 18), (pa.decimal128, 38), (pa.decimal256, 76)]
    )
    digits = rng.randint(1, most)
    scale = rng.randint(0, digits)
    return Kind(
        make(digits, scale),
        lambda: Decimal(f"{rng.randint(1 - 10**digits, 10**digits - 1)}e-{scale}"),
    )


def strings(rng):
    letters = 'ab ,"\\\n\t{}é😀N'
    kind = rng.choice([pa.string(), pa.large_string(), pa.string_view()])
    return Kind(kind, lambda: "".join(rng.choices(letters, k=rng.choice([0, 1, 3, 12, 13, 90]))))


def binaries(rng):
    kind = rng.choice([pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(5)])
    return Kind(kind, lambda: rng.randbytes(5 if kind == pa.binary(5) else rng.randint(0, 30)))


def times(rng):
    unit, zone = rng.choice(list(UNITS)), rng.choice(ZONES)

    def span(least_days, most_days):
        steps = 86_400_000_000 // UNITS[unit]
        count = rng.randrange(least_days * steps, most_days * steps)
        return dt.timedelta(microseconds=count * UNITS[unit])

    epoch = dt.datetime(1970, 1, 1, tzinfo=zone and dt.UTC)
    clock = pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
    return rng.choice(
        [
            Kind(pa.timestamp(unit, zone), lambda: epoch + span(-90_000, 90_000)),
            Kind(pa.duration(unit), lambda: span(-10_000, 10_000)),
            Kind(clock, lambda: (epoch + span(0, 1)).time()),
            Kind(
                rng.choice([pa.date32(), pa.date64()]),
                lambda: dt.date.fromordinal(rng.randint(1, dt.date.max.toordinal())),
            ),
        ]
    )


def booleans(rng):
    return Kind(pa.bool_(), lambda: rng.random() < 0.5)


def nulls(rng):
    return Kind(pa.null(), lambda: None)


SCALARS = [integers, floats, decimals, strings, binaries, times, times, booleans, nulls]


def sometimes_null(rng, kind):
    share = rng.choice([0, 0, 0.2, 0.9, 1])
    return Kind(kind.type, lambda: None if rng.random() < share else kind.value())


def lists(rng, item):
    make = rng.choice([pa.list_, pa.large_list, pa.list_view, pa.large_list_view, None])
    if make is None:
        return Kind(pa.list_(item.type, 2), lambda: [item.value(), item.value()])
    return Kind(make(item.type), lambda: [item.value() for _ in range(rng.randint(0, 3))])


def nested(rng, depth=0):
    """What becomes JSON, with the leaves that JSON has."""

    def inner():
        deeper = depth < 2 and rng.random() < 0.3
        leaf = nested(rng, depth + 1) if deeper else rng.choice([integers, strings, booleans])(rng)
        return sometimes_null(rng, leaf)

    first, second = inner(), inner()
    return rng.choice(
        [
            Kind(
                pa.struct({"a": first.type, 'b"': second.type}),
                lambda: {"a": first.value(), 'b"': second.value()},
            ),
            Kind(
                pa.map_(pa.string(), first.type),
                lambda: {f"key {i}": first.value() for i in range(rng.randint(0, 3))},
            ),
            lists(rng, lists(rng, first)),
        ]
    )


def random_column(rng, rows):
    """A chunked array whose chunks are slices, and its values."""
    scalar = sometimes_null(rng, rng.choice(SCALARS)(rng))
    shape = rng.choice(["plain", "plain", "dictionary", "list", "nested"])
    kind = scalar
    if shape in ("list", "nested"):
        kind = sometimes_null(rng, lists(rng, scalar) if shape == "list" else nested(rng))
    index_type = rng.choice([pa.int8(), pa.uint8(), pa.int16(), pa.uint32(), pa.int64()])
    cuts = sorted(rng.choices(range(rows + 1), k=rng.randint(0, 3)))
    chunks, values = [], []
    for start, end in zip([0, *cuts], [*cuts, rows], strict=True):
        skipped = rng.randint(0, 11)
        if shape == "dictionary":
            words = [kind.value() for _ in range(rng.randint(2, 100))]
            indexes = rng.choices([None, *range(len(words) - 1)], k=skipped + end - start)
            made = [None if index is None else words[1 + index] for index in indexes]
            array = pa.DictionaryArray.from_arrays(
                pa.array(indexes, index_type), pa.array(words, kind.type)[1:]
            )
        else:
            made = [kind.value() for _ in range(skipped + end - start)]
            array = pa.array(made, kind.type)
        chunks.append(array[skipped:])
        values += made[skipped:]
    return pa.chunked_array(chunks), values


def comparable(value):
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def through_arrow_again(batch):
    exported = pa.record_batch(batch)
    exported.validate(full=True)
    return exported


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_table_comes_back_the_same(db, seed):
    rng = random.Random(seed)
    rows = rng.choice([1, 9, 100, 700, 9000 if seed % 10 == 0 else 65])
    columns = {f"c{i}": random_column(rng, rows) for i in range(12)}
    table = pa.table({"id": range(rows)} | {name: made[0] for name, made in columns.items()})

    graph = headrace.Graph()
    stream = graph.read(table if seed % 3 else table.to_reader())
    if seed % 2:
        stream = stream.then(through_arrow_again)
    stream.to(headrace.Postgres("t", db.conninfo, create=True), parallel=rng.randint(1, 3))
    assert graph.run().rows_loaded == rows

    with db.connect() as connection:
        found = connection.execute("SELECT * FROM t ORDER BY id", binary=True).fetchall()
    for i, (name, (array, values)) in enumerate(columns.items(), 1):
        wanted = comparable(values)
        assert comparable([row[i] for row in found]) == wanted, f"{name}: {array.type}"
