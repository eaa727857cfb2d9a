"""Parquet files, as pyarrow writes them."""

import datetime as dt
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    assert_same_rows,
    body,
    loaded,
    numbered,
    places,
    refused,
    report,
    wait_until,
)

UUID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
NOON = dt.datetime(2024, 2, 29, 12, 0, 0, 123000)
# The Arrow type, a value, the column's type, and what it then holds.
VALUES = [
    (pa.bool_(), True, "bool", "t"),
    (pa.int8(), -128, "smallint", "-128"),
    (pa.uint8(), 255, "smallint", "255"),
    (pa.int16(), -32768, "bigint", "-32768"),
    (pa.uint16(), 65535, "int", "65535"),
    (pa.int32(), -(2**31), "numeric", "-2147483648"),
    (pa.uint32(), 2**32 - 1, "bigint", "4294967295"),
    (pa.int64(), -(2**63), "bigint", "-9223372036854775808"),
    (pa.int64(), 7, "smallint", "7"),
    (pa.int64(), 7, "text", "7"),
    (pa.int64(), 7, "float8", "7"),
    (pa.uint64(), 2**64 - 1, "numeric", "18446744073709551615"),
    (pa.float16(), 1.5, "real", "1.5"),
    (pa.float32(), 0.1, "real", "0.1"),
    (pa.float64(), float("-inf"), "float8", "-Infinity"),
    (pa.float64(), float("nan"), "real", "NaN"),
    (pa.float64(), 0.1, "numeric", "0.1"),
    (pa.float64(), 3.0, "int", "3"),
    (pa.float64(), 1e15, "bigint", "1000000000000000"),
    (pa.decimal128(5, 2), Decimal("-0.05"), "numeric", "-0.05"),
    (pa.decimal128(38, 1), Decimal("9" * 37 + ".5"), "numeric", "9" * 37 + ".5"),
    (pa.decimal128(5, 3), Decimal("1.005"), "numeric(5,2)", "1.01"),
    (pa.decimal128(5, 2), Decimal("100.00"), "int", "100"),
    (pa.decimal256(50, 0), Decimal("9" * 50), "numeric", "9" * 50),
    (pa.string(), "é\t\\😀", "text", "é\t\\😀"),
    (pa.large_string(), "", "varchar(3)", ""),
    (pa.string_view(), "a long enough string", "text", "a long enough string"),
    (pa.string(), "10.0.0.1", "inet", "10.0.0.1"),
    (pa.string(), '{"a":1}', "jsonb", '{"a": 1}'),
    (pa.json_(), '{"a":1}', "jsonb", '{"a": 1}'),
    (pa.dictionary(pa.int8(), pa.string()), "red", "text", "red"),
    (pa.binary(), b"\x00\\\xff", "bytea", r"\x005cff"),
    (pa.binary(16), UUID.bytes, "uuid", str(UUID)),
    (pa.uuid(), UUID.bytes, "uuid", str(UUID)),
    (pa.date32(), dt.date(1, 1, 1), "date", "0001-01-01"),
    (pa.date64(), NOON.date(), "timestamp", "2024-02-29 00:00:00"),
    (pa.time32("ms"), NOON.time(), "time", "12:00:00.123"),
    (pa.time64("ns"), NOON.time(), "time", "12:00:00.123"),
    (pa.timestamp("ms"), NOON, "timestamp", "2024-02-29 12:00:00.123"),
    (pa.timestamp("ns"), -1000, "timestamp", "1969-12-31 23:59:59.999999"),
    (pa.timestamp("us", "Asia/Tokyo"), 0, "timestamptz", "1970-01-01 00:00:00+00"),
    (pa.duration("ms"), -1500, "interval", "-00:00:01.5"),
    (pa.list_(pa.int32()), [1, None], "bigint[]", "{1,NULL}"),
    (pa.large_list(pa.string()), ["a,b", "NULL"], "text[]", '{"a,b","NULL"}'),
    (pa.list_(pa.float64()), [], "float8[]", "{}"),
    (pa.list_(pa.list_(pa.int32())), [[1], [2]], "int[]", "{{1},{2}}"),
    (pa.list_(pa.string()), ['"'], "jsonb", r'["\""]'),
    (pa.struct({"a": pa.int32(), "b": pa.string()}), {"a": 1}, "jsonb", '{"a": 1, "b": null}'),
    (pa.map_(pa.string(), pa.int32()), [("k", 1)], "jsonb", '{"k": 1}'),
    (pa.null(), None, "int", None),
]


@pytest.fixture
def parquet(tmp_path):
    def save(columns, name="input.parquet", **options):
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return save


def numbered_columns(count=MANY):
    ids = range(1, count + 1)
    return {"body": [body(i) for i in ids], "id": list(ids)}


def every_type():
    arrays = {f"v{i}": pa.array([v, None], kind) for i, (kind, v, _, _) in enumerate(VALUES)}
    return {"id": [1, 2], **arrays}


def test_every_type_loads_with_its_nulls(db, load, parquet):
    columns = ", ".join(f"v{i} {case[2]}" for i, case in enumerate(VALUES))
    db.execute(f"CREATE TABLE t (id int, {columns})")
    loaded(load(parquet(every_type()), "--target", "t"))
    assert db.texts() == [("1", *(case[3] for case in VALUES)), ("2", *[None] * len(VALUES))]


def test_create_has_a_column_for_every_type(db, load, parquet):
    loaded(load(parquet(every_type()), "--target", "t", "--create"))
    assert [cell is None for cell in db.texts()[0][1:]] == [case[1] is None for case in VALUES]


@pytest.mark.parametrize(
    ("kind", "good", "bad", "type_name"),
    [
        (pa.int64(), 1, 2**31, "int"),
        (pa.int32(), 1, -32769, "smallint"),
        (pa.uint64(), 1, 2**63, "bigint"),
        (pa.float64(), 1, 1e300, "real"),
        (pa.float64(), 1, 1.5, "int"),
        (pa.float64(), 1, float("nan"), "bigint"),
        (pa.decimal128(9, 2), 1, 1000, "numeric(5,2)"),
        (pa.string(), "a", "abcd", "varchar(3)"),
        (pa.string(), "a", "a\0b", "text"),
        (pa.binary(), b"a", b"\xff", "text"),
        (pa.date32(), 1, 2**31 - 100, "date"),
        (pa.timestamp("ms"), 1, 2**62, "timestamp"),
        (pa.list_(pa.int64()), [1], [1, 2**40], "int[]"),
    ],
)
def test_a_value_out_of_range_is_rejected_by_row_number(
    db, load_rejecting, parquet, kind, good, bad, type_name
):
    db.execute(f"CREATE TABLE t (id int, v {type_name})")
    path = parquet({"id": [1, 2, 3, 4], "v": pa.array([good, good, bad, good], kind)})
    assert places(load_rejecting(path)) == [(3, "v")]
    assert db.rows("SELECT id FROM t ORDER BY 1") == [(1,), (2,), (4,)]


@pytest.mark.parametrize(("compression", "group"), [("snappy", 777), ("zstd", MANY), ("none", 50)])
def test_row_groups_load_in_parallel(db, load, parquet, compression, group):
    db.execute(NUMBERED_TABLE)
    path = parquet(numbered_columns(), compression=compression, row_group_size=group)
    loaded(load(path, "--target", "t", "--parallel", 4))
    assert_numbered(db)


def varied_columns(nulls):
    """Every type that is read without Arrow, with few and with many distinct values."""
    generator = random.Random(nulls)
    kinds = {
        "int": (pa.int32(), lambda n: n),
        "bigint": (pa.int64(), lambda n: n << 30),
        "real": (pa.float32(), lambda n: n / 4),
        "float8": (pa.float64(), lambda n: n / 7),
        "date": (pa.date32(), lambda n: NOON.date() + dt.timedelta(n)),
        "timestamp": (pa.timestamp("us"), lambda n: NOON + dt.timedelta(microseconds=n)),
        "numeric(9,2)": (pa.decimal128(9, 2), lambda n: Decimal(n) / 100),
        "numeric(18,2)": (pa.decimal128(18, 2), lambda n: Decimal(n << 30) / 100),
        "numeric(30,0)": (pa.decimal128(30, 0), lambda n: Decimal(n << 70)),
        "text": (pa.string(), lambda n: f"é{n}" * (n % 4)),
        "bytea": (pa.binary(), lambda n: bytes(n % 5) + str(n).encode()),
    }
    columns = {"int": pa.array(range(5000), pa.int32())}
    for spread in (3, 100_000):
        for name, (kind, make) in kinds.items():
            numbers = (generator.randint(-spread, spread) for _ in range(5000))
            values = [None if generator.random() < nulls else make(n) for n in numbers]
            columns[f"{name} /* {spread} */"] = pa.array(values, kind)
    return columns


@pytest.mark.parametrize("nulls", [0, 0.3, 1])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False, "data_page_version": "2.0"},
        {"dictionary_pagesize_limit": 500, "store_decimal_as_integer": True},
        {
            "use_dictionary": False,
            "column_encoding": {
                "v1": "DELTA_BINARY_PACKED",
                "v4": "BYTE_STREAM_SPLIT",
                "v9": "DELTA_BYTE_ARRAY",
                "v10": "DELTA_LENGTH_BYTE_ARRAY",
                "v20": "BYTE_STREAM_SPLIT",
                "v21": "DELTA_BYTE_ARRAY",
            },
        },
    ],
)
def test_every_page_encoding_gives_the_same_values(db, load, tmp_path, options, nulls):
    columns = varied_columns(nulls)
    db.execute(f"CREATE TABLE t ({', '.join(f'v{i} {name}' for i, name in enumerate(columns))})")
    fields = [pa.field(f"v{i}", a.type, nulls > 0) for i, a in enumerate(columns.values())]
    table = pa.table(list(columns.values()), schema=pa.schema(fields))
    path = tmp_path / "input.parquet"
    pq.write_table(table, path, data_page_size=700, write_batch_size=97, **options)
    loaded(load(path, "--target", "t"))
    assert_same_rows(db.table(), [tuple(row.values()) for row in table.to_pylist()])


def test_row_numbers_run_across_row_groups(db, load_rejecting, parquet):
    db.execute("CREATE TABLE t (id int CHECK (id % 7000 <> 0), body text)")
    rejects = load_rejecting(parquet(numbered_columns(), row_group_size=900), "--parallel", 3)
    assert places(rejects) == [(7000, "id"), (14000, "id")]
    assert_numbered(db, without=[7000, 14000])


def test_the_last_row_group_wins_an_upsert(db, load, parquet):
    db.execute(KEYED_TABLE)
    columns = numbered_columns() | {"id": [i % 10 for i in range(1, MANY + 1)]}
    path = parquet(columns, row_group_size=500)
    loaded(load(path, "--target", "t", "--upsert-key", "id", "--parallel", 4))
    assert db.table() == sorted((i % 10, body(i)) for i in range(MANY - 9, MANY + 1))


def test_times_without_a_zone_and_numbers_follow_the_flags(db, load, parquet):
    db.execute("CREATE TABLE t (wall timestamptz, count timestamptz)")
    path = parquet({"wall": [NOON], "count": [1500]})
    loaded(load(path, "--target", "t", "--timezone", "Asia/Tokyo", "--time-format", "unix-ms"))
    assert db.texts() == [("2024-02-29 03:00:00.123+00", "1970-01-01 00:00:01.5+00")]


def test_several_files_may_differ_or_be_empty(db, load, parquet):
    db.execute(NUMBERED_TABLE)
    files = [
        parquet({"id": [1], "body": ["a"]}, "a.parquet"),
        parquet({"id": pa.array([], pa.int64())}, "b.parquet"),
        parquet({"spare": [0], "ID": ["2"]}, "c.parquet"),
    ]
    loaded(load(*files, "--target", "t", "--skip", "spare"))
    assert db.table() == [(1, "a"), (2, None)]


def test_a_label_resumes_and_then_guards_the_file(db, load, start, parquet):
    db.execute(NUMBERED_TABLE)
    path = parquet(numbered_columns(), row_group_size=1000, compression="none")
    args = [path, "--target", "t", "--label", "l", "--commit-every", 1000, "--json"]
    with Gate(db, 15_000) as gate:
        process = start(*args, "--parallel", 2)
        gate.wait_for_load()
        wait_until(lambda: db.value("SELECT count(*) FROM t"), "a commit")
        process.kill()
    assert report(load(*args, "--parallel", 3))["resumed"]
    assert report(load(*args))["already_loaded"]
    parquet(numbered_columns(MANY + 1), row_group_size=1000)
    refused(load(*args), "label")
    assert_numbered(db)


@pytest.mark.parametrize("harm", ["empty", "csv", "truncated", "footer", "page", "checksum"])
def test_a_damaged_file_loads_nothing(db, load_text, parquet, harm):
    db.execute(NUMBERED_TABLE)
    options = {"row_group_size": 2000, "compression": "none", "write_page_checksum": True}
    path = parquet(numbered_columns(), "sound.parquet", **options)
    data = path.read_bytes()
    page = pq.read_metadata(path).row_group(8).column(0).data_page_offset
    damaged = {
        "empty": b"",
        "csv": numbered(5).encode(),
        "truncated": data[:-100],
        "footer": data[:-300] + b"\xff" * 292 + data[-8:],
        "page": data[:page] + b"\xff" * 64 + data[page + 64 :],
        "checksum": data.replace(body(15_500).encode(), body(0).encode()),
    }[harm]
    refused(load_text(damaged, "--max-errors", "unlimited", name="a.parquet"), "a.parquet")
    assert db.table() == []


def test_csv_and_parquet_share_a_load(db, load, parquet, write):
    db.execute(NUMBERED_TABLE)
    result = load(write(numbered(3)), parquet(numbered_columns(5)), "--target", "t")
    assert result.returncode == 0, result.stderr
    assert len(db.table()) == 8


def test_parquet_comes_from_a_pipe_too_and_is_never_read_as_text(db, load, parquet):
    db.execute(NUMBERED_TABLE)
    path = parquet(numbered_columns(5))
    refused(load(path, "--target", "t", "--format", "csv"), "Parquet")
    assert load("-", "--target", "t", stdin=path.read_bytes()).returncode == 0
    assert len(db.table()) == 5


def test_int96_holds_instants(db, load, tmp_path):
    db.execute("CREATE TABLE t (at timestamptz, wall timestamp, list timestamptz[])")
    table = pa.table({"at": [NOON], "wall": [NOON], "list": [[NOON]]})
    path = tmp_path / "spark.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    loaded(load(path, "--target", "t", "--timezone", "Europe/Paris"))
    instant = NOON.replace(tzinfo=dt.UTC)
    assert db.table() == [(instant, NOON.replace(hour=13), [instant])]


def test_an_enum_is_text(db, load, tmp_path):
    path = tmp_path / "avro.parquet"
    table = pa.table({"colour": ["RED"], "list": [["RED"]], "record": [{"colour": "RED"}]})
    pq.write_table(table, path, store_schema=False)
    # pyarrow writes no ENUM, so the annotations in the footer are changed from STRING.
    string, enum = b"\x25\x00\x4c\x1c\x00\x00", b"\x25\x08\x4c\x4c\x00\x00"
    assert path.read_bytes().count(string) == 3
    path.write_bytes(path.read_bytes().replace(string, enum))
    loaded(load(path, "--target", "t", "--create"))
    assert db.table() == [("RED", ["RED"], {"colour": "RED"})]


@pytest.mark.parametrize("kind", ["float32", "float64"])
@pytest.mark.parametrize("nulls", [True, False])
def test_lists_of_floats_arrive_whatever_their_lengths(load, db, tmp_path, kind, nulls):
    chance = random.Random(3)

    def some(value):
        return None if nulls and chance.random() < 0.02 else value

    sizes = [chance.choice([0, 1, 3, 700, 9000] if n > 20 else [8192]) for n in range(150)]
    lists = [some([some(float(n)) if size < 4 else n / 4 for n in range(size)]) for size in sizes]
    field = pa.field("v", pa.list_(pa.field("element", kind, nulls)), nulls)
    table = pa.table([range(150), lists], schema=pa.schema([("id", pa.int32()), field]))
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=100, data_page_size=10_000)
    loaded(load(tmp_path / "in.parquet", "--target", "t", "--create"))
    assert db.rows("SELECT * FROM t ORDER BY id") == list(enumerate(lists))
