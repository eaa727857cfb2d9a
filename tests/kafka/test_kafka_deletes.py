"""No delete is lost, whether it comes as a tombstone or with a `before` that lacks the key."""

import pytest

from support import loaded, refused
from topics import ITEMS, debezium, ids, item

DEBEZIUM = "--format", "debezium"
PLAIN = "--format", "json", "--target", "t"


@pytest.fixture
def stored(db):
    db.execute(f"{ITEMS}; INSERT INTO t (id) VALUES (1), (2)")


@pytest.mark.parametrize(
    "key",
    [
        {"schema": {"name": "shop.public.t.Key"}, "payload": {"id": 1}},
        {"id": 1, "__dbz__physicalTableIdentifier": "shop.public.t"},
    ],
)
def test_a_lone_tombstone_deletes_from_the_table_that_its_key_names(
    db, stored, topic, consume, key
):
    loaded(consume(topic.send((key, None)), *DEBEZIUM))
    assert ids(db) == [2]


@pytest.mark.parametrize(
    ("flags", "left"), [(["--target", "t"], [2]), (["--tombstones", "skip"], [1, 2])]
)
def test_one_that_names_no_table_stops(db, stored, topic, consume, flags, left):
    refused(consume(topic.send(({"id": 1}, None)), *DEBEZIUM), "tombstone", "target")
    loaded(consume(topic, *DEBEZIUM, *flags))
    assert ids(db) == left


def test_one_that_follows_its_delete_needs_no_table_even_in_the_next_run(
    db, stored, topic, consume
):
    loaded(consume(topic.send(({"id": 1}, debezium("d", before={"id": 1}))), *DEBEZIUM))
    loaded(consume(topic.send(({"id": 1}, None)), *DEBEZIUM))
    assert ids(db) == [2]


@pytest.mark.parametrize("key", [lambda n: {"id": n}, str, lambda n: f'"{n}"'])
def test_plain_rows_are_deleted_in_order_but_not_by_an_empty_value(db, stored, topic, consume, key):
    topic.send(
        (key(3), item(3)), (key(3), None), (key(1), None), (key(1), item(1, "new")), (key(2), "")
    )
    loaded(consume(topic, *PLAIN))
    assert db.table() == [(1, "new", None), (2, None, None)]


def test_a_bare_key_that_is_not_the_rows_key_deletes_nothing(db, stored, topic, consume):
    refused(consume(topic.send(("1", item(3)), ("1", None)), *PLAIN), "not that of the table")
    assert ids(db) == [1, 2, 3]


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_filler_is_not_taken_for_a_key(db, topic, consume, is_whole):
    db.execute(
        "CREATE TABLE t (id int, code int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 0, 'a')"
    )
    before = {"id": 1, "code": 0, "name": "a"} if is_whole else {"id": 2, "code": 0, "name": ""}
    result = consume(topic.send(({"id": before["id"]}, debezium("d", before=before))), *DEBEZIUM)
    if is_whole:
        loaded(result)
    else:
        refused(result, "REPLICA IDENTITY FULL")
    assert ids(db) == ([] if is_whole else [1])


@pytest.mark.parametrize("has_envelope", [False, True])
def test_a_default_is_a_filler_too(db, topic, consume, has_envelope):
    default = "" if has_envelope else "DEFAULT 'new'"
    db.execute(f"CREATE TABLE t (id int, code text {default} PRIMARY KEY)")
    db.execute("INSERT INTO t VALUES (1, 'new'), (2, 'old')")
    event = debezium("d", before={"id": 2, "code": "new"})
    if has_envelope:
        fields = [{"field": "code", "type": "string", "default": "new"}]
        event = {"schema": {"fields": [{"field": "before", "fields": fields}]}, "payload": event}
    refused(consume(topic.send(({"id": 2}, event)), *DEBEZIUM), "REPLICA IDENTITY FULL")
    assert ids(db) == [1, 2]


def test_a_tombstone_among_delimited_rows_is_not_passed_over(db, stored, topic, consume):
    flags = "--format", "csv", "--target", "t"
    refused(consume(topic.send(("1", None)), *flags), "tombstones")
    assert ids(db) == [1, 2]
