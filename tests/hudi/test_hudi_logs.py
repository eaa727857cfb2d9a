"""Log files, and how their records merge."""

import io

import pyarrow.parquet as pq
import pytest

import avro_writer as avro
from hudi_writer import TEXT
from support import refused
from tables import FIELDS, MODELS, bodies, changes, rows

COMMIT_TIME = {"record.merge.mode": "COMMIT_TIME_ORDERING"}
OVERWRITE = {"compaction.payload.class": MODELS + "OverwriteWithLatestAvroPayload"}


def rollback(commit):
    header = {avro.INSTANT: commit.table.tick(), avro.TARGET: commit.instant, avro.ORDER: "0"}
    return avro.block(avro.COMMAND, header)


def add_bytes(path, content):
    path.write_bytes(path.read_bytes() + content)


@pytest.mark.parametrize(
    ("version", "properties", "winners"),
    [
        (6, {}, ["base", "first", "tie"]),
        (
            6,
            {"compaction.payload.class": MODELS + "DefaultHoodieRecordPayload"},
            ["base", "first", "tie"],
        ),
        (6, OVERWRITE, ["late", "first", "tie"]),
        (8, OVERWRITE, ["late", "late", "tie"]),
        (9, COMMIT_TIME, ["late", "late", "tie"]),
        (9, OVERWRITE | {"record.merge.mode": "EVENT_TIME_ORDERING"}, ["base", "first", "tie"]),
        (9, {"table.precombine.field": None}, ["late", "late", "tie"]),
        (6, {"populate.meta.fields": "false"}, ["base", "first", "tie"]),
    ],
)
def test_merge_modes(version, properties, winners, new_table, sync, db):
    table = new_table(version, properties)
    with table.commit() as commit:
        commit.base("g", rows((1, 10, "base"), (2, 10, "base"), (3, 10, "base")))
    with table.commit() as commit:
        commit.log("g", rows((2, 30, "first")))
    sync(table)
    with table.commit() as commit:
        commit.log("g", rows((1, 9, "late"), (2, 20, "late"), (3, 10, "tie")))
    sync(table)
    assert bodies(db) == dict(enumerate(winners, 1))


def test_several_ordering_fields_compare_from_the_left(new_table, sync, db):
    table = new_table(9, {"table.ordering.fields": "ts,body"})
    with table.commit() as commit:
        commit.base("g", rows((1, 5, "m"), (2, 5, "m"), (3, 5, "m")))
        commit.log("g", rows((1, 5, "a"), (2, 5, "z"), (3, 4, "z")))
    sync(table)
    assert bodies(db) == {1: "m", 2: "z", 3: "m"}


@pytest.mark.parametrize(
    ("ordering", "survives"),
    [(0, False), (None, False), (9, True), (10, False), (11, False), ("other type", False)],
)
@pytest.mark.parametrize("place", ["base", "log"])
def test_a_delete_loses_only_to_a_greater_value(ordering, survives, place, new_table, sync, db):
    table = new_table()
    with table.commit() as commit:
        getattr(commit, place)("g", rows((1, 10, "a")))
    with table.commit() as commit:
        commit.delete("g", 1, ordering=ordering)
    sync(table)
    assert bodies(db) == ({1: "a"} if survives else {})


def test_an_insert_revives_a_deleted_key(source, sync, db):
    with source.commit() as commit:
        commit.delete("g", 1)
    sync(source)
    with source.commit() as commit:
        commit.log("g", rows((1, 11, "again")))
    assert changes(sync(source)) == (1, 0)
    assert bodies(db) == {1: "again", 2: "b"}


def test_records_that_mark_themselves_deleted(new_table, sync, db):
    marks = {"_hoodie_is_deleted": ["null", "boolean"], "_hoodie_operation": TEXT}
    table = new_table(fields=FIELDS | marks)
    with table.commit() as commit:
        commit.base("g", rows(*((n, 1, "base") for n in range(4))))
    with table.commit() as commit:
        extras = [
            {"_hoodie_is_deleted": True},
            *({"_hoodie_operation": o} for o in ("D", "-U", "U")),
        ]
        commit.log("g", [{"id": n, "ts": 2, "body": "log"} | it for n, it in enumerate(extras)])
    sync(table)
    assert bodies(db) == {2: "base", 3: "log"}


def kryo(text):
    return text[:-1].encode() + bytes([ord(text[-1]) | 128])


@pytest.mark.parametrize(
    ("version", "payload", "left"),
    [
        (
            2,
            b"\1\0" + kryo(f"[L{MODELS}DeleteRecord;") + b"\1\4"
            + b"\1\1" + kryo(MODELS + "DeleteRecord") + b"\1"
            + b"\1\2" + kryo(MODELS + "HoodieKey") + b"\1\1" + kryo("p=eu") + b"\1" + kryo("ka") + b"\2\0"
            + b"\1\1\1\1\2\1\5\1" + kryo("kb") + b"\x09\xd0\x0f"
            + b"\1\1\1\1\2\1\5\1\x83" + "kø".encode() + b"\x09\xd2\x0f",
            ["kb", "x"],
        ),
        (
            1,
            b"\1\0" + kryo(f"[L{MODELS}HoodieKey;") + b"\1\3"
            + b"\1\1" + kryo(MODELS + "HoodieKey") + b"\1\1" + kryo("p=eu") + b"\1" + kryo("kb")
            + b"\1\1\1\4\1\x82x",
            ["ka", "kø"],
        ),
    ],
    ids=["records", "keys"],
)  # fmt: skip
def test_kryo_deletes(version, payload, left, new_table, sync, db):
    table = new_table(5, fields=FIELDS | {"id": "string"})
    with table.commit() as commit:
        commit.base("p=eu/g", rows(*((key, 1001, "") for key in ("ka", "kb", "kø", "x"))))
    with table.commit() as commit:
        commit.append("p=eu/g", avro.delete_block(commit.instant, payload, version))
    sync(table)
    assert sorted(bodies(db)) == left


def test_parquet_blocks_and_change_capture(source, sync, db):
    with source.commit() as commit:
        pq.write_table(commit.arrow(rows((1, 11, "new"))), file := io.BytesIO())
        header = {avro.INSTANT: commit.instant}
        commit.append("g", avro.block(avro.PARQUET, header, file.getvalue()))
        commit.append("g", avro.block(avro.CHANGE_CAPTURE, header, b"not for us"))
    sync(source)
    assert bodies(db) == {1: "new", 2: "b"}


@pytest.mark.parametrize("kept", [3, 6, 10, 40, -9, -1])
def test_a_crashed_writers_torn_block_is_passed_over(kept, source, sync, db):
    with source.commit() as commit:
        log = commit.log("g", rows((1, 11, "before")))
    add_bytes(log, source.commit().block(rows((1, 99, "torn")))[:kept])
    sync(source)
    assert bodies(db) == {1: "before", 2: "b"}
    with source.commit() as commit:
        commit.log("g", rows((2, 11, "after")))
    assert changes(sync(source)) == (1, 0)
    assert bodies(db) == {1: "before", 2: "after"}


@pytest.mark.parametrize("kept", [0, -1])
def test_a_torn_block_of_a_completed_commit_fails(kept, table, sync, try_sync, db):
    with table.commit() as commit:
        commit.base("g", rows((1, 1, "a")))
    sync(table)
    with table.commit() as commit:
        log = commit.log("g", rows((1, 2, "new")))
    log.write_bytes(log.read_bytes()[:kept])
    refused(try_sync(table), log.name, "corrupt", commit.instant)
    assert bodies(db) == {1: "a"}


def test_an_empty_log_hides_no_later_one(source, sync, db):
    with source.commit() as commit:
        log = commit.log("g", rows((1, 11, "new")))
    log.with_name(log.name.replace(".log.1_", ".log.0_")).touch()
    sync(source)
    assert bodies(db) == {1: "new", 2: "b"}


def test_log_versions_are_ordered_as_numbers(source, sync, db):
    with source.commit() as commit:
        log = commit.log("g", rows((1, 11, "1")))
        for version in (2, 10):
            rolled = log.with_name(log.name.replace(".log.1_", f".log.{version}_"))
            rolled.write_bytes(commit.block(rows((1, 11, str(version)))))
    sync(source)
    assert bodies(db)[1] == "10"


def test_a_rollback_holds_after_its_instant_looks_archived(source, sync, db):
    failed = source.commit()
    log = failed.log("g", rows((1, 99, "failed")))
    with source.commit() as commit:
        commit.log("g", rows((2, 11, "kept")))
    add_bytes(log, rollback(failed))
    failed.undo()
    source.archive(commit.instant)
    sync(source)
    assert bodies(db) == {1: "a", 2: "kept"}


def test_nested_log_compactions_stand_where_their_blocks_did(new_table, sync, db):
    table = new_table(6, COMMIT_TIME)
    first, second, inner, third, later, outer = (table.commit() for _ in range(6))
    first.log("g", rows((1, 1, "first"), (9, 1, "not in the compaction")))
    second.log("g", rows((2, 1, "second")))
    both = rows((1, 1, "first"), (2, 1, "second"))
    inner.append("g", inner.block(both, {avro.COMPACTED: f"{first.instant},{second.instant}"}))
    third.log("g", rows((3, 1, "third")))
    later.log("g", rows((1, 1, "later")))
    listed = {avro.COMPACTED: f"{inner.instant},{third.instant}"}
    outer.append("g", outer.block(both + rows((3, 1, "third")), listed))
    for commit in (first, second, inner, third, later, outer):
        commit.complete()
    sync(table)
    assert bodies(db) == {1: "later", 2: "second", 3: "third"}


@pytest.mark.parametrize(
    ("properties", "named"),
    [
        ({"record.merge.mode": "CUSTOM"}, "CUSTOM"),
        ({"compaction.payload.class": "com.example.Blend"}, "com.example.Blend"),
        ({"table.partial.update.mode": "IGNORE_DEFAULTS"}, "IGNORE_DEFAULTS"),
        ({"record.merge.property.delete.field": "op"}, "record.merge.property"),
    ],
)
def test_other_merges_are_refused_once_there_is_a_log(properties, named, source, sync, try_sync):
    source.configure(properties)
    assert sync(source)["rows_loaded"] == 2
    with source.commit() as commit:
        commit.log("g", rows((1, 11, "new")))
    refused(try_sync(source), named, "not supported")


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda c: avro.block(avro.HFILE, {avro.INSTANT: c.instant}), "HFile"),
        (lambda c: avro.delete_block(c.instant, b"\2\2\2k\2\0\x18\0\0"), "kind 12"),
        (lambda c: avro.delete_block(c.instant, b"", 4), "version 4"),
        (lambda c: c.block(rows((1, 11, "x")), {avro.SCHEMA: "{"}), "cannot be read"),
    ],
)
def test_blocks_that_cannot_be_read_are_refused_by_name(make, named, source, try_sync, db):
    with source.commit() as commit:
        log = commit.append("g", make(commit))
    refused(try_sync(source), named, log.name)
    assert bodies(db) == {}


@pytest.mark.parametrize(("ts", "left"), [(100, {}), (200, {1: "later"})])
def test_an_ordered_delete_holds_against_an_older_record_after_it(ts, left, new_table, sync, db):
    table = new_table(9)
    with table.commit() as commit:
        commit.base("g", rows((1, 150, "base")))
    with table.commit() as commit:
        commit.delete("g", 1, ordering=200)
    with table.commit() as commit:
        commit.log("g", rows((1, ts, "later")))
    sync(table)
    assert bodies(db) == left


@pytest.mark.parametrize(("properties", "late"), [({}, "base"), (COMMIT_TIME, "late")])
def test_partial_updates_keep_the_other_columns(new_table, sync, db, properties, late):
    table = new_table(8, properties, FIELDS | {"note": TEXT})
    with table.commit() as commit:
        commit.base("g", [{"id": n, "ts": 10, "body": "base", "note": "base"} for n in range(1, 6)])
        commit.log("g", [{"id": 6, "ts": 10, "body": "log", "note": "log"}])
    sync(table)
    with table.commit() as commit:
        commit.partial("g", [{"id": n, "ts": 11, "body": "new"} for n in (1, 3, 4, 6)])
        commit.partial("g", [{"id": 2, "ts": 9, "body": "late"}])
    assert changes(sync(table)) == (4 + (late == "late"), 0)
    with table.commit() as commit:
        commit.partial("g", [{"id": n, "ts": 12, "note": None} for n in (1, 6)])
        commit.delete("g", 3)
        commit.log("g", [{"id": 4, "ts": 12, "body": None, "note": "whole"}])
    sync(table)
    assert db.rows("SELECT id, body, note FROM t ORDER BY 1") == [
        (1, "new", None),
        (2, late, "base"),
        (4, None, "whole"),
        (5, "base", "base"),
        (6, "new", None),
    ]


def test_a_partial_update_without_its_event_time_is_refused(source, try_sync):
    with source.commit() as commit:
        commit.partial("g", [{"id": 1, "body": "x"}])
    refused(try_sync(source), "partial updates lack", "ts")
