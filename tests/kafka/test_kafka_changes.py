"""A batch of changes has the effect of applying them one by one."""

import random

import psycopg
import pytest

from support import loaded, refused
from topics import ITEMS, ids, inserts, item, ogg, status

SCHEMA = """
    CREATE SCHEMA {0};
    CREATE TABLE {0}.parent (id {1} PRIMARY KEY, code int UNIQUE, note text DEFAULT 'usual', n int CHECK (n <> 13));
    CREATE TABLE {0}.child (id int PRIMARY KEY, parent {1} REFERENCES {0}.parent {2}, note text);
    CREATE TABLE {0}.link (a int, b int, PRIMARY KEY (a, b));
    CREATE TABLE {0}.log (note text)"""
KEYS = {"parent": ["id"], "child": ["id"], "link": ["a", "b"], "log": []}


def random_change(chance, spelt):
    """Values are drawn from so few that changes collide in every way."""
    draw = {
        "parent": {"id": spelt, "code": lambda: chance.choice([None, *range(12)]), "note": None, "n": lambda: chance.randrange(30)},
        "child": {"id": lambda: chance.randrange(8), "parent": lambda: chance.choice([None, spelt()]), "note": None},
        "link": {"a": lambda: chance.randrange(3), "b": lambda: chance.randrange(3)},
        "log": {"note": None},
    }  # fmt: skip
    [table] = chance.choices(list(draw), [5, 3, 1, 1])

    def row(columns):
        note = chance.choice([None, "a", "b", "c"])
        return {name: draw[table][name]() if draw[table][name] else note for name in columns}

    key = KEYS[table]
    [op] = chance.choices(["I", "U", "UN", "D"], [4, 2, 3, 2] if key else [1, 0, 0, 0])
    given = [name for name in draw[table] if name in key or op == "U" or chance.random() < 0.7]
    after = row(given)
    before = row(key) if op == "D" or chance.random() < 0.3 else {name: after[name] for name in key}
    return table, op, None if op == "D" else after, None if op == "I" else before


def replay(connection, table, op, after, before):
    """The reference: one plain statement for one change. Returns whether it has a place in a history."""

    def where(row):
        return " AND ".join(f"{name} = '{row[name]}'" for name in KEYS[table])

    def exists(row):
        return (
            bool(KEYS[table])
            and connection.execute(f"SELECT FROM wanted.{table} WHERE {where(row)}").rowcount > 0
        )

    if op == "D":
        return connection.execute(f"DELETE FROM wanted.{table} WHERE {where(before)}")
    values = [None if value is None else str(value) for value in after.values()]
    found = next((row for row in (before, after) if row and exists(row)), None)
    if found:
        assignments = ", ".join(f"{name} = %s" for name in after)
        same = f"SELECT FROM wanted.{table} WHERE {where(found)} AND {where(after)}"
        if exists(after) and not connection.execute(same).rowcount:
            return False  # No source moves a row onto another.
        return connection.execute(
            f"UPDATE wanted.{table} SET {assignments} WHERE {where(found)}", values
        )
    if op == "UN":
        raise LookupError
    marks = ", ".join(["%s"] * len(after))
    rest = f"({', '.join(after)}) VALUES ({marks})" if after else "DEFAULT VALUES"
    return connection.execute(f"INSERT INTO wanted.{table} {rest}", values)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_history_equals_its_replay(db, topic, consume, sql, seed):
    chance = random.Random(seed)
    key_type = chance.choice(["int", "numeric"])
    actions = chance.choice(["", "ON UPDATE CASCADE ON DELETE CASCADE", "ON DELETE SET NULL"])
    with_bad_messages = seed % 3 == 2

    def spelt():
        return f"{chance.randrange(10)}{chance.choice(['', '.0']) if key_type == 'numeric' else ''}"

    db.execute(SCHEMA.format("wanted", key_type, actions))
    messages, bad = [], []
    with db.connect() as connection:
        while len(messages) < 400:
            table, op, after, before = random_change(chance, spelt)
            try:
                if not replay(connection, table, op, after, before):
                    continue
            except (psycopg.errors.UniqueViolation, psycopg.errors.ForeignKeyViolation):
                continue  # A batch may mend these, as a transaction with deferred checks would.
            except (psycopg.errors.CheckViolation, LookupError):
                if not with_bad_messages or chance.random() < 0.8:
                    continue
                bad.append(len(messages))
            messages.append(ogg(op, after, before, table=f"found.{table}"))
    topic.send(*messages)
    for batch_size in (chance.randrange(2, 30), 100_000):
        db.execute(
            "DROP SCHEMA IF EXISTS found CASCADE;" + SCHEMA.format("found", key_type, actions)
        )
        result = consume(topic, "--batch-size", batch_size, "--dead-letter-table", "found.dead")
        assert result.returncode == (3 if bad else 0), result.stderr
        assert db.rows("SELECT message_offset FROM found.dead ORDER BY 1") == [(n,) for n in bad]
        for table in KEYS:
            assert db.table(f"found.{table}") == db.table(f"wanted.{table}")
        sql("DROP KAFKA CONSUMER c")


@pytest.mark.parametrize("batch_size", [1, 2, 100])
def test_keys_that_swap_take_their_unsent_columns_along(db, topic, consume, batch_size):
    db.execute(ITEMS + "; INSERT INTO t VALUES (1, 'one'), (2, 'two')")
    topic.send(*(ogg("UN", {"id": new}, {"id": old}) for old, new in [(1, 9), (2, 1), (9, 2)]))
    loaded(consume(topic, "--batch-size", batch_size))
    assert db.table() == [(1, "two", None), (2, "one", None)]


def test_an_update_fires_no_cascade_and_triggers_see_every_change(db, topic, consume):
    db.execute(f"""{ITEMS}; INSERT INTO t VALUES (1);
        CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1);
        CREATE TABLE seen (place serial, what text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO seen (what) VALUES (TG_OP || coalesce(NEW.qty, OLD.qty)); RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()""")
    topic.send(
        ogg("U", item(1, qty=1)),
        ogg("I", item(2, qty=2)),
        ogg("I", item(1, qty=3)),
        ogg("D", before=item(2)),
    )
    loaded(consume(topic))
    assert ids(db, "child") == [1]
    assert [what for _, what in db.table("seen")] == ["UPDATE1", "INSERT2", "UPDATE3", "DELETE2"]


@pytest.mark.parametrize("batch_size", [1, 3, 100])
def test_a_batch_is_not_cut_where_a_deferred_constraint_is_broken(db, topic, consume, batch_size):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, name text, qty int UNIQUE DEFERRABLE)")
    topic.send(*(ogg("I", item(n, qty=n)) for n in range(5)))
    topic.send(*(ogg("U", item(n, qty=(n + 1) % 5)) for n in range(5)), ogg("I", item(9, qty=0)))
    refused(consume(topic, "--batch-size", batch_size), "Data insertion error", "offset 10")
    assert db.rows("SELECT qty FROM t ORDER BY id") == [(1,), (2,), (3,), (4,), (0,)]


def test_a_partial_update_without_its_row_sleeps_unless_told_otherwise(db, topic, consume):
    db.execute(ITEMS)
    topic.send(ogg("UN", {"id": 5, "qty": 1}), ogg("D", before={"id": 6}), ogg("U", item(7)))
    refused(consume(topic), "offset 0", "skip_missing_rows")
    loaded(consume(topic, "--set", "_t_gcluster_kafka_ignore_when_update_not_hit=1"))
    assert ids(db) == [7]


def test_changes_sent_twice_converge_and_pos_drops_them_only_on_request(db, topic, consume):
    db.execute(ITEMS + "; CREATE TABLE log (id int)")
    history = [
        ogg("I", item(1)),
        ogg("I", {"id": 1}, table="log"),
        ogg("D", before=item(1)),
        *inserts(2),
    ]
    numbered = [change | {"pos": f"{10**21 + 99 * n:023}"} for n, change in enumerate(history)]
    loaded(consume(topic.send(*numbered, *numbered), "--ignore-pos", "off"))
    loaded(consume(topic.send(*numbered), "--gcluster_kafka_ignore_pos_field=0"))
    assert (ids(db), ids(db, "log"), status(db, "duplicates")) == ([2], [1], [8])
    loaded(consume(topic.send(*numbered)))
    assert (ids(db), ids(db, "log")) == ([2], [1, 1])


def test_a_truncate_is_applied_in_order_only_on_request(db, topic, consume):
    db.execute(ITEMS)
    topic.send(*inserts(1, 2), ogg("T"), *inserts(3))
    refused(consume(topic), "Truncate not applied", "offset 2")
    assert ids(db) == [1, 2]
    loaded(consume(topic.send(ogg("T"), *inserts(4)), "--truncate", "apply"))
    assert ids(db) == [4]


def test_a_truncate_has_no_place_among_several_partitions(db, new_topic, consume):
    db.execute(ITEMS)
    topic = new_topic(2).send(*inserts(1), ogg("T"))
    refused(consume(topic, "--truncate", "apply"), "several partitions")
    loaded(consume(topic, "--truncate", "skip"))
    assert ids(db) == [1]


def test_a_null_key_is_taken_only_on_request(db, topic, consume):
    db.execute("CREATE TABLE t (id int UNIQUE, name text, qty int)")
    topic.send(ogg("I", item(None, "a")), ogg("U", item(None, "b")))
    refused(consume(topic, "--key", "id"), "Invalid primary key")
    loaded(consume(topic, "--key", "id", "--null-keys"))
    assert db.table() == [(None, "b", None)]


def test_rows_move_between_the_partitions_of_a_table(db, topic, consume):
    db.execute(f"""{ITEMS} PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
                   CREATE TABLE high PARTITION OF t DEFAULT""")
    topic.send(ogg("I", item(1, "a")), *inserts(2), ogg("UN", {"id": 11}, {"id": 1}))
    loaded(consume(topic))
    assert (ids(db, "low"), db.table("high")) == ([2], [(11, "a", None)])


def test_changes_reach_rows_in_tables_that_inherit(db, topic, consume):
    db.execute(f"""{ITEMS}; CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t);
                   INSERT INTO child SELECT n, 'old', n FROM generate_series(1, 5) n""")
    topic.send(
        ogg("D", before={"id": 1}),
        ogg("U", item(2, "new", 20)),
        ogg("UN", {"id": 3, "qty": 30}),
        ogg("I", item(4, "again", 40)),
        ogg("UN", {"id": 15}, {"id": 5}),
        ogg("I", item(6, "fresh", 6)),
    )
    loaded(consume(topic))
    assert db.table() == [
        (2, "new", 20),
        (3, "old", 30),
        (4, "again", 40),
        (6, "fresh", 6),
        (15, "old", 5),
    ]
