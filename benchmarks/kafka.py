"""headrace-kafka on topics that were filled beforehand, with the broker on the same cores."""

import functools
import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median, quantiles

import psycopg
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from contenders import HEADRACE, Contenders
from dataset import Dataset
from kafka_changes import TABLE, History, values_of
from measure import measure
from served import Rows
from throwaway_kafka import ThrowawayKafka, java_folder
from trials import Result, Trial, run_interleaved

HERE = Path(__file__).parent
PARTITIONS = 4
CHANGES = {False: 1_000_000, True: 400_000}  # without the envelope, and with it
PROBES = 300
DEBEZIUM = ("--format=debezium", "--types-from-target", "--decimal-mode=base64")

Message = tuple[str | bytes | None, str | bytes | None]


@functools.cache
def brokers() -> str:
    broker = ThrowawayKafka(data_parent=Path(os.environ["HEADRACE_CACHE"], "bench"))
    broker.start()
    return broker.brokers


class Topic:
    def __init__(self, partitions: int = PARTITIONS, codec: str = "none", name: str = "") -> None:
        self.name = name or uuid.uuid4().hex
        self.messages = 0
        self._admin = AdminClient({"bootstrap.servers": brokers()})
        self._admin.create_topics([NewTopic(self.name, partitions, 1)])[self.name].result()
        properties = {
            "compression.type": codec,
            "enable.idempotence": True,
            "linger.ms": 20,
            "log_level": 3,
        }
        self._producer = Producer({"bootstrap.servers": brokers(), **properties})

    def fill(self, messages: Iterable[Message], partition: int = -1) -> "Topic":
        for key, value in messages:
            self._producer.produce(self.name, value, key, partition)
            self.messages += 1
            if self.messages % 50_000 == 0:
                self._producer.flush()
        self._producer.flush()
        return self

    def delete(self) -> None:
        self._admin.delete_topics([self.name])[self.name].result()

    def command(self, run: Contenders, *flags: str) -> list[str]:
        program = str(run.headrace_program.with_name("headrace-kafka"))
        source = ["--brokers", brokers(), "--topic", self.name]
        return [program, "run", *source, "--db", run.db.conninfo, "--json", *flags]


def rate(result: Result, count: int) -> list[str]:
    memory = max(result.peak_rss_bytes) / 1e6
    return [f"{result.median:.2f}", f"{count / result.median:,.0f}", f"{memory:.0f}"]


def _plain_rows(datasets: list[Dataset], run: Contenders, runs: int) -> Rows:
    rows = [
        [
            "Shape",
            "Seconds",
            "Messages a second",
            "Peak RSS, MB",
            "`headrace load`, seconds",
            "Share of its speed",
        ]
    ]
    for data in datasets:
        with data.jsonl().open("rb") as lines:
            topic = Topic().fill((None, line) for line in lines)
        data.drop_tables()
        os.sync()
        setup, flags = [data.shape.create("t")], ["--format=json", "--target=t", "--until-idle"]
        trials = [
            Trial("headrace-kafka", HEADRACE, [topic.command(run, *flags)], setup, data.contents()),
            Trial(
                "headrace load",
                HEADRACE,
                run.headrace(data.shape, data.jsonl()),
                setup,
                data.contents(),
            ),
        ]
        consumed, loaded = run_interleaved(run.db, trials, runs)
        share = f"{loaded.median / consumed.median:.0%}"
        rows.append([data.shape.name, *rate(consumed, data.rows), f"{loaded.median:.2f}", share])
        topic.delete()
    return rows


def _change_trials(run: Contenders, enveloped: bool) -> tuple[Topic, list[Trial]]:
    history = History()
    topic = Topic().fill(history.messages(CHANGES[enveloped], enveloped))
    last_keys = [history.lone_insert(enveloped) for _ in range(PARTITIONS)]
    for partition, (_, message) in enumerate(last_keys):
        topic.fill([message], partition)
    with psycopg.connect(run.db.conninfo) as connection:
        connection.execute(TABLE)
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            for row in history.rows.values():
                copy.write_row(values_of(row))
    expected = run.db.contents("t")
    run.db.run("DROP TABLE t")

    def peer(name: str, script: str, *arguments: str) -> Trial:
        command = [sys.executable, str(HERE / script), *arguments, run.db.conninfo]
        return Trial(name, name, [command], [TABLE], expected, times_itself=True, most_runs=2)

    source = brokers(), topic.name
    consumer = topic.command(run, *DEBEZIUM, "--until-idle")
    trials = [
        Trial("headrace-kafka", "headrace-kafka", [consumer], [TABLE], expected),
        peer("psycopg, executemany", "kafka_baseline.py", "rows", *source, str(topic.messages)),
        peer("psycopg, arrays", "kafka_baseline.py", "arrays", *source, str(topic.messages)),
    ]
    # It cannot read messages without their schema.
    if enveloped:
        java_folder(HERE / "connect-pom.xml")
        keys = ",".join(str(key) for key, _ in last_keys)
        trials.append(peer("Kafka Connect", "kafka_connect.py", *source, keys))
    return topic, trials


def _changes(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    rows = [
        [
            "Messages",
            "Consumer",
            "Seconds",
            "Changes a second",
            "Peak RSS, MB",
            "Time against headrace-kafka",
        ]
    ]
    for enveloped, count in CHANGES.items():
        topic, trials = _change_trials(run, enveloped)
        os.sync()
        results = run_interleaved(run.db, trials, runs)
        form = f"{count:,} {'with' if enveloped else 'without'} the envelope"
        rows += [
            [form, r.name, *rate(r, count), f"{r.median / results[0].median:.1f}x"] for r in results
        ]
        topic.delete()
    return rows


def _delay(_: list[Dataset], run: Contenders, _runs: int) -> Rows:
    run.db.run("DROP TABLE IF EXISTS t", TABLE)
    topic, history = Topic(), History()
    producer = Producer({"bootstrap.servers": brokers(), "linger.ms": 0})
    command = topic.command(run, *DEBEZIUM)
    delays = []
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as consumer,
        psycopg.connect(run.db.conninfo, autocommit=True) as connection,
    ):
        for _probe in range(PROBES + 20):
            number, (key, value) = history.lone_insert(False)
            sent = time.perf_counter()
            producer.produce(topic.name, value, key)
            while not connection.execute("SELECT FROM t WHERE id = %s", [number]).rowcount:
                time.sleep(0.0002)
            delays.append((time.perf_counter() - sent) * 1000)
            time.sleep(0.05)
        consumer.terminate()
    warm = delays[-PROBES:]
    return [
        ["Messages a second", "p50, ms", "p99, ms"],
        ["20", f"{median(warm):.1f}", f"{quantiles(warm, n=100)[98]:.1f}"],
    ]


def _memory(_: list[Dataset], run: Contenders, _runs: int) -> Rows:
    backlogs = [
        ("10,000,000 of 8 bytes, 64 partitions", 64, "none", 10_000_000, 0),
        ("1,000,000 of 8 bytes, 64 partitions", 64, "none", 1_000_000, 0),
        ("2,000,000 of 1 kB, zstd, all alike", 4, "zstd", 2_000_000, 1000),
        ("1,000 of 900 kB", 4, "none", 1000, 900_000),
    ]
    rows = [["Backlog of messages", "Peak RSS, MB"]]
    for name, partitions, codec, count, size in backlogs:
        value = json.dumps(
            {"id": 1, "body": "x" * size} if size else {"id": 1}, separators=(",", ":")
        )
        topic = Topic(partitions, codec).fill((None, value) for _message in range(count))
        # The check makes the database the slower side, so that every queue is full.
        slow = "CHECK (md5(coalesce(body, id::text)) <> '')"
        run.db.run("DROP TABLE IF EXISTS t", f"CREATE UNLOGGED TABLE t (id int, body text, {slow})")
        usage = measure([topic.command(run, "--format=json", "--target=t", "--until-idle")])
        if run.db.row("SELECT count(*) FROM t")[0] != count:
            raise RuntimeError("the table does not have every message once")
        rows.append([name, f"{usage.peak_rss_bytes / 1e6:.0f}"])
        topic.delete()
    return rows


SUITES: dict[str, tuple[str, Callable[[list[Dataset], Contenders, int], Rows]]] = {
    "kafka-rows": ("Kafka: plain JSON rows", _plain_rows),
    "kafka-changes": ("Kafka: Debezium changes", _changes),
    "kafka-delay": ("Kafka: from produced to visible", _delay),
    "kafka-memory": ("Kafka: memory with a backlog", _memory),
}
