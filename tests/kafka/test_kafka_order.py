"""Tables that are tied by foreign keys, each in a topic of its own, and changes that are sent twice."""

import random

import pytest

from support import loaded, refused, report, wait_until
from topics import ids, status


def family(rule=""):
    return f"""CREATE TABLE parent (id int PRIMARY KEY, n int);
               CREATE TABLE child (id int PRIMARY KEY, up int REFERENCES parent {rule});
               CREATE TABLE baby (id int PRIMARY KEY, up int REFERENCES child {rule})"""


RULES = ["", "ON DELETE CASCADE", "DEFERRABLE INITIALLY DEFERRED"]
TABLES = ["parent", "child", "baby"]


def write_history(source, seed, steps):
    """A snapshot with the children first, and then changes that reuse few keys. Returns the rows."""
    chance = random.Random(seed)
    rows = {table: {n: n for n in range(20)} for table in TABLES}

    def image(table, key):
        return {"id": key, "n" if table == "parent" else "up": rows[table][key]}

    def delete(level, key):
        if level < 2:
            for below in [k for k, up in rows[TABLES[level + 1]].items() if up == key]:
                delete(level + 1, below)
        source.change(TABLES[level], "d", before=image(TABLES[level], key))
        del rows[TABLES[level]][key]

    for table in sorted(TABLES):
        for key in rows[table]:
            source.change(table, "r", image(table, key))
    for _ in range(steps):
        level, key = chance.randrange(3), chance.randrange(25)
        table = TABLES[level]
        ups = list(rows[TABLES[level - 1]]) if level else range(1000)
        if key in rows[table] and chance.random() < 0.3:
            delete(level, key)
        elif ups:
            op = "u" if key in rows[table] else "c"
            rows[table][key] = chance.choice(ups)
            source.change(table, op, image(table, key))
    return {table: sorted(rows[table].items()) for table in TABLES}


@pytest.mark.parametrize(("rule", "partitions"), [*zip(RULES, [1, 3, 2], strict=True)])
def test_a_backlog_is_applied_in_the_sources_order(db, kafka, new_source, rule, partitions):
    db.execute(family(rule))
    source = new_source(partitions=partitions)
    wanted = write_history(source, seed=partitions, steps=1500)
    source.flush()
    loaded(kafka("run", *source.flags, "--until-idle", "--batch-size", 400))
    assert {table: db.table(table) for table in TABLES} == wanted


def test_a_snapshots_children_wait_for_parents_that_have_no_topic_yet(db, follow, new_source):
    db.execute(family())
    source = new_source()
    wanted = write_history(source, seed=1, steps=0)
    source.flush("baby")
    follow(*source.flags, "--parent-wait", 0)
    wait_until(lambda: "baby_up_fkey" in str(status(db, "exception")), "word of the wait")
    source.flush("child")
    source.flush("parent")
    wait_until(lambda: {table: db.table(table) for table in TABLES} == wanted, "the rows")


def test_a_change_waits_for_a_parent_that_is_late(db, follow, new_source):
    db.execute(family())
    source = new_source(*TABLES)
    source.change("parent", "c", {"id": 1})
    source.change("child", "c", {"id": 1, "up": 1})
    source.flush("child")
    follow(*source.flags)
    wait_until(lambda: status(db, "cur_offset").count(0) == 1, "the child to be read")
    source.flush("parent")
    wait_until(lambda: ids(db, "child") == [1], "the child")


def test_tables_that_refer_to_themselves_or_each_other_pass_a_snapshot(db, kafka, new_source):
    db.execute("""CREATE TABLE a (id int PRIMARY KEY, up int); CREATE TABLE b (id int PRIMARY KEY, up int);
                  ALTER TABLE a ADD FOREIGN KEY (up) REFERENCES b DEFERRABLE;
                  ALTER TABLE b ADD FOREIGN KEY (up) REFERENCES a DEFERRABLE;
                  CREATE TABLE staff (id int PRIMARY KEY, up int REFERENCES staff, note text)""")
    source = new_source()
    for number in range(3000):
        source.change("staff", "r", {"id": number, "up": 2999, "note": "x" * 5000})
    for table in "ab":
        source.change(table, "r", {"id": 1, "up": 1})
    source.flush()
    loaded(kafka("run", *source.flags, "--until-idle"))
    assert (ids(db, "a"), ids(db, "b"), len(ids(db, "staff"))) == ([1], [1], 3000)


def test_a_parent_that_never_comes_is_a_bad_message(db, kafka, new_source):
    db.execute(family())
    source = new_source()
    source.change("parent", "c", {"id": 1})
    source.change("child", "c", {"id": 1, "up": 99})
    source.change("parent", "c", {"id": 2})
    source.flush()
    flags = [*source.flags, "--until-idle", "--parent-wait", 0]
    refused(
        kafka("run", *flags),
        "child_up_fkey",
        f"{source.topic('child').name}, partition 0, offset 0",
    )
    assert ids(db, "parent") == [1]
    assert (
        report(kafka("run", *flags, "--dead-letter-table", "dead", "--json"), 3)["rows_rejected"]
        == 1
    )
    assert (ids(db, "parent"), ids(db, "child")) == ([1, 2], [])


def test_related_tables_are_truncated(db, kafka, new_source):
    db.execute(family())
    source = new_source()
    write_history(source, seed=1, steps=0)
    for table in reversed(TABLES):
        source.change(table, "t")
    source.change("parent", "c", {"id": 7})
    source.flush()
    loaded(kafka("run", *source.flags, "--until-idle", "--truncate", "apply"))
    assert [ids(db, table) for table in TABLES] == [[7], [], []]


def test_what_a_connector_sends_again_after_a_crash_is_dropped(db, kafka, new_source):
    db.execute(family() + "; CREATE TABLE notes (body text); CREATE TABLE once (body text)")
    source = new_source()
    wanted = write_history(source, seed=5, steps=300)
    for table in ["notes", "notes", "once"]:
        source.change(table, "c", {"body": "same"})
    source.flush()
    loaded(kafka("run", *source.flags, "--until-idle"))
    source.resend(100)
    source.change("notes", "c", {"body": "same"})
    source.flush()
    assert report(kafka("run", *source.flags, "--until-idle", "--json"))["rows_loaded"] == 1
    assert {table: db.table(table) for table in TABLES} == wanted
    assert (len(db.table("notes")), len(db.table("once"))) == (3, 1)


@pytest.mark.parametrize("change", [{"name": "another source"}, {"ts_ms": 10**9}, None])
def test_an_earlier_position_alone_drops_nothing(db, kafka, new_source, change):
    """Another source, a restored one, and a message that was copied or overtaken."""
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    source = new_source()
    source.change("t", "c", {"id": 1})
    source.change("t", "c", {"id": 2})
    earlier, later = source.waiting["t"]
    if change:
        earlier[1]["source"] |= change
        earlier[1]["ts_ms"] += 10_000
    source.topic("t").send(later, earlier)
    loaded(kafka("run", *source.flags, "--until-idle"))
    assert ids(db) == [1, 2]
