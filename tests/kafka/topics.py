"""Topics on a real broker, messages for them, and the program that reads them."""

import json
import signal
import subprocess
import uuid

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from support import wait_until

ITEMS = "CREATE TABLE t (id int PRIMARY KEY, name text, qty int)"


class Topic:
    def __init__(self, brokers, partitions=1, name=None, **config):
        self.brokers = brokers
        self.name = name or f"topic-{uuid.uuid4().hex[:12]}"
        self.properties = {"bootstrap.servers": brokers, "log_level": 0}
        self.admin = AdminClient(self.properties)
        self.create(partitions, **config)

    def create(self, partitions=1, **config):
        new = NewTopic(self.name, partitions, 1, config=config)
        self.admin.create_topics([new])[self.name].result()
        self._wait_for_leaders(partitions)

    def recreate(self):
        self.admin.delete_topics([self.name])[self.name].result()
        self.create()

    def grow(self, partitions):
        self.admin.create_partitions([NewPartitions(self.name, partitions)])[self.name].result()
        self._wait_for_leaders(partitions)

    def _wait_for_leaders(self, partitions):
        def has_leaders():
            reader = Consumer(self.properties | {"group.id": "probe"})
            try:
                found = reader.list_topics(self.name, 5).topics[self.name]
                return len(found.partitions) == partitions and all(
                    reader.get_watermark_offsets(TopicPartition(self.name, number), 5)
                    for number in range(partitions)
                )
            except KafkaException:
                return False
            finally:
                reader.close()

        wait_until(has_leaders, "the topic")
        self.producer = self.new_producer()

    def new_producer(self, **properties):
        usual = {"linger.ms": 1, "message.max.bytes": 30 << 20, "enable.idempotence": False}
        return Producer(self.properties | usual | {"max.in.flight": 1} | properties)

    def send(self, *values, partition=0, producer=None, **options):
        """Dictionaries go as JSON. A pair is a key and a value."""
        producer = producer or self.producer
        errors = []
        for value in values:
            key, value = value if isinstance(value, tuple) else (None, value)
            producer.produce(
                self.name,
                encoded(value),
                encoded(key),
                partition,
                on_delivery=lambda error, _: error and errors.append(error),
                **options,
            )
        assert (producer.flush(60), errors) == (0, [])
        return self

    def forget_before(self, offset):
        [done] = self.admin.delete_records([TopicPartition(self.name, 0, offset)]).values()
        done.result()

    def group_offset(self, group, new=None):
        reader = Consumer(self.properties | {"group.id": group})
        try:
            if new is not None:
                reader.commit(offsets=[TopicPartition(self.name, 0, new)], asynchronous=False)
            return reader.committed([TopicPartition(self.name, 0)], 20)[0].offset
        finally:
            reader.close()


def encoded(value):
    return json.dumps(value) if isinstance(value, dict | list) else value


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self.log_file = log
        with log.open("wb") as output:
            super().__init__(list(map(str, command)), stdout=output, stderr=output, **options)

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def freeze(self):
        self.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.send_signal(signal.SIGCONT)


def status(db, fields="status"):
    """The view's rows, or with one field its values."""
    if not db.exists("headrace.kafka_consumer_status"):
        return []
    rows = db.rows(f"SELECT {fields} FROM headrace.kafka_consumer_status")
    return rows if "," in fields else [value for (value,) in rows]


def wait_for_rows(db, count, seconds=30):
    wait_until(lambda: db.value("SELECT count(*) FROM t") >= count, f"{count} rows", seconds)


def ogg(op, after=None, before=None, table="PUBLIC.T", **members):
    return {"table": table, "op_type": op, "before": before, "after": after, **members}


def item(number, name=None, qty=None):
    return {"id": number, "name": name, "qty": qty}


def inserts(*numbers):
    return [ogg("I", item(number)) for number in numbers]


def debezium(op, after=None, before=None, table="t"):
    source = {"schema": "public", "table": table}
    return {"before": before, "after": after, "source": source, "op": op}


class Source:
    """Stands in for Debezium's PostgreSQL connector, with a topic for each table. `flush` sends."""

    def __init__(self, brokers, *tables, partitions=1):
        self.brokers = brokers
        self.prefix = f"s{uuid.uuid4().hex[:8]}"
        self.pattern = rf"{self.prefix}\..*"
        self.topics = {}
        self.partitions = partitions
        self.waiting = {}
        self.log = []
        self.clock = 1_000_000
        for table in tables:
            self.topic(table)

    def topic(self, table):
        if table not in self.topics:
            name = f"{self.prefix}.public.{table}"
            self.topics[table] = Topic(self.brokers, self.partitions, name)
        return self.topics[table]

    def change(self, table, op, after=None, before=None):
        """Each is a transaction of its own. A table has the key `id` if its rows do."""
        position = 1000 + len(self.log)
        message = debezium(op, after, before, table)
        message["source"] |= {
            "connector": "postgresql",
            "name": self.prefix,
            "sequence": f'["{position}","{position}"]',
            "txId": position,
            "ts_ms": position,
            "snapshot": "true" if op == "r" else "false",
        }
        row = after or before or {}
        self.log.append((table, {"id": row["id"]} if "id" in row else None, message))
        self.resend(len(self.log) - 1, pause=1)

    def resend(self, first, pause=5000):
        self.clock += pause
        for table, key, message in self.log[first:]:
            sent = self.waiting.setdefault(table, [])
            sent.append((key, message | {"ts_ms": self.clock}))
            if message["op"] == "d":
                sent.append((key, None))

    def flush(self, *tables):
        for table in tables or list(self.waiting):
            for partition in range(self.partitions):
                own = [
                    m
                    for m in self.waiting[table]
                    if (m[0] or {}).get("id", 0) % self.partitions == partition
                ]
                self.topic(table).send(*own, partition=partition)
            del self.waiting[table]

    @property
    def flags(self):
        return ["--brokers", self.brokers, "--topic-pattern", self.pattern]


def ids(db, table="t"):
    return [row[0] for row in db.table(table)]
