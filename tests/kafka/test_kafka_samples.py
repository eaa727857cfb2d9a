"""The streams in ../shared/data/cdc, which other projects captured."""

import json
import os
import re

import pytest

from support import ROOT, loaded, refused

SAMPLES = ROOT.parent / "shared/data/cdc"
STREAMS = sorted(path.parent.name for path in SAMPLES.glob("*/messages.jsonl"))

if not STREAMS and os.environ.get("CI") != "true":
    pytest.skip(f"{SAMPLES} is missing", allow_module_level=True)


def test_the_samples_are_there():
    assert len(STREAMS) >= 9


def prepare(db, topic, name):
    schema = (SAMPLES / name / "schema.sql").read_text()
    db.execute(schema)
    topic.send(*(SAMPLES / name / "messages.jsonl").read_bytes().splitlines())
    key = re.search(r"PRIMARY KEY \((.*?)\)", schema)
    return re.search(r"CREATE TABLE (\S+)", schema)[1], key[1] if key else "1"


def dump(db, table, key):
    query = f"COPY (SELECT * FROM {table} ORDER BY {key}) TO STDOUT (FORMAT csv, HEADER)"
    with db.connect() as connection, connection.cursor().copy(query) as copy:
        return b"".join(copy)


@pytest.mark.parametrize("batch_size", [1, 3, 100_000])
@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_its_table_wherever_batches_are_cut(db, topic, consume, name, batch_size):
    table, key = prepare(db, topic, name)
    target = ["--target", table, "--types-from-target"] if name == "debezium-base64-types" else []
    result = consume(topic, "--format", name.split("-")[0], "--batch-size", batch_size, *target)
    if name == "debezium-postgres-no-before":
        refused(result, "Missing primary key", "offset 15")
    else:
        loaded(result)
    assert dump(db, table, key) == (SAMPLES / name / "expected.csv").read_bytes()


def test_a_delete_without_before_finds_its_row_by_the_kafka_key(db, topic, consume, sql):
    name = "debezium-postgres-no-before"
    table, _ = prepare(db, topic, name)
    topic.send(({"id": 111}, (SAMPLES / name / "messages.jsonl").read_bytes().splitlines()[-1]))
    refused(consume(topic, "--format", "debezium"))
    sql("SKIP KAFKA CONSUMER c")
    loaded(consume(topic, "--format", "debezium"))
    assert db.rows(f"SELECT count(*), max(id) FROM {table}") == [(10, 110)]


@pytest.mark.parametrize("name", STREAMS)
def test_a_streams_format_is_recognised(db, topic, consume, name):
    table, key = prepare(db, topic, name)
    target = ["--target", table, "--types-from-target"] if name == "debezium-base64-types" else []
    consume(topic, *target)
    assert dump(db, table, key) == (SAMPLES / name / "expected.csv").read_bytes()


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("time-in-milliseconds", ["--types-from-target"]),
        ("infinite-dates", ["--types-from-target"]),
        ("flattened", []),
        ("flattened", ["--create"]),
        ("keyless", []),
        ("keyless", ["--create"]),
        ("added-column", ["--new-fields", "add"]),
        ("added-column", ["--create"]),
    ],
)
def test_messages_captured_from_debezium(db, topic, consume, name, flags):
    folder = SAMPLES.parent / "debezium" / name
    schema = (folder / "schema.sql").read_text()
    if "--create" not in flags:
        db.execute(schema)
    for message in map(json.loads, (folder / "messages.jsonl").read_text().splitlines()):
        topic.send((message["key"], message["value"]), headers=message["headers"])
    loaded(consume(topic, *flags))
    table = re.search(r"TABLE (\w+)", schema)[1]
    query = f"COPY (SELECT * FROM {table} ORDER BY 1, 2) TO STDOUT"
    with db.connect() as connection, connection.cursor().copy(query) as copy:
        assert b"".join(copy) == (folder / "expected.tsv").read_bytes()
