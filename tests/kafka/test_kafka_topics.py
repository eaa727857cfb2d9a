"""Many topics in one consumer, and how it is operated."""

import json
import re
import urllib.error
import urllib.request

import pytest
from confluent_kafka.admin import NewTopic

from support import loaded, refused, report, wait_until
from topics import ITEMS, debezium, ids, item, status

LOG = "CREATE TABLE t (id int)"


def topics_of(*topics):
    return ["--brokers", topics[0].brokers, *(f"--topic={topic.name}" for topic in topics)]


def test_plain_rows_go_to_the_tables_that_their_topics_name(db, kafka, new_source):
    db.execute("CREATE TABLE a (id int); CREATE TABLE b (id int); CREATE TABLE other (id int)")
    source = new_source(partitions=2)
    for number, table in enumerate("abc"):
        source.topic(table).send({"id": number}).send({"id": number + 10}, partition=1)
    mapping = f"{source.topic('c').name}=other"
    loaded(kafka("run", *source.flags, "--until-idle", "--map", mapping))
    assert (ids(db, "a"), ids(db, "b"), ids(db, "other")) == ([0, 10], [1, 11], [2, 12])
    assert status(db, "commit_offset") == [0] * 6


def test_a_pattern_finds_new_topics_and_forgets_deleted_ones(db, follow, new_source):
    db.execute(LOG)
    source = new_source()
    process = follow(*source.flags, "--target", "t", "--start-from", "newest")
    wait_until(lambda: "no topic" in process.log, "the first look")
    for number, table in enumerate("abc"):
        source.topic(table).send({"id": number})
    wait_until(lambda: ids(db) == [0, 1, 2], "the rows")
    gone = source.topic("a")
    gone.admin.delete_topics([gone.name])[gone.name].result()
    source.topic("b").send({"id": 3})
    wait_until(lambda: ids(db) == [0, 1, 2, 3] and len(status(db)) == 2, "the other topics")


def test_a_run_with_other_topics_takes_their_offsets_over(db, kafka, new_topic):
    db.execute(LOG)
    one, two, three = new_topic(), new_topic(), new_topic()
    lists = [[one], [two], [two, one], [one, two, three], [two], [three, two, one]]
    sent = []
    for number, topics in enumerate(lists):
        for place, topic in enumerate(topics):
            sent.append(10 * number + place)
            topic.send({"id": sent[-1]})
        loaded(kafka("run", *topics_of(*topics), "--target", "t", "--until-idle"))
        assert ids(db) == sent
    pattern = ["--topic-pattern", f"{one.name}|{two.name}", "--brokers", one.brokers]
    loaded(kafka("run", *pattern, "--target", "t", "--until-idle"))
    assert ids(db) == sent


def test_a_named_topic_that_is_missing_ends_a_run(db, kafka, topic):
    db.execute(LOG)
    topic.send({"id": 1})
    result = kafka("run", *topics_of(topic), "--topic", "typo", "--target", "t", "--until-idle")
    refused(result, "there is no topic typo")


def test_statements_name_the_topic(db, sql, worker, new_topic):
    db.execute(LOG)
    one, two, three = (new_topic().send({"id": n}, {"id": n + 1}) for n in (0, 10, 20))
    two.send({"id": "bad"}, {"id": 12})
    sql(f"""CREATE KAFKA CONSUMER c TOPIC {one.name}, {two.name} BROKERS '{one.brokers}' WITH target = t;
            ALTER KAFKA CONSUMER c TOPIC {one.name} PARTITION 0 OFFSET 1; START KAFKA CONSUMER c""")
    worker()
    wait_until(lambda: set(status(db)) == {"sleeping"}, "the bad message")
    assert [topic for topic, fault in status(db, "topic, error_class") if fault] == [two.name]
    [shown] = json.loads(sql("SHOW KAFKA MESSAGE c", "--json"))
    assert (shown["topic"], shown["value"]) == (two.name, '{"id": "bad"}')
    assert '"id": 1' in sql(f"SHOW KAFKA MESSAGE c TOPIC {one.name} PARTITION 0 OFFSET 1")
    sql("SKIP KAFKA CONSUMER c")
    wait_until(lambda: ids(db) == [1, 10, 11, 12], "the rest")
    sql(f"ALTER KAFKA CONSUMER c TOPIC PATTERN '{one.name}|{three.name}'")
    wait_until(lambda: ids(db) == [1, 10, 11, 12, 20, 21], "the third topic")
    wait_until(lambda: set(status(db, "topic")) == {one.name, three.name}, "the view")


def test_a_hundred_topics_share_a_few_connections(db, follow, new_source):
    db.execute(LOG)
    source = new_source("first")
    first = source.topic("first")
    names = [f"{source.prefix}.public.t{number}" for number in range(99)]
    for made in first.admin.create_topics([NewTopic(name, 1, 1) for name in names]).values():
        made.result()
    for number, name in enumerate(names):
        first.producer.produce(name, json.dumps({"id": number}))
    assert first.producer.flush(60) == 0
    follow(*source.flags, "--target", "t", "--parallel", 4)
    wait_until(lambda: ids(db) == list(range(99)), "every topic's row")
    sessions = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
    wait_until(
        lambda: db.value(sessions + " AND backend_type = 'client backend'") <= 6, "6 sessions"
    )


def page(process, path):
    wait_until(lambda: "serving metrics" in process.log, "the port")
    port = re.search(r"metrics on port (\d+)", process.log)[1]
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_metrics_and_probes_follow_a_worker(db, topic, task, worker):
    db.execute(LOG)
    task(topic.send({"id": 1}, {"id": 2}), "target = t")
    process = worker("--metrics-port", 0)
    place = f'{{consumer="c",topic="{topic.name}",partition="0"}}'
    wanted = {
        'headrace_kafka_changes_total{consumer="c"} 2',
        'headrace_kafka_sleeping{consumer="c"} 0',
        f"headrace_kafka_next_offset{place} 2",
        f"headrace_kafka_lag_messages{place} 0",
    }
    wait_until(lambda: wanted <= set(page(process, "/metrics")[1].splitlines()), "the metrics")
    wait_until(lambda: page(process, "/readyz")[0] == 200, "readiness")
    topic.send({"id": "secret"})
    wait_until(lambda: 'sleeping{consumer="c"} 1' in page(process, "/metrics")[1], "its sleep")
    assert page(process, "/readyz") == (503, "not ready: c sleeps\n")
    assert (page(process, "/healthz")[0], page(process, "/other")[0]) == (200, 404)


class TestReplay:
    @pytest.fixture(autouse=True)
    def table(self, db):
        db.execute(f"{ITEMS}; ALTER TABLE t ADD CONSTRAINT small CHECK (qty < 10)")

    def test_letters_are_applied_once_their_cause_is_gone(self, db, topic, consume, kafka):
        changes = [debezium("c", item(n, qty=qty)) for n, qty in enumerate([1, 50, 2, 60, 500])]
        topic.send(*changes, "not JSON", debezium("u", item(1, qty=70)))
        assert (
            report(consume(topic, "--dead-letter-table", "dead", "--json"), 3)["rows_rejected"] == 5
        )
        db.execute("ALTER TABLE t DROP CONSTRAINT small, ADD CONSTRAINT larger CHECK (qty < 100)")
        assert report(kafka("replay", "c", "--json"), 3) == {
            "applied": 3,
            "failed": 2,
            "outdated": 0,
        }
        assert db.rows("SELECT id, qty FROM t ORDER BY 1") == [(0, 1), (1, 70), (2, 2), (3, 60)]
        assert "larger" in db.value("SELECT error FROM dead WHERE message_offset = 4")

        db.execute("DELETE FROM dead WHERE message_offset = 5")
        db.execute(
            "UPDATE dead SET value = %s", [json.dumps(debezium("c", item(4, qty=5))).encode()]
        )
        loaded(kafka("replay", "c"))
        assert (ids(db), db.table("dead")) == ([0, 1, 2, 3, 4], [])

    def test_a_letter_does_not_undo_a_later_change(self, db, topic, consume, kafka):
        topic.send(*(debezium("c", item(n, qty=50)) for n in (1, 2, 3)))
        topic.send(debezium("u", item(1, qty=5)), debezium("d", before=item(2)))
        consume(topic, "--dead-letter-table", "dead")
        db.execute("ALTER TABLE t DROP CONSTRAINT small")
        assert report(kafka("replay", "c", "--json"), 3) == {
            "applied": 1,
            "failed": 0,
            "outdated": 2,
        }
        assert db.rows("SELECT id, qty FROM t ORDER BY 1") == [(1, 5), (3, 50)]
        loaded(kafka("replay", "c", "--force"))
        assert db.rows("SELECT id, qty FROM t ORDER BY 1") == [(1, 50), (2, 50), (3, 50)]

    @pytest.mark.parametrize(
        ("kind", "first", "second"),
        [
            (
                "uuid",
                "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
                "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
            ),
            ("timestamptz", "2026-01-05T10:00:00Z", "2026-01-05T11:00:00+01:00"),
            ("numeric", "1", "1.0"),
        ],
    )
    def test_a_key_may_be_spelt_in_two_ways(self, db, topic, consume, kafka, kind, first, second):
        db.execute(f"CREATE TABLE p (id {kind} PRIMARY KEY, s varchar(3))")
        topic.send({"id": first, "s": "too long"}, {"id": second, "s": "new"})
        consume(topic, "--dead-letter-table", "dead", "--target", "p", "--format", "json")
        db.execute("ALTER TABLE p ALTER s TYPE text")
        assert report(kafka("replay", "c", "--json"), 3)["outdated"] == 1
        assert db.value("SELECT s FROM p") == "new"

    def test_a_running_consumer_is_refused(self, topic, task, kafka):
        task(topic, "dead_letter_table = dead")
        refused(kafka("replay", "c"), "STOP it first")


def test_adding_or_dropping_the_target_does_not_load_a_topic_twice(db, kafka, new_source):
    db.execute("CREATE TABLE a (id int); CREATE TABLE b (id int)")
    source = new_source()
    a, b = (source.topic(table).send({"id": 1}) for table in "ab")
    loaded(kafka("run", *topics_of(a), "--until-idle"))
    refused(kafka("run", *topics_of(a), "--target", "a", "--until-idle"), "--name")
    a.send({"id": 2})
    loaded(kafka("run", *topics_of(a), "--target", "a", "--name", a.name, "--until-idle"))
    loaded(kafka("run", *topics_of(b), "--target", "b", "--until-idle"))
    refused(kafka("run", *topics_of(b), "--until-idle"), "--name")
    assert (ids(db, "a"), ids(db, "b")) == ([1, 2], [1])
