"""Where reading starts, and what Kafka can do to an offset."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import OWN_LOCKS, loaded, refused, wait_until
from topics import ids, status, wait_for_rows

KEYLESS = "CREATE TABLE t (id int)"
PLAIN = "--format", "csv", "--target", "t"


def test_only_the_stored_offset_counts_and_it_is_mirrored(db, topic, consume):
    db.execute(KEYLESS)
    loaded(consume(topic.send("1", "2"), *PLAIN, "--group", topic.name))
    assert topic.group_offset(topic.name) == 2
    topic.group_offset(topic.name, 0)
    loaded(consume(topic.send("3"), *PLAIN, "--group", topic.name))
    assert (ids(db), topic.group_offset(topic.name)) == ([1, 2, 3], 3)


def test_the_default_name_does_not_depend_on_how_the_table_is_spelt(db, topic, kafka):
    db.execute(KEYLESS)
    source = "--brokers", topic.send("1").brokers, "--topic", topic.name, "--format", "csv"
    for target in ("t", "PUBLIC.T"):
        loaded(kafka("run", *source, "--target", target, "--until-idle"))
    assert (ids(db), status(db, "consumer, status")) == (
        [1],
        [(f"{topic.name}/public.t", "stopped")],
    )


def test_a_new_consumer_may_start_at_the_end(db, topic, consume):
    db.execute(KEYLESS)
    loaded(consume(topic.send("1"), *PLAIN, "--start-from", "newest"))
    loaded(consume(topic.send("2"), *PLAIN, "--start-from", "newest"))
    assert ids(db) == [2]


def test_an_empty_topic_is_idle_at_once(db, new_topic, consume):
    db.execute(KEYLESS)
    assert "Applied 0 changes" in loaded(consume(new_topic(3), *PLAIN)).stdout


def test_aborted_transactions_load_nothing_and_their_markers_leave_no_lag(db, topic, consume):
    db.execute(KEYLESS)
    producer = topic.new_producer(**{"transactional.id": topic.name, "enable.idempotence": True})
    producer.init_transactions()
    for value, end in [("1", "commit"), ("2", "abort"), ("3", "commit"), ("4", "abort")]:
        producer.begin_transaction()
        topic.send(value, producer=producer)
        getattr(producer, f"{end}_transaction")()
    producer.begin_transaction()
    topic.send("5", producer=producer).send("6")
    loaded(consume(topic, *PLAIN))
    assert (ids(db), status(db, "commit_offset, lag")) == ([1, 3], [(7, 0)])
    producer.commit_transaction()
    wait_until(lambda: loaded(consume(topic, *PLAIN)) and ids(db) == [1, 3, 5, 6], "the marker")


def test_offsets_that_retention_took_are_named_and_skipped_only_by_hand(db, topic, consume, sql):
    db.execute(KEYLESS)
    topic.send("0", "1").forget_before(1)
    loaded(consume(topic, *PLAIN))
    topic.send("2", "3", "4").forget_before(4)
    refused(consume(topic, *PLAIN, "--dead-letter-table", "dead"), "Offsets lost", "2 to 3")
    sql("SKIP KAFKA CONSUMER c")
    loaded(consume(topic, *PLAIN))
    assert ids(db) == [1, 4]


def test_an_offset_beyond_the_end_is_not_taken_for_caught_up(db, topic, consume, sql):
    db.execute(KEYLESS)
    loaded(consume(topic.send("0", "1"), *PLAIN))
    sql("ALTER KAFKA CONSUMER c PARTITION 0 OFFSET 7")
    refused(consume(topic, *PLAIN), "Offsets lost", "ends at 2")
    sql("ALTER KAFKA CONSUMER c PARTITION 0 OFFSET 1")
    loaded(consume(topic, *PLAIN))
    assert ids(db) == [0, 1, 1]


def test_a_topic_that_was_re_created_meanwhile_is_noticed(db, topic, consume, sql):
    db.execute(KEYLESS)
    loaded(consume(topic.send("1"), *PLAIN))
    topic.recreate()
    refused(consume(topic.send("2", "3"), *PLAIN), "Topic re-created")
    sql("SKIP KAFKA CONSUMER c")
    loaded(consume(topic, *PLAIN))
    assert ids(db) == [1, 2, 3]


def test_nothing_of_a_new_topic_is_loaded_at_the_old_offsets(db, topic, task, worker):
    db.execute(KEYLESS)
    task(topic.send("1"), "format = csv, target = t")
    process = worker()
    wait_for_rows(db, 1)
    process.freeze()
    topic.recreate()
    topic.send("2", "3", "4")
    process.thaw()
    wait_until(lambda: status(db, "error_class") == ["Topic re-created"], "sleep")
    assert ids(db) == [1]


def test_an_added_partition_is_read_from_its_beginning(db, topic, task, worker):
    db.execute(KEYLESS)
    task(topic, "format = csv, target = t, start_from = newest")
    process = worker()
    wait_until(lambda: status(db) == ["started"], "the start")
    process.freeze()
    topic.grow(2)
    topic.send("1", partition=1).send("2")
    process.thaw()
    wait_for_rows(db, 2)
    assert ids(db) == [1, 2]


def test_a_log_that_was_cut_back_and_has_grown_again_is_noticed(db, broker, topic, consume, sql):
    db.execute(KEYLESS)
    loaded(consume(topic.send("0", "1"), *PLAIN))
    broker.stop()
    broker.start()
    topic.send("2", "3", "4", producer=topic.new_producer())
    # As if two more messages had been read from the old leader, which the new one never got.
    db.execute("UPDATE headrace.kafka_offsets SET next_offset = 4")
    refused(consume(topic, *PLAIN), "Offsets lost", "cut back to 2")
    sql("SKIP KAFKA CONSUMER c")
    loaded(consume(topic, *PLAIN))
    assert ids(db) == [0, 1, 2, 3, 4]


def test_an_added_partition_waits_for_the_backlog_of_the_old(db, topic, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, version int)")
    loaded(consume(topic.send("0,0"), *PLAIN))
    topic.send(*(f"{number % 20},{number}" for number in range(2000)))
    topic.grow(2)
    topic.send(*(f"{key},-1" for key in range(20)), partition=1)
    loaded(consume(topic, *PLAIN, "--batch-size", 50))
    assert db.table() == [(key, -1) for key in range(20)]


def send_versions(topic, versions):
    """The keys get backlogs of very different lengths."""
    rows = [(str(key), f"{key},{n}") for n in versions for key in range(60) if n % (key + 1) == 0]
    topic.send(*rows, partition=-1, producer=topic.new_producer(partitioner="murmur2_random"))


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("counts", [[4], [6], [5, 7]])
def test_keys_that_move_end_with_their_last_values(db, new_topic, consume, counts, is_new):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, version int)")
    topic = new_topic(3)
    if not is_new:
        loaded(consume(topic.send("0,0"), *PLAIN))
    for count in counts:
        send_versions(topic, range(1, 500))
        topic.grow(count)
    send_versions(topic, [0])
    loaded(consume(topic, *PLAIN, "--batch-size", 50))
    assert db.table() == [(key, 0) for key in range(60)]


def test_keys_that_move_while_the_table_is_locked(db, new_topic, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, version int)")
    topic = new_topic(3)
    send_versions(topic, range(1, 500))
    with ThreadPoolExecutor() as pool, db.connect(autocommit=False) as holder:
        holder.execute("LOCK t IN SHARE MODE")
        run = pool.submit(consume, topic, *PLAIN)
        wait_until(
            lambda: db.rows(f"SELECT FROM {OWN_LOCKS} AND NOT granted"), "the consumer to wait"
        )
        topic.grow(5)
        send_versions(topic, [0])
        holder.commit()
    loaded(run.result())
    # That run may have ended with the topic as it saw it a moment before the last messages.
    loaded(consume(topic, *PLAIN))
    assert db.table() == [(key, 0) for key in range(60)]


def test_first_runs_with_overlapping_partitions_do_not_both_load(db, new_topic, kafka):
    db.execute(KEYLESS)
    topic = new_topic(2).send(*map(str, range(100)))
    command = "run", "--brokers", topic.brokers, "--topic", topic.name, "--until-idle", *PLAIN
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda listed: kafka(*command, "--partitions", listed), ["0", "*", "0,1"]))
    assert ids(db) == list(range(100))


def test_another_list_of_partitions_goes_on_from_the_same_offsets(db, new_topic, kafka):
    db.execute(KEYLESS)
    topic = new_topic(2)
    command = "run", "--brokers", topic.brokers, "--topic", topic.name, "--until-idle", *PLAIN
    for number, partitions in enumerate(["*", "0", "1", "1,0", "*"]):
        topic.send(str(2 * number)).send(str(2 * number + 1), partition=1)
        loaded(kafka(*command, "--partitions", partitions))
    assert ids(db) == list(range(10))
