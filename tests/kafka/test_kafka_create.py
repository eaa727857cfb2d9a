"""Tables and columns that are made for messages, flattened messages, and tables without keys."""

import random

import pytest

from support import loaded, refused
from topics import debezium, ids, ogg


def field(name, kind, logical=None, **more):
    return {"field": name, "type": kind, **({"name": logical} if logical else {}), **more}


def with_schema(payload, *fields, name=None):
    return {"schema": {"type": "struct", "fields": list(fields), "name": name}, "payload": payload}


def change(op, row, *fields, table="t"):
    key = with_schema({"id": row["id"]}, field("id", "int32"))
    value = with_schema(
        debezium(op, row, table=table), field("after", "struct", fields=list(fields))
    )
    return key, value


ID = field("id", "int32", default=0)


def primary_key(db, table="t"):
    query = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'"
    return [text for (text,) in db.rows(query, [table])]


def test_plain_rows_make_their_table_and_widen_it(db, topic, consume):
    topic.send(
        ({"Id": 1}, {"Id": 1, "n": 1, "at": "2024-03-01T12:00:00Z", "tags": [1], "later": None}),
        ({"Id": 1}, {"Id": 1, "n": 1.5, "later": "007", "a;b": True}),
    )
    loaded(consume(topic, "--target", "new.t", "--create"))
    assert db.types("new.t") == [
        "bigint",
        "numeric",
        "timestamp with time zone",
        "jsonb",
        "text",
        "boolean",
    ]
    assert db.texts("new.t") == [
        ("1", "1", "2024-03-01 12:00:00+00", "[1]", None, None),
        ("1", "1.5", None, None, "007", "t"),
    ]


def test_changes_bring_their_key(db, topic, consume):
    topic.send(ogg("D", before={"ID": 5}, primary_keys=["ID"]))
    topic.send(*(ogg("I", {"ID": 1, "NAME": name}, primary_keys=["ID"]) for name in "ab"))
    loaded(consume(topic, "--create"))
    assert (db.table(), primary_key(db)) == ([(1, "b")], ["PRIMARY KEY (id)"])


def test_an_added_columns_default_reaches_the_older_rows(db, topic, consume):
    added = [
        field("n", "int32", default=5),
        field("note", "string", default="it's"),
        field(
            "price",
            "bytes",
            "org.apache.kafka.connect.data.Decimal",
            parameters={"scale": "2"},
            default="ALQ=",
        ),
        field("day", "int32", "io.debezium.time.Date", default=19783),
        field("at", "int64", "io.debezium.time.MicroTimestamp", default=0),
    ]
    topic.send(change("c", {"id": 1}, ID))
    topic.send(
        change("c", {"id": 2, "n": 6, "note": None, "price": "AQ==", "day": 1, "at": 1}, ID, *added)
    )
    topic.send(change("c", {"id": 2**40}, field("id", "int64")))
    loaded(consume(topic, "--create"))
    assert db.texts()[:2] == [
        ("1", "5", "it's", "1.80", "2024-03-01", None),
        ("2", "6", None, "0.01", "1970-01-02", "1970-01-01 00:00:00.000001"),
    ]
    assert ids(db)[2] == 2**40


@pytest.mark.parametrize(
    ("message", "flags", "mention"),
    [
        (debezium("c", {"id": 1}), [], "schemas.enable"),
        (
            debezium("c", {"id": 1}) | {"source": {"schema": "headrace", "table": "t"}},
            [],
            "cannot make",
        ),
        ({"x" * 64: 1}, ["--target", "t"], "63 bytes"),
        ({f"c{n}": 1 for n in range(1001)}, ["--target", "t"], "1000 columns"),
    ],
)
def test_no_table_is_made_that_would_be_wrong(db, topic, consume, message, flags, mention):
    refused(consume(topic.send(message), "--create", *flags), mention)
    assert not db.exists()


@pytest.mark.parametrize(("policy", "rows"), [("fail", [(1,)]), ("ignore", [(1,), (2,)])])
def test_the_other_policies_alter_nothing(db, topic, consume, policy, rows):
    consume(
        topic.send({"id": 1}, {"id": 2, "more": 3}),
        "--target",
        "t",
        "--create",
        "--new-fields",
        policy,
    )
    assert db.table() == rows


def test_a_role_that_may_not_alter_the_table_sleeps(db, topic, consume, role):
    db.execute(
        f"CREATE TABLE t (id int); GRANT ALL ON t TO {role}; GRANT CREATE ON DATABASE {db.name} TO {role}"
    )
    topic.send({"id": 1, "more": 3})
    result = consume(
        topic, "--target", "t", "--new-fields", "add", conninfo=db.with_options(user=role)
    )
    refused(result, "sleeping", "must be owner")


def test_flattened_rows_with_rewritten_deletes(db, topic, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, day date, body text)")

    def row(number, body, deleted="false"):
        return {"id": number}, {
            "id": number,
            "day": 1,
            "body": body,
            "__deleted": deleted,
            "__table": "t",
        }

    topic.send(row(1, "long"), row(2, "b"), row(1, "__debezium_unavailable_value"))
    topic.send(row(2, None, "true"), ({"id": 2}, None))
    loaded(consume(topic))
    assert db.texts() == [("1", "1970-01-02", "long")]


def test_a_row_that_may_be_flattened_needs_its_format(db, consume, new_source):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, data bytea)")
    topic = new_source().topic("t").send(({"id": 1}, {"id": 1, "data": "/w=="}), ({"id": 5}, None))
    refused(consume(topic), "json or debezium-flat")
    loaded(consume(topic, "--format", "debezium-flat"))
    assert db.table() == [(1, b"\xff")]


def test_flattened_rows_do_not_pile_up_in_a_table_without_a_key(db, topic, consume):
    db.execute("CREATE TABLE t (id int)")
    refused(
        consume(topic.send({"id": 1, "__deleted": "false"}), "--target", "t"), "could be an update"
    )


@pytest.mark.parametrize("batch_size", [7, 100_000])
def test_a_table_without_a_key_keeps_the_number_of_equal_rows(db, topic, consume, batch_size):
    db.execute("CREATE TABLE t (a int, b json, c numeric, own int DEFAULT 1)")
    chance = random.Random(batch_size)
    rows, messages = [], []
    for _ in range(400):
        new = {
            "a": chance.choice([1, 2, None]),
            "b": chance.choice(["{}", "{ }"]),
            "c": chance.choice(["1.0", "1.00"]),
        }
        op = chance.choice("ccud") if rows else "c"
        old = rows.pop(chance.randrange(len(rows))) if op != "c" else None
        rows += [new] * (op != "d")
        messages.append(debezium(op, new if op != "d" else None, old))
    loaded(consume(topic.send(*messages), "--batch-size", batch_size))
    wanted = [(row["a"] and str(row["a"]), row["b"], row["c"], "1") for row in rows]
    assert sorted(db.texts(), key=str) == sorted(wanted, key=str)


def test_an_old_row_that_a_table_without_a_key_lacks_is_a_bad_message(db, topic, consume):
    db.execute("CREATE TABLE t (a int)")
    topic.send(debezium("c", {"a": 1}), debezium("u", {"a": 3}, {"a": 2}))
    refused(consume(topic), "no row with all of the old values", "skip_missing_rows")
    assert db.table() == [(1,)]


def test_a_code_is_not_taken_for_a_number(db, topic, consume):
    topic.send({"v": 1}, {"v": "007"})
    refused(consume(topic, "--target", "t", "--create"), "looks like a code")
    assert db.table() == [(1,)]
