"""Statements, the status view, and workers that share and take over."""

import json
import os
import signal
import time

import pytest

from support import Gate, loaded, refused, wait_until
from topics import ITEMS, ids, inserts, item, ogg, status, wait_for_rows

QUICK = "gcluster_assign_kafka_topic_period = 2"


def test_gbases_statements_run_a_consumer_from_creation_to_drop(db, topic, sql, kafka, worker):
    db.execute(ITEMS)
    brokers = f"{topic.brokers}, {topic.brokers}"
    create = f"create kafka consumer Sync1 transaction topic {topic.name} brokers '{brokers}';"
    sql(create)
    refused(kafka("sql", create.replace("Sync1", "sync1")), "already")
    assert topic.name in sql("SHOW KAFKA CONSUMER sync1;")
    [shown] = json.loads(sql("SHOW TRANSACTION CONSUMER", "--json"))
    assert (shown["name"], shown["brokers"], status(db)) == (
        "Sync1",
        brokers.replace(" ", ""),
        ["stopped"],
    )

    topic.send(*inserts(1, 2, 3))
    sql("START KAFKA CONSUMER sync1")
    assert status(db, "status, ip") == [("waiting start", "unknown")]
    refused(kafka("sql", "DROP KAFKA CONSUMER sync1"), "STOP it first")
    worker()
    fields = "Consumer, IP, Topic, Status, Min_offset, Max_offset, Cur_offset, Process_offset, Commit_offset, Exception"
    wanted = ["Sync1", "127.0.0.1", topic.name, "started", 0, 2, 2, 2, 2, None]
    wait_until(lambda: status(db, fields) == [tuple(wanted)], "the status")
    [row] = json.loads(
        sql(f"SELECT {fields} FROM information_schema.kafka_consumer_status;", "--json")
    )
    assert list(row.values()) == wanted
    assert "status: started" in sql("select * from INFORMATION_SCHEMA.KAFKA_CONSUMER_STATUS\\G")

    sql("STOP KAFKA CONSUMER sync1")
    topic.send(*inserts(4))
    assert status(db, "status, commit_offset") == [("stopped", 2)]
    sql("DROP KAFKA CONSUMER sync1")
    assert (ids(db), status(db), db.table("headrace.kafka_offsets")) == ([1, 2, 3], [], [])


@pytest.mark.parametrize(
    ("script", "mention"),
    [
        ("CREATE KAFKA CONSUMER c TOPIC t", "expected BROKERS"),
        ("CREATE KAFKA CONSUMER c TOPIC t BROKERS a:1, b:2", "end of the statement"),
        ("CREATE KAFKA CONSUMER c TOPIC 'a b' BROKERS 'a:1'", "name of a topic"),
        ("CREATE KAFKA CONSUMER c TOPIC t BROKERS 'me:opensesame@a:1'", "host:port"),
        (
            "CREATE KAFKA CONSUMER c TOPIC t BROKERS 'a:1' WITH sasl.password = 'opensesame'",
            "not stored",
        ),
        ("CREATE KAFKA CONSUMER c TOPIC t BROKERS 'a:1' WITH format = avro", "debezium"),
        ("SET GLOBAL batch_size = 0", "from 1"),
        ("SET GLOBAL no_such = 1", "SHOW VARIABLES"),
        ("SET batch_size = 5; START KAFKA CONSUMER 'open", "never closed"),
        ("DELETE FROM t", "expected CREATE"),
    ],
)
def test_a_wrong_statement_is_refused_and_changes_nothing(db, kafka, sql, script, mention):
    assert "opensesame" not in refused(kafka("sql", script), mention, status=2).stderr
    sql("SHOW TRANSACTION CONSUMER")
    assert db.table("headrace.kafka_settings") == status(db) == []


def test_settings_work_under_gbases_names_globally_and_for_one_task(
    db, topic, sql, kafka, task, worker
):
    db.execute(
        "CREATE TABLE t (id int, name text, qty int, made xid8 DEFAULT pg_current_xact_id())"
    )
    script = """-- From the guide
        SET GLOBAL gcluster_kafka_batch_commit_dml_count = 100000, gcluster_kafka_local_queue_size = 210000;
        set global gcluster_kafka_consume_batch=100; SET GLOBAL gbase_buffer_insert = 1024M;
        SET GLOBAL gcluster_kafka_consumer_latency_time_statistics = ON;"""
    assert "gbase_buffer_insert has no meaning" in loaded(kafka("sql", stdin=script)).stdout
    task(topic.send(*inserts(*range(6))), "gcluster_kafka_batch_commit_dml_count = 2")
    for scope, value in (("", "100000"), ("FOR c", "2")):
        [row] = json.loads(sql(f"SHOW VARIABLES LIKE '%dml_count' {scope}", "--json"))
        assert row["value"] == value
    worker()
    wait_for_rows(db, 6)
    assert db.value("SELECT count(DISTINCT made) FROM t") == 3
    assert status(db, "batch_changes, batch_received < batch_committed") == [(2, True)]
    sql("ALTER KAFKA CONSUMER c SET batch_size = DEFAULT, skip_missing_tables = on")
    topic.send(ogg("I", item(1), table="none"), *inserts(6))
    wait_for_rows(db, 7)


def owners(db):
    return sorted(int(name.split(":")[-1]) if name else 0 for name in status(db, "worker"))


def test_workers_share_the_partitions_and_take_over_from_a_dead_one(db, new_topic, task, worker):
    db.execute(ITEMS)
    topic = new_topic(4)
    task(topic)
    first, second = worker(), worker()
    wait_until(lambda: owners(db) == sorted([first.pid, second.pid] * 2), "equal shares")
    first.kill()
    wait_until(lambda: owners(db) == [second.pid] * 4, "the takeover")
    for partition in range(4):
        topic.send(*inserts(partition), partition=partition)
    wait_for_rows(db, 4)
    second.terminate()
    assert (second.wait(20), set(status(db, "status, ip"))) == (0, {("waiting start", "unknown")})


def test_a_partition_is_handed_over_although_its_row_was_locked(db, new_topic, task, worker):
    db.execute(ITEMS)
    task(new_topic(2).send(*inserts(0)).send(*inserts(1), partition=1))
    first = worker()
    wait_for_rows(db, 2)
    with db.connect(autocommit=False) as holder:
        holder.execute("SELECT FROM headrace.kafka_offsets FOR SHARE")
        second = worker()
        wait_until(lambda: first.log.count("reading partition") == 2, "the new shares")
        time.sleep(1.5)
    wait_until(lambda: owners(db) == sorted([first.pid, second.pid]), "equal shares")


def test_a_partition_is_handed_over_although_its_load_was_failing(db, new_topic, task, worker):
    db.execute(ITEMS)
    db.execute(
        """CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
           CREATE TRIGGER fail BEFORE INSERT ON t EXECUTE FUNCTION fail()"""
    )
    topic = new_topic(2)
    task(topic.send(*inserts(0)).send(*inserts(1), partition=1))
    first = worker()
    wait_until(lambda: "disk_full" in first.log, "the failure")
    second = worker()
    wait_until(lambda: owners(db) == sorted([first.pid, second.pid]), "equal shares")
    db.execute("DROP TRIGGER fail ON t")
    wait_for_rows(db, 2)
    assert ids(db) == [0, 1]


def test_a_frozen_owner_loses_its_locks_and_cannot_commit_later(db, topic, task, worker):
    db.execute("CREATE TABLE t (id int, name text, qty int UNIQUE)")
    task(topic.send(ogg("I", item(1, qty=1)), *inserts(2)), QUICK)
    with Gate(db, 2) as gate:
        first = worker()
        gate.wait_for_load()
        first.freeze()
    second = worker()
    wait_for_rows(db, 2)
    first.thaw()
    second.kill()
    topic.send(*inserts(3))
    wait_for_rows(db, 3)
    assert ids(db) == [1, 2, 3]


def test_an_owner_whose_epoch_has_passed_rolls_back(db, topic, task, worker):
    db.execute("CREATE TABLE t (id int, name text, qty int)")
    task(topic.send(*inserts(1, 2)))
    with Gate(db, 2) as gate:
        process = worker()
        gate.wait_for_load()
        db.execute("UPDATE headrace.kafka_offsets SET epoch = epoch + 1000, next_offset = 2")
    topic.send(*inserts(3))
    wait_for_rows(db, 1)
    assert (ids(db), process.poll()) == ([3], None)


def test_a_commit_that_lands_after_its_connection_is_gone_is_not_repeated(
    db, topic, task, worker, sql
):
    db.execute("CREATE TABLE t (id int, name text, qty int)")
    task(topic.send(*inserts(1)))
    # Only COMMIT itself runs this trigger, since the one before it defers it again.
    db.execute("""
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER hold AFTER UPDATE OF next_offset ON headrace.kafka_offsets
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()""")
    with Gate(db, -1) as gate:
        first = worker()
        gate.wait_for_load()
        first.kill()
        first.wait()
        worker()
    topic.send(*inserts(2))
    wait_until(lambda: 2 in ids(db), "the second row")
    assert ids(db) == [1, 2]


def test_a_slow_database_costs_the_consumer_nothing_but_time(db, topic, task, worker):
    db.execute(ITEMS)
    task(topic.send(*inserts(1, 2)), QUICK)
    with Gate(db, 2) as gate:
        worker("-X", "max.poll.interval.ms=1000", "-X", "session.timeout.ms=1000")
        gate.wait_for_load()
        held = gate.waiters(), db.rows("SELECT epoch FROM headrace.kafka_offsets")
        db.execute("SELECT pg_sleep(2.5)")
        assert (gate.waiters(), db.rows("SELECT epoch FROM headrace.kafka_offsets")) == held
    wait_for_rows(db, 2)


def test_stop_returns_once_the_open_batch_is_settled_and_no_worker_revives_it(
    db, topic, task, worker, sql
):
    db.execute(ITEMS)
    task(topic.send(*inserts(1, 2)), QUICK)
    with Gate(db, 2) as gate:
        first = worker()
        gate.wait_for_load()
        first.freeze()
        sql("STOP KAFKA CONSUMER c")
    first.thaw()
    wait_until(lambda: "c: stopped" in first.log, "the worker to notice")
    assert (ids(db), status(db)) == ([], ["stopped"])


def test_lock_timeouts_are_retried_and_never_blamed_on_a_message(db, topic, task, worker):
    db.execute(ITEMS)
    task(topic.send(*inserts(1, 2)), "dead_letter_table = dead")
    with Gate(db, 2):
        worker(conninfo=db.with_options(options="-c lock_timeout=50"))
        wait_until(lambda: "lock timeout" in (status(db, "exception")[0] or ""), "a timeout")
    wait_for_rows(db, 2)
    assert db.table("dead") == []


@pytest.mark.parametrize("pgbouncer", [3], indirect=True)
def test_it_works_through_a_transaction_pooler(db, new_topic, consume, pgbouncer):
    db.execute(ITEMS)
    topic = new_topic(2).send(*inserts(1)).send(*inserts(2), partition=1)
    loaded(consume(topic, conninfo=pgbouncer))
    assert ids(db) == [1, 2]


def test_run_follows_a_topic_until_a_signal(db, topic, spawn):
    db.execute(ITEMS)
    source = "--brokers", topic.brokers, "--topic", topic.name
    process = spawn("headrace-kafka", "run", *source, "--db", db.conninfo)
    for number in (1, 2):
        topic.send(*inserts(number))
        wait_for_rows(db, number)
    process.send_signal(signal.SIGINT)
    assert (process.wait(20), "Applied 2 changes" in process.log) == (0, True)


def test_run_leaves_a_workers_task_alone(topic, task, consume):
    task(topic)
    refused(consume(topic), "run by workers")


def test_sasl_and_tls_come_from_the_process_and_are_stored_nowhere(
    db, broker, topic, sql, worker, write
):
    db.execute(ITEMS)
    topic.send(*inserts(1))
    sql(
        f"CREATE KAFKA CONSUMER c TOPIC {topic.name} BROKERS '127.0.0.1:{broker.ports['SECURE']}'; START KAFKA CONSUMER c"
    )
    properties = write(
        f"\ufeff# Saved on Windows\r\nsecurity.protocol = SASL_SSL\r\nssl.ca.location={broker.certificate}\r\n"
        "sasl.mechanism=PLAIN\r\nsasl.username=loader\r\nsasl.password=opensesame-not\r\n"
    )
    unbound = worker("--kafka-config", properties)
    wait_until(lambda: "bootstrap.servers" in (status(db, "exception")[0] or ""), "the refusal")
    unbound.kill()
    properties = write(
        properties.read_text() + f"bootstrap.servers=127.0.0.1:{broker.ports['SECURE']}\n"
    )
    sql("START KAFKA CONSUMER c")
    first = worker("--kafka-config", properties)
    wait_until(lambda: "Authentication failed" in (status(db, "exception")[0] or ""), "the refusal")
    stored = str(
        [db.table(f"headrace.kafka_{name}") for name in ("consumers", "members", "settings")]
    )
    first.kill()
    second = worker(
        "--kafka-config", write(properties.read_text() + "[C]\nsasl.password=opensesame\n")
    )
    wait_for_rows(db, 1)
    assert "opensesame" not in stored + first.log + second.log


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["-X", "auto.offset.reset=latest"], "must stay"),
        (["-X", "isolation.level=read_uncommitted"], "must stay"),
        (["-X", "no.such=1"], "No such configuration property"),
        (["--format", "csv", "--create"], "do not name their fields"),
        (["--topic-pattern", "("], "not a valid regular expression"),
        (["--timezone", "+2x"], "timezone"),
    ],
)
def test_wrong_usage_is_refused_at_once(topic, consume, flags, mention):
    refused(consume(topic, *flags), mention, status=2)


def test_run_gives_up_on_a_topic_or_a_partition_that_is_not_there(topic, consume, kafka):
    refused(consume(topic, "--partitions", "0,5"), "no partition 5")
    refused(kafka("run", "--brokers", topic.brokers, "--topic", "absent"), "no topic absent")


def test_mxgate_reads_kafka_from_its_configuration_file(db, topic, spawn, write, tmp_path):
    db.execute("CREATE TABLE t (at timestamptz, id serial, name text)")
    topic.send("0|before", "86400|a", "x|bad", "86400|b").group_offset(topic.name, 1)
    config = write(f"""
        [database]\ndb-database = "{db.name}"
        [[job.target]]\nname = "job_t"\ntable = "t"\ndelimiter = "|"
        [source]\nsource = "kafka"
        [source.kafka]\nkafka-broker = "{topic.brokers}"
        [[source.kafka.topic]]\ntopic = "{topic.name}"\nconsumer-group = "{topic.name}"\npartition = "*"\njob = "job_t"
        """, "mxgate.conf")  # fmt: skip
    env = os.environ | {"HOME": str(tmp_path), "HEADRACE_RUN_DIR": str(tmp_path.parent)}

    def mxgate(*args):
        return spawn("mxgate", *args, env=env)

    process = mxgate("--config", config, "--grpc-port", "0")
    wait_for_rows(db, 2)
    assert db.rows("SELECT at::text, name FROM t ORDER BY 2") == [
        ("1970-01-02 00:00:00+00", name) for name in "ab"
    ]
    assert db.value("SELECT value FROM headrace.kafka_dead_letters") == b"x|bad"
    assert (
        db.value(
            "SELECT sum(total_lines) FROM matrixgate_internal.insert_catalog WHERE status <> 'fail'"
        )
        == 2
    )
    assert mxgate("set", "--stream-prepared-cli", "2").wait(20) == 1
    assert mxgate("pause", "-X", "-S").wait(20) == 0
    topic.send("1|c")
    assert (status(db), len(ids(db))) == (["waiting start"], 2)
    assert mxgate("resume", "-R").wait(20) == 0
    wait_for_rows(db, 3)
    assert (mxgate("stop").wait(20), process.wait(20), topic.group_offset(topic.name)) == (0, 0, 5)
    printed = mxgate("config", "--config", config)
    assert printed.wait(20) == 0 and f'topic = "{topic.name}"' in printed.log
