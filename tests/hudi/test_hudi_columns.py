"""Types, schemas that change, mappings, and what a target must be like."""

import json

import pytest

import avro_writer as avro
from hudi_writer import TEXT
from support import refused, report
from tables import FIELDS, TARGET, bodies, changes, rows

MICROS = {"type": "long", "logicalType": "timestamp-micros"}
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
INTS = {"type": "array", "items": ["null", "int"]}
POINT = avro.record("Point", {"x": "double", "tags": {"type": "array", "items": "string"}})
VALUES = [
    ("boolean", True, "boolean", "t"),
    (["long", "null"], -(2**63), "bigint", "-9223372036854775808"),
    ("float", 0.1, "real", "0.1"),
    ("double", float("inf"), "double precision", "Infinity"),
    ("bytes", b"\0\xff", "bytea", r"\x00ff"),
    (TEXT, None, "text", None),
    ({"type": "int", "logicalType": "date"}, -1, "date", "1969-12-31"),
    (MICROS, 1, "timestamp with time zone", "1970-01-01 00:00:00.000001+00"),
    (MILLIS, -1, "timestamp with time zone", "1969-12-31 23:59:59.999+00"),
    (INTS, [1, None], "integer[]", "{1,NULL}"),
    ({"type": "array", "items": INTS}, [[1], [2, 3]], "jsonb", "[[1], [2, 3]]"),
    ({"type": "map", "values": "long"}, {'"ü': 1}, "jsonb", r'{"\"ü": 1}'),
    (POINT, {"x": 1.5, "tags": ["a"]}, "jsonb", '{"x": 1.5, "tags": ["a"]}'),
]


def test_values_are_the_same_from_a_base_file_and_a_log(new_table, sync, db):
    db.execute(f"ALTER DATABASE {db.name} SET timezone = UTC")
    kinds, values, types, texts = zip(*VALUES, strict=True)
    names = [f"c{n}" for n in range(len(VALUES))]
    table = new_table(fields={"id": "int"} | dict(zip(names, kinds, strict=True)))
    row = dict(zip(names, values, strict=True))
    with table.commit() as commit:
        commit.base("g", [{"id": 1} | row])
        commit.log("g", [{"id": 2} | row])
    sync(table)
    assert db.types() == ["integer", *types]
    assert db.texts() == [("1", *texts), ("2", *texts)]
    with table.commit() as commit:
        commit.base("g", [{"id": 1} | row, {"id": 2} | row])
    assert changes(sync(table)) == (0, 0)


def test_decimals_and_enums_in_a_log(new_table, sync, db):
    decimal = {"logicalType": "decimal", "precision": 9, "scale": 2}
    fields = {
        "id": "int",
        "a": {"type": "fixed", "name": "Fixed", "size": 4, **decimal},
        "b": {"type": "bytes", **decimal},
        "c": {"type": "enum", "name": "Side", "symbols": ["LEFT", "RIGHT"]},
    }
    table = new_table(fields=fields)
    with table.commit() as commit:
        commit.log("g", [{"id": 1, "a": b"\xff\xff\xff\x85", "b": b"\x30\x39", "c": "RIGHT"}])
    sync(table)
    assert db.types()[1:] == ["numeric(9,2)", "numeric(9,2)", "text"]
    assert db.texts() == [("1", "-1.23", "123.45", "RIGHT")]


def test_added_and_widened_columns(new_table, sync, db):
    table = new_table(fields={"id": "int", "ts": "int", "size": "int", "body": "bytes"})
    with table.commit() as commit:
        commit.base("g", [{"id": 1, "ts": 5, "size": 7, "body": b"a"}])
        commit.log("g", [{"id": 2, "ts": 5, "size": 8, "body": b"b"}])
    table.fields = {"id": "long", "added": TEXT, "ts": "long", "size": "double", "body": "string"}
    table.fields["usual"] = ("int", 42)
    with table.commit() as commit:
        new = {"added": "x", "size": 0.5, "body": "c", "usual": 1}
        commit.log("g", [{"id": 3, "ts": 2**40} | new, {"id": 1, "ts": 4} | new])
    sync(table)
    assert db.table() == [
        (1, None, 5, 7, "a", 42),
        (2, None, 5, 8, "b", 42),
        (3, "x", 2**40, 0.5, "c", 1),
    ]


def test_a_column_that_the_target_gains_is_filled_for_every_row(source, sync, db):
    sync(source)
    source.fields["added"] = TEXT
    with source.commit() as commit:
        commit.log("g", [{"id": 1, "ts": 11, "body": "a", "added": "x"}])
    assert changes(sync(source)) == (1, 0)
    db.execute("ALTER TABLE t ADD added text")
    sync(source)
    assert db.table() == [(1, 11, "a", "x"), (2, 10, "b", None)]


def test_a_commit_without_stats_or_schema(source, sync, db):
    sync(source)
    with source.commit() as commit:
        commit.metadata = {"extraMetadata": {"schema": ""}, "operationType": None}
    assert (changes(result := sync(source)), result["commit"]) == ((0, 0), commit.instant)


def test_columns_tracked_by_id_are_refused(source, try_sync):
    with source.commit() as commit:
        commit.metadata["extraMetadata"]["latest_schema"] = "{}"
    refused(try_sync(source), "latest_schema")


@pytest.mark.parametrize("place", ["base", "log"])
def test_a_timestamp_unit_that_differs_is_reported(place, new_table, try_sync):
    table = new_table(fields={"id": "int", "at": MICROS})
    with table.commit() as commit:
        file = getattr(commit, place)("g", [{"id": 1, "at": 1}])
    table.fields["at"] = MILLIS
    table.commit().complete()
    refused(try_sync(table), '"at"', "microseconds", "milliseconds", file.name)


def test_dropped_partition_columns_come_from_the_folders(new_table, sync, db):
    properties = {"datasource.write.drop.partition.columns": "true"}
    table = new_table(6, properties | {"table.partition.fields": "city:SIMPLE"})
    with table.commit() as commit:
        commit.base("city=a+b %3Ac/g", rows((1, 1, "a")))
        commit.log("city=__HIVE_DEFAULT_PARTITION__/g", rows((2, 1, "b")))
    sync(table)
    assert db.table() == [(1, 1, "a", "a+b :c"), (2, 1, "b", None)]


def test_generated_keys(source, sync, db):
    source.configure({"table.recordkey.fields": None})
    sync(source)
    assert db.table() == [("1", 1, 10, "a"), ("2", 2, 10, "b")]


def test_a_key_of_two_fields_is_not_parsed(new_table, sync, db):
    table = new_table(6, {"table.recordkey.fields": "body,id"})
    with table.commit() as commit:
        commit.base("g", rows((1, 1, "a,id:2"), (2, 1, "a")))
    sync(table)
    with table.commit() as commit:
        commit.delete("g", "body:a,id:2,id:1")
    assert changes(sync(table)) == (0, 1)
    assert bodies(db) == {2: "a"}


def test_names_match_in_any_letter_case_and_other_columns_are_left(source, sync, db):
    db.execute('CREATE TABLE t ("ID" bigint PRIMARY KEY, "Ts" numeric, own text DEFAULT 0)')
    sync(source)
    db.execute("UPDATE t SET own = 'mine'")
    with source.commit() as commit:
        commit.log("g", rows((1, 11, "x"), (3, 1, "y")))
    sync(source)
    assert db.table() == [(1, 11, "mine"), (2, 10, "mine"), (3, 1, "0")]


def test_a_map(source, hudi, db):
    odd = 'a"; DROP TABLE t; --'
    feeds = {"k": "id", "v": "ts", odd: "body", "again": "body", "at": "_hoodie_commit_time"}
    flags = ["--target", '"My t"', "--create", "--json", "--map", json.dumps(feeds)]
    report(hudi("sync-custom", source, *flags))
    with source.commit() as commit:
        commit.log("g", rows((1, 11, "new")))
        commit.delete("g", 2)
    assert changes(report(hudi("hudi_sync_custom", source, *flags))) == (1, 1)
    [(row,)] = db.rows('SELECT to_json(t) FROM "My t" t')
    assert row == {"k": 1, "v": 11, odd: "new", "again": "new", "at": commit.instant}


@pytest.mark.parametrize(
    ("text", "message", "status"),
    [
        ("{", "--map", 2),
        ("[]", "JSON object", 1),
        ('{"id": "nothing"}', 'source has no column "nothing"', 1),
        ('{"nothing": "id"}', 'no column "nothing"', 1),
    ],
)
def test_a_wrong_map(text, message, status, source, try_sync, db):
    db.execute(TARGET)
    refused(try_sync(source, "--map", text), message, status=status)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("id int, ts int, body text", "no primary key"),
        ("id int, ts int, body text, PRIMARY KEY (id, ts)", "not equal to the source's record key"),
        ("id int PRIMARY KEY, body text", 'precombine field "ts"'),
    ],
)
@pytest.mark.parametrize("operation", ["sync", "task-submit"])
def test_preconditions(columns, message, operation, source, hudi, db):
    db.execute(f"CREATE TABLE t ({columns})")
    refused(hudi(operation, source, "--target", "t"), message)


def test_a_target_needs_a_column_outside_its_key(source, try_sync, db):
    source.configure({"table.precombine.field": None})
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    refused(try_sync(source), "outside its primary key")


def test_a_missing_target_or_source(source, hudi, tmp_path):
    refused(hudi("sync", source, "--target", "t"), "does not exist", "--create")
    refused(hudi("sync", tmp_path, "--target", "t"), "not a Hudi table")
    refused(hudi("sync", "s3://key:secret@bucket/t", "--target", "t"), "no secret", status=2)


def test_a_refused_value_leaves_the_target_at_its_commit(source, sync, try_sync, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, ts bigint, body varchar(3))")
    sync(source)
    with source.commit() as commit:
        commit.delete("g", 1)
        commit.log("g", rows((2, 11, "too long")))
    refused(try_sync(source), "too long", "body")
    assert bodies(db) == {1: "a", 2: "b"}
    db.execute("ALTER TABLE t ALTER body TYPE text")
    assert changes(sync(source)) == (1, 1)


def test_keys_that_only_the_target_takes_for_one(new_table, try_sync, db):
    table = new_table(fields=FIELDS | {"id": "string"})
    with table.commit() as commit:
        commit.base("g", rows(("1", 1, "a"), ("01", 1, "b")))
    db.execute(TARGET)
    refused(try_sync(table), "key")
    assert bodies(db) == {}


def test_a_compaction_that_completes_last_does_not_take_the_schema_back(source, sync, db):
    compaction = source.commit("20260101000000900")
    compaction.metadata["operationType"] = "COMPACT"
    source.fields["added"] = TEXT
    with source.commit() as commit:
        commit.base("h", [{"id": 3, "ts": 1, "added": "x"}])
    compaction.complete()
    sync(source)
    assert db.value("SELECT added FROM t WHERE id = 3") == "x"


def test_a_name_that_the_server_cuts(new_table, sync, db):
    table = new_table(fields=FIELDS | {"n" * 70: TEXT})
    with table.commit() as commit:
        commit.base("g", [{"id": 1, "ts": 1, "n" * 70: "x"}])
    sync(table)
    assert db.table() == [(1, 1, None, "x")]


def test_a_float_that_is_widened_keeps_its_digits(new_table, sync, db):
    table = new_table(fields={"id": "int", "ts": "int", "size": "float"})
    with table.commit() as commit:
        commit.base(
            "g", [{"id": 1, "ts": 1, "size": 0.1}, {"id": 2, "ts": 1, "size": float("inf")}]
        )
        commit.log("g", [{"id": 3, "ts": 1, "size": 19.99}])
    table.fields = table.fields | {"size": "double"}
    with table.commit() as commit:
        commit.log("g", [{"id": 4, "ts": 1, "size": 0.1}])
    sync(table)
    assert [row[2] for row in db.table()] == [0.1, float("inf"), 19.99, 0.1]
