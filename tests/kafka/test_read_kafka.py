"""The library's Kafka source, in a graph of one's own."""

import pytest

import headrace
from support import wait_until
from topics import debezium, ids

KEYED = "CREATE TABLE t (id int PRIMARY KEY, version int)"


def change(op, number, version=None, was=None):
    row = {"id": number, "version": version}
    return debezium(op, None if op == "d" else row, row if op == "d" else was and {"id": was})


@pytest.fixture
def apply(db):
    def run(topic, format="debezium", settings=None, **options):
        source = headrace.read_kafka(
            topic.brokers,
            topic.name,
            format=format,
            db=db.conninfo,
            until_idle=True,
            **settings or {},
        )
        return headrace.load(source, "t", db.conninfo, changes=True, **options)

    return run


def test_messages_come_as_they_are(new_topic):
    topic = new_topic(2).send(("k", b"\xff\0"), ("gone", None)).send("x", partition=1)
    graph, sink = headrace.Graph(), headrace.MemorySink()
    graph.read(headrace.read_kafka(topic.brokers, topic.name, until_idle=True)).to(sink)
    graph.run()
    assert sorted(sink.rows(), key=lambda row: row[2:]) == [
        (b"k", b"\xff\0", 0, 0),
        (b"gone", None, 0, 1),
        (None, b"x", 1, 0),
    ]


def test_a_label_applies_each_change_once(db, topic, apply):
    db.execute(KEYED)
    topic.send(change("c", 1, 1), change("c", 2, 1), change("u", 1, 2), change("d", 2))
    assert apply(topic, label="feed").rows_loaded == 4
    assert apply(topic, label="feed").rows_loaded == 0
    topic.send(change("u", 5, 3, was=1))
    assert apply(topic, label="feed").rows_loaded == 1
    assert db.table() == [(5, 3)]


def test_a_renamed_key_still_moves_its_row(db, topic):
    db.execute(f"{KEYED}; CREATE TABLE copy (number int PRIMARY KEY, version int)")
    topic.send(change("c", 1, 1), change("u", 5, 2, was=1))
    source = headrace.read_kafka(
        topic.brokers, topic.name, format="debezium", db=db.conninfo, until_idle=True
    )
    graph = headrace.Graph()
    renamed = graph.read(source).rename({"id": "number"}).to_target(lambda row: "copy")
    renamed.to(headrace.Postgres(db=db.conninfo, changes=True))
    graph.run()
    assert db.rows("TABLE copy") == [(5, 2)]


def test_a_bad_message_is_a_bad_row(db, topic, apply):
    db.execute(KEYED)
    topic.send(change("c", 1, 1), "{oops", change("c", 2, 1))
    with pytest.raises(headrace.BadRowError, match="line 1: JSON parsing"):
        apply(topic)
    assert db.table() == []
    [reject] = apply(topic, max_errors=1).rejects
    assert (reject.input, reject.line, reject.raw) == (f"{topic.name}/0", 1, "{oops")
    assert ids(db) == [1, 2]


def test_an_endless_source_commits_as_it_catches_up(db, topic):
    db.execute(KEYED)
    source = headrace.read_kafka(
        topic.brokers, topic.name, format="csv", db=db.conninfo, target="t"
    )
    graph = headrace.Graph()
    graph.read(source).to(headrace.Postgres("t", db.conninfo, changes=True), label="feed")
    run = graph.start()
    topic.send("1,1")
    wait_until(lambda: db.table() == [(1, 1)], "the first row")
    topic.grow(2)
    topic.send("1,2", partition=1)
    wait_until(lambda: db.table() == [(1, 2)], "the row of the new partition")
    run.cancel()
    with pytest.raises(headrace.CancelledError):
        run.wait()


def test_a_start_at_the_newest_message_is_stored_for_every_partition(db, new_topic, apply):
    db.execute(KEYED)
    topic = new_topic(2).send("1,1")
    options = {
        "format": "csv",
        "settings": {"target": "t", "start_from": "newest"},
        "label": "feed",
    }
    apply(topic, **options)
    apply(topic.send("2,1").send("3,1", partition=1), **options)
    assert ids(db) == [2, 3]


@pytest.mark.parametrize("is_new", [False, True])
def test_keys_that_move_end_with_their_last_values(db, new_topic, apply, is_new):
    db.execute(KEYED)
    topic = new_topic(3)
    options = {"format": "csv", "settings": {"target": "t"}, "label": "feed"}

    def send(versions):
        rows = [
            (str(key), f"{key},{n}") for n in versions for key in range(60) if n % (key + 1) == 0
        ]
        topic.send(*rows, partition=-1, producer=topic.new_producer(partitioner="murmur2_random"))

    if not is_new:
        send([1])
        apply(topic, **options)
    for count in (5, 7):
        send(range(1, 500))
        topic.grow(count)
    send([0])
    apply(topic, **options)
    assert db.table() == [(key, 0) for key in range(60)]


def test_lost_messages_and_a_new_topic_are_noticed(db, topic, apply):
    db.execute(KEYED)
    apply(topic.send(change("c", 1, 1)), label="feed")
    topic.send(change("c", 2, 1), change("c", 3, 1)).forget_before(2)
    with pytest.raises(headrace.InputError, match="no longer has the offset 1"):
        apply(topic, label="feed")
    topic.recreate()
    with pytest.raises(headrace.InputError, match="re-created"):
        apply(topic, label="feed")
    assert ids(db) == [1]


def test_messages_lost_from_a_partition_that_was_empty_are_noticed(db, new_topic, apply):
    db.execute(KEYED)
    topic = new_topic(2).send(change("c", 1, 1), partition=1)
    apply(topic, label="feed")
    topic.send(change("c", 2, 1), change("c", 3, 1)).forget_before(1)
    with pytest.raises(headrace.InputError, match="no longer has the offset 0"):
        apply(topic, label="feed")


@pytest.mark.parametrize(
    ("start", "in_first", "in_second"),
    [("oldest", [0, 1, 2, 3], [0, 1, 2, 3]), ("newest", [2, 3], [2, 3])],
)
def test_a_sink_that_is_ahead_gets_each_message_once(db, topic, start, in_first, in_second):
    db.execute('CREATE TABLE a ("offset" int); CREATE TABLE b (LIKE a)')

    def run(*tables):
        graph = headrace.Graph()
        source = headrace.read_kafka(topic.brokers, topic.name, until_idle=True, start_from=start)
        offsets = graph.read(source).select("offset")
        for table in tables:
            offsets.to(headrace.Postgres(table, db.conninfo), label="feed")
        graph.run()

    topic.send("0", "1")
    run("a")
    topic.send("2", "3")
    run("a", "b")
    assert [[row[0] for row in db.table(table)] for table in "ab"] == [in_first, in_second]


def test_maxwell_times_are_utc_whatever_the_sink_says(db, topic, apply):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, at timestamptz)")
    row = {"id": 1, "at": "2024-03-04 05:06:07"}
    topic.send({"database": "public", "table": "t", "type": "insert", "data": row})
    apply(topic, "maxwell", timezone="Asia/Tokyo")
    assert db.value("SELECT at = '2024-03-04 05:06:07+00' FROM t")


def test_fields_find_their_columns_as_in_a_file(db, topic, apply):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, first_name text)")
    topic.send({"ID": 1, "firstName": "a"}, {"id": 2, "first_name": "b", "firstName": "no"})
    apply(topic, "json", {"target": "t", "skip_unknown_columns": True})
    assert db.table() == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("setting", ["timezone", "dead_letter_table", "nonsense"])
def test_a_setting_that_it_could_not_honour_is_refused(setting):
    with pytest.raises(headrace.UsageError, match=setting):
        headrace.read_kafka("127.0.0.1:1", "topic", format="ogg", **{setting: "x"})


def test_it_conforms(db, new_topic):
    db.execute(KEYED)
    topic = new_topic(3)
    for partition in range(3):
        topic.send(*(change("c", 100 * partition + n, 1) for n in range(50)), partition=partition)
    headrace.testing.check_source(
        lambda: headrace.read_kafka(
            topic.brokers, topic.name, format="debezium", db=db.conninfo, until_idle=True
        )
    )
