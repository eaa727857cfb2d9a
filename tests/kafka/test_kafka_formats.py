"""What each format's messages mean, and how their values are spelt."""

import base64
import json

import pytest

from support import loaded, refused
from topics import ITEMS, debezium, ids, inserts, item, ogg, status

TOAST = "__debezium_unavailable_value"


def b64(data):
    return base64.b64encode(data).decode()


def unscaled(number):
    return b64(number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True))


def enveloped(event, **fields):
    members = [{"field": name, **schema} for name, schema in fields.items()]
    images = [{"type": "struct", "field": name, "fields": members} for name in ("before", "after")]
    return {"schema": {"type": "struct", "fields": images}, "payload": event}


def logical(name, kind="int64", **parameters):
    prefix = "" if name.startswith("org.") else "io.debezium."
    return {"type": kind, "name": prefix + name, "parameters": parameters}


CONNECT = "org.apache.kafka.connect.data."
LOGICAL_VALUES = [
    ("numeric", logical(CONNECT + "Decimal", "bytes", scale="4"), "EtaH", "123.4567"),
    ("numeric", logical(CONNECT + "Decimal", "bytes", scale="2"), unscaled(-5), "-0.05"),
    ("numeric", logical(CONNECT + "Decimal", "bytes", scale="0"), unscaled(10**38), "1" + "0" * 38),
    ("numeric", logical(CONNECT + "Decimal", "bytes", scale="2"), 1.25, "1.25"),
    ("numeric", logical("data.VariableScaleDecimal", "struct"), {"scale": 3, "value": "MDk="}, "12.345"),
    ("numeric", {"type": "string"}, "NAN", "NaN"),
    ("float8", {"type": "string"}, "NEGATIVE_INFINITY", "-Infinity"),
    ("int", {"type": "double"}, 10.0, "10"),
    ("int", {"type": "string"}, "1.00", "1"),
    ("bytea", {"type": "string"}, "AP8=", r"\x00ff"),
    ("point", logical("data.geometry.Point", "struct"), {"x": 1.5, "y": 2, "wkb": ""}, "(1.5,2)"),
    ("date", logical("time.Date", "int32"), -1, "1969-12-31"),
    ("date", logical(CONNECT + "Date", "int32"), -719163, "0001-12-31 BC"),
    ("date", logical("time.Date", "int32"), -622191234, "infinity"),
    ("date", logical("time.Date", "int32"), -2147472691, "-infinity"),
    ("date", logical("time.Date", "int32"), 2145042905, "5874897-12-31"),
    ("timestamptz", logical("time.ZonedTimestamp", "string"), "+10000-01-01T00:00:00.000000Z", "10000-01-01 00:00:00+00"),
    ("timestamptz", logical("time.ZonedTimestamp", "string"), "-0043-03-15T12:00:00.000000Z", "0044-03-15 12:00:00+00 BC"),
    ("timestamptz", logical("time.ZonedTimestamp", "string"), "0000-02-29T12:00:00Z", "0001-02-29 12:00:00+00 BC"),
    ("timestamptz", logical("time.Timestamp"), 36_000_000, "1970-01-01 01:00:00+00"),
    ("text", {"type": "bytes"}, b64("é!".encode()), "é!"),
    ("interval", {"type": "string"}, "-01 02:00:00", "-1 days -02:00:00"),
    ("time", logical("time.Time", "int32"), 3_723_004, "01:02:03.004"),
    ("time", logical("time.MicroTime"), 86_400_000_000, "24:00:00"),
    ("time", logical("time.NanoTime"), 1_000_001_000, "00:00:01.000001"),
    ("timestamp", logical("time.Timestamp"), -1, "1969-12-31 23:59:59.999"),
    ("timestamp(3)", logical("time.MicroTimestamp"), 1_500_000, "1970-01-01 00:00:01.5"),
    ("timestamp", logical("time.NanoTimestamp"), 1_709_283_600_000_123_000, "2024-03-01 09:00:00.000123"),
    ("timestamp", logical("time.MicroTimestamp"), 9223372036825200000, "infinity"),
    ("timestamp", logical("time.MicroTimestamp"), -9223372036832400000, "-infinity"),
    ("timestamptz", logical("time.ZonedTimestamp", "string"), "2024-03-01T09:00:00+02:00", "2024-03-01 07:00:00+00"),
    ("timetz", logical("time.ZonedTime", "string"), "09:00:00Z", "09:00:00+00"),
    ("date", logical("time.IsoDate", "string"), "2024-03-01Z", "2024-03-01"),
    ("interval", logical("time.Interval", "string"), "P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5"),
    ("interval", logical("time.MicroDuration"), -90_000_000, "-00:01:30"),
    ("int", logical("time.Year", "int32"), 2024, "2024"),
    ("bit(10)", logical("data.Bits", "bytes", length="10"), b64(b"\x01\x02"), "1000000001"),
    ("bit(1)", {"type": "boolean"}, True, "1"),
    ("jsonb", logical("data.Json", "string"), '{"a": [1]}', '{"a": [1]}'),
    ("bytea", {"type": "bytes"}, b64(b"\0\xff"), "\\x00ff"),
    ("bytea", logical("data.geometry.Point", "struct"), {"wkb": b64(b"\1\2"), "srid": 1}, "\\x0102"),
    ("date[]", {"type": "array", "items": logical("time.Date", "int32")}, [1, None], "{1970-01-02,NULL}"),
    ("text[]", {"type": "array", "items": {"type": "string"}}, ['a"b', "NULL"], '{"a\\"b","NULL"}'),
]  # fmt: skip


def test_logical_types_are_read_by_the_envelope(db, topic, consume):
    names = [f"c{i}" for i in range(len(LOGICAL_VALUES))]
    types, schemas, values, wanted = zip(*LOGICAL_VALUES, strict=True)
    db.execute(f"CREATE TABLE t ({', '.join(map(' '.join, zip(names, types, strict=True)))})")
    event = debezium("c", dict(zip(names, values, strict=True)))
    message = enveloped(event, **dict(zip(names, schemas, strict=True)))
    topic.send(message, message, dict(reversed(message.items())))
    loaded(consume(topic, "--format", "debezium", "--timezone", "Asia/Tokyo"))
    assert db.texts() == [wanted] * 3


def test_the_decimal_mode_is_a_setting(db, topic, consume):
    db.execute("CREATE TABLE t (d numeric(9,2))")
    topic.send(debezium("c", {"d": "1234"}))
    loaded(consume(topic, "--format", "debezium", "--decimal-mode", "string"))
    assert db.texts() == [("1234.00",)]


@pytest.mark.parametrize("batch_size", [1, 100])
def test_every_form_of_toast_placeholder_keeps_the_stored_value(db, topic, consume, batch_size):
    db.execute("""CREATE EXTENSION hstore; CREATE TABLE t (id int PRIMARY KEY, n int, a text NOT NULL,
                  b jsonb, c bytea, d text[], e int[], f uuid[], g hstore, h bytea[])""")
    one = "00000000-0000-0000-0000-000000000001"
    row = {"a": "x", "b": "[1]", "c": "AQ==", "d": ["y"], "e": [1], "f": [one], "g": '{"k":"v"}'}
    marks = {
        **{"a": TOAST, "b": TOAST, "c": b64(TOAST.encode()), "d": [TOAST]},
        **{"e": list(TOAST.encode()), "f": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]},
        **{"g": json.dumps({TOAST: TOAST}, separators=(",", ":")), "h": [b64(TOAST.encode())]},
    }
    topic.send(debezium("c", {"id": 1, "n": 1, "h": ["Ag=="], **row}))
    topic.send(debezium("u", {"id": 1, "n": 2, **marks}))
    loaded(consume(topic, "--format", "debezium", "--batch-size", batch_size))
    stored = "x", "[1]", "\\x01", "{y}", "{1}", f"{{{one}}}", '"k"=>"v"', '{"\\\\x02"}'
    assert db.texts() == [("1", "2", *stored)]


def test_a_debezium_key_change_moves_the_values_that_it_does_not_send(db, topic, consume):
    db.execute(ITEMS)
    topic.send(debezium("c", item(1, "long", 1)))
    topic.send(
        ({"id": 1}, debezium("d", before={"id": 1})), headers={"__debezium.newkey": '{"id":2}'}
    )
    topic.send(({"id": 1}, None))
    topic.send(
        ({"id": 2}, debezium("c", item(2, TOAST, 5))), headers={"__debezium.oldkey": '{"id":1}'}
    )
    loaded(consume(topic, "--format", "debezium"))
    assert db.table() == [(2, "long", 5)]


def test_messages_that_change_nothing_are_counted_and_passed(db, topic, consume):
    db.execute(ITEMS)
    topic.send(
        debezium("r", item(1)),
        debezium("r", item(1, "again")),
        {"status": "BEGIN", "id": "1", "event_count": None},
        {"ts_ms": 1},
        {"op": "m", "message": {}},
        {"source": {}, "ddl": "DROP TABLE t", "tableChanges": []},
        {"schema": None, "payload": None},
        (None, None),
    )
    loaded(consume(topic, "--format", "debezium"))
    assert db.table() == [(1, "again", None)]
    assert status(db, "commit_offset, changes, passed_over") == [(7, 2, 6)]


def test_golden_gate_partial_updates_transactions_and_old_dates(db, topic, consume):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, a text, b text DEFAULT 'usual', at timestamp, raw bytea)"
    )
    together = [
        ogg(
            "I",
            {"ID": 1, "A": "a", "AT": "2024-03-01:09:00:00", "RAW": "AAE="},
            table="CAT.PUBLIC.T",
        ),
        ogg("I", {"ID": "2", "A": "a", "B": None}),
    ]
    topic.send(
        "\n".join(map(json.dumps, together)),
        ogg("UN", {"ID": 1, "A": "new"}),
        ogg("U", {"B": "set"}, {"ID": 1}),
        ogg("U", {"ID": 3}, {"ID": 2}, tokens={"x": "y"}),
    )
    loaded(consume(topic))
    assert db.texts() == [
        ("1", "new", "set", "2024-03-01 09:00:00", "\\x0001"),
        ("3", "a", None, None, None),
    ]


def test_canal_old_gives_the_earlier_key(db, topic, consume):
    db.execute(ITEMS)
    head = {"database": "public", "table": "t", "pkNames": ["id"], "isDdl": False}
    topic.send(
        head | {"type": "INSERT", "data": [item("1", "a"), item("2", "b")]},
        head
        | {
            "type": "UPDATE",
            "data": [item("3", "a"), item("2", "c")],
            "old": [{"id": "1"}, {"name": "b"}],
        },
        head | {"type": "ALTER", "isDdl": True, "table": "other", "data": None},
    )
    loaded(consume(topic, "--format", "canal"))
    assert db.table() == [(2, "c", None), (3, "a", None)]


def test_maxwell_sets_zero_dates_and_absent_nulls(db, topic, consume):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, tags text, at timestamp, note text DEFAULT 'x')"
    )
    head = {"database": "public", "table": "t"}
    row = {"id": 1, "tags": ["a", "b"], "at": "0000-00-00 00:00:00"}
    topic.send(
        head | {"type": "bootstrap-start", "data": {}},
        head | {"type": "bootstrap-insert", "data": row},
    )
    refused(consume(topic, "--format", "maxwell"), "Data insertion error", "column at")
    loaded(consume(topic, "--format", "maxwell", "--zero-dates", "null", "--absent-is-null"))
    assert db.table() == [(1, "a,b", None, None)]


def test_numbers_keep_every_digit_and_null_is_not_the_default(db, topic, consume):
    db.execute(
        "CREATE TABLE t (a numeric, b numeric(20), c int DEFAULT 7, d int DEFAULT 7, e json)"
    )
    digits, nested = "1234567890123456789012345678.0123456789", '{"k": [1.10, {"x":null}]}'
    row = f'{{"a":{digits},"b":18446744073709551615,"c":null,"e":{nested}}}'
    topic.send(f'{{"after":{row},"op_type":"I","table":"t"}}')
    loaded(consume(topic))
    assert db.texts() == [(digits, "18446744073709551615", None, "7", nested)]


def test_one_topic_feeds_many_tables_by_exact_name_then_any_case(db, topic, consume):
    db.execute("""CREATE TABLE t (id int); CREATE TABLE "T" (id int); CREATE SCHEMA shop;
                  CREATE TABLE shop."odd; name" (id int); CREATE TABLE mapped (id int)""")
    names = ["public.t", "public.T", "SHOP.ODD; NAME", "far.away"]
    topic.send(*(ogg("I", {"ID": number}, table=name) for number, name in enumerate(names)))
    loaded(consume(topic, "--map", "FAR.AWAY=mapped"))
    assert [ids(db, name) for name in ("t", '"T"', 'shop."odd; name"', "mapped")] == [
        [0],
        [1],
        [2],
        [3],
    ]


def test_messages_cannot_reach_the_consumers_own_tables(topic, consume):
    topic.send(ogg("I", {"name": "format", "value": "x"}, table="headrace.kafka_settings"))
    refused(consume(topic), "Target table does not exist")


def test_a_configured_key_stands_in_for_the_primary_key(db, topic, consume):
    db.execute("CREATE TABLE t (serial_no serial PRIMARY KEY, id int UNIQUE, name text, qty int)")
    topic.send(*inserts(7, 8), ogg("U", item(7, "x")), ogg("D", before={"id": 8}))
    loaded(consume(topic, "--key", "t:id"))
    assert db.rows("SELECT id, name FROM t") == [(7, "x")]


@pytest.mark.parametrize(
    ("policy", "wanted"),
    [
        ("replace", (1, None, 2)),
        ("merge", (1, "a", 2)),
        ("deduplicate", (1, "a", 1)),
        ("skip", (1, "a", 1)),
    ],
)
@pytest.mark.parametrize("form", ["json", "csv"])
def test_plain_rows_are_upserted_by_the_tables_key(db, topic, consume, form, policy, wanted):
    db.execute(ITEMS)
    topic.send(*([item(1, "a", 1), item(1, None, 2)] if form == "json" else ["1,a,1", "1,,2"]))
    loaded(consume(topic, "--format", form, "--target", "t", "--on-conflict", policy))
    assert db.table() == [wanted]


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_a_column_takes_the_format_that_its_fault_names(db, topic, consume, sql, key):
    db.execute(f"CREATE TABLE t (id int {key}, price numeric, name text)")
    topic.send("1;1,200;'a;b'")
    flags = "--format", "csv", "--delimiter", ";", "--quote", "single", "--target", "t"
    refused(consume(topic, *flags), "price=decimal-point")
    sql("DROP KAFKA CONSUMER c")
    loaded(consume(topic, *flags, "--column-format", "t:price=decimal-point"))
    assert db.table() == [(1, 1200, "a;b")]


def test_plain_rows_come_several_to_a_message_as_people_write_them(db, new_topic, consume, sql):
    db.execute("CREATE TABLE t (id int, name text DEFAULT 'usual')")
    objects = new_topic().send('\ufeff{"ID":1}\r\n{"id":1}\n', '[{"id":2,"name":null}]', "", " \n")
    loaded(consume(objects, "--format", "json", "--target", "t"))
    sql("DROP KAFKA CONSUMER c")
    lines = new_topic().send('\ufeff3;"two\nlines"\r\n\r\n4;\r\n', "", "\n", "5;x")
    loaded(consume(lines, "--format", "csv", "--delimiter", ";", "--target", "t"))
    assert db.table() == [
        (1, "usual"),
        (1, "usual"),
        (2, None),
        (3, "two\nlines"),
        (4, None),
        (5, "x"),
    ]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_topics_are_read(db, topic, consume, codec):
    db.execute(ITEMS)
    topic.send(*inserts(*range(500)), producer=topic.new_producer(**{"compression.type": codec}))
    loaded(consume(topic))
    assert ids(db) == list(range(500))


def test_a_key_change_in_a_table_with_a_wider_key_leaves_no_row_behind(db, topic, consume):
    db.execute("CREATE TABLE t (id int, day int, PRIMARY KEY (id, day))")
    old, new = {"id": 1, "day": 1}, {"id": 2, "day": 2}
    topic.send(({"id": 1}, debezium("c", old)))
    topic.send(({"id": 1}, debezium("d", None, old)), headers={"__debezium.newkey": '{"id":2}'})
    topic.send(({"id": 2}, debezium("c", new)))
    loaded(consume(topic, "--format", "debezium"))
    assert db.table() == [(2, 2)]


def test_a_truncate_spares_a_table_that_several_source_tables_feed(db, topic, consume):
    db.execute(ITEMS)
    topic.send(ogg("I", item(1), table="a.t"))
    loaded(consume(topic, "--target", "t", "--truncate", "apply"))
    topic.send({"table": "b.other", "op_type": "T"})
    refused(consume(topic, "--target", "t", "--truncate", "apply"), "other tables")
    assert ids(db) == [1]


def test_binary_in_hex(db, topic, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v bytea)")
    topic.send(ogg("I", {"id": 1, "v": "00FF"}))
    loaded(consume(topic, "--binary-mode", "hex"))
    assert db.table() == [(1, b"\0\xff")]


def test_canal_as_dts_writes_it(db, topic, consume):
    db.execute(ITEMS)
    topic.send({"table": "t", "type": "INIT", "data": [item(1), item(2)]})
    topic.send({"table": "t", "type": "DELETE", "data": None, "old": [item(1)]})
    loaded(consume(topic, "--format", "canal"))
    assert ids(db) == [2]


@pytest.mark.parametrize("size", ["message.max.bytes=1000000", "fetch.max.bytes=16384"])
def test_a_shared_files_size_properties_are_no_obstacle(db, topic, consume, size):
    db.execute(ITEMS)
    topic.send(*inserts(1))
    loaded(consume(topic, "-X", size))
    assert ids(db) == [1]


def test_a_mistyped_secret_is_not_repeated(kafka):
    result = refused(kafka("sql", "SET GLOBAL 'sasl.password=hunter2'"), "sasl.password", status=2)
    assert "hunter2" not in result.stderr
