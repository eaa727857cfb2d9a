"""Consumers that write to Greenplum and Citus."""

import random
import time

import pytest

from support import loaded, report, wait_until
from topics import ITEMS, debezium, ids, item, ogg, status


@pytest.fixture(params=["mpp", "citus"])
def db(request):
    database = request.getfixturevalue(request.param)
    database.is_mpp = request.param == "mpp"
    return database


def create(db, table, key="id"):
    name = table.split()[2]
    db.execute(
        table if db.is_mpp else f"{table}; SELECT create_distributed_table('{name}', '{key}')"
    )


def history(seed, count):
    chance, rows, messages = random.Random(seed), {}, []
    for step in range(count):
        key, other = chance.randrange(300), chance.randrange(300)
        what = chance.choice("IIUUMD") if key in rows else "I"
        if what == "I":
            rows[key] = (f"n{step}", step)
            messages.append(ogg("I", item(key, *rows[key])))
        elif what == "U":
            rows[key] = (rows[key][0], step)
            messages.append(ogg("UN", {"id": key, "qty": step}))
        elif what == "M":
            rows[other] = rows.pop(key)
            messages.append(ogg("UN", {"id": other}, {"id": key}))
        else:
            del rows[key]
            messages.append(ogg("D", before={"id": key}))
    return messages, sorted((key, *values) for key, values in rows.items())


def test_changes_apply_exactly_once_through_kills(db, new_topic, task, worker, sql):
    create(db, ITEMS)
    create(db, "CREATE TABLE journal (id int, share float8)")
    topic, chance = new_topic(), random.Random(1)
    messages, wanted = history(1, 1500)
    shares = [(number, chance.random()) for number in range(len(messages))]
    for message, (number, share) in zip(messages, shares, strict=True):
        topic.send(message, ogg("I", {"id": number, "share": share}, table="journal"))
    task(topic, "batch_size = 200, map = 'public.t=t', takeover_period = 4")
    for _ in range(5):
        before = status(db, "commit_offset")
        process = worker()
        wait_until(
            lambda before=before: (
                status(db, "commit_offset") not in (before, [None]) or before == [2999]
            ),
            "a commit",
        )
        time.sleep(chance.random() * 0.1)
        process.kill()
    worker(), worker()
    wait_until(lambda: status(db, "lag, commit_offset") == [(0, 2999)], "the end", 90)
    with db.connect() as connection:
        found = connection.execute("SELECT * FROM journal ORDER BY 1", binary=True).fetchall()
    assert (db.table(), found) == (wanted, shares)
    sql(
        "STOP KAFKA CONSUMER c; SET GLOBAL batch_size = 5; SHOW KAFKA CONSUMER c; DROP KAFKA CONSUMER c"
    )
    assert (status(db), db.table("headrace.kafka_offsets")) == ([], [])


def test_bad_messages_sleep_are_skipped_and_are_replayed(db, topic, consume, sql, kafka):
    create(
        db,
        "CREATE TABLE t (id int PRIMARY KEY, name text, qty int CONSTRAINT small CHECK (qty < 9))",
    )
    topic.send(*({"id": n, "qty": qty} for n, qty in enumerate([1, 50, 2, 60, 3])))
    assert consume(topic, "--target", "t").returncode == 1
    assert "50" in sql("SHOW KAFKA MESSAGE c; SKIP KAFKA CONSUMER c")
    report(consume(topic, "--target", "t", "--dead-letter-table", "dead", "--json"), 3)
    db.execute("ALTER TABLE t DROP CONSTRAINT small")
    loaded(kafka("replay", "c"))
    assert ids(db) == [0, 2, 3, 4]


def test_topics_are_taken_over_and_tables_grow(db, new_topic, kafka):
    create(db, "CREATE TABLE t (id int)")
    one, two = new_topic().send({"id": 1}), new_topic().send({"id": 2, "more": "x"})
    flags = [
        "--brokers",
        one.brokers,
        "--target",
        "t",
        "--until-idle",
        "--create",
        "--topic",
        one.name,
    ]
    loaded(kafka("run", *flags))
    loaded(kafka("run", *flags, "--topic", two.name))
    assert db.table() == [(1, None), (2, "x")]


@pytest.mark.parametrize("storage", ["", "WITH (appendonly = true, orientation = column)"])
def test_greenplum_needs_neither_index_nor_key(mpp, topic, consume, storage):
    mpp.execute(
        f"CREATE TABLE t (id int, name text, qty int) {storage}; CREATE TABLE notes (a int, b text) {storage}"
    )
    messages, wanted = history(2, 600)
    row = {"a": 1, "b": "x"}
    loaded(consume(topic.send(*messages), "--key", "t:id", conninfo=mpp.conninfo))
    topic.send(
        *[debezium("c", row, table="notes")] * 3,
        debezium("u", {"a": 2}, row, "notes"),
        debezium("d", None, row, "notes"),
    )
    loaded(consume(topic, "--format", "debezium", conninfo=mpp.conninfo))
    assert (mpp.table(), mpp.table("notes")) == (wanted, [(1, "x"), (2, "x")])
