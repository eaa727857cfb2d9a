"""headrace-kafka on many topics, and on Avro."""

import base64
import io
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import fastavro
import psycopg
from confluent_kafka import Producer

from contenders import Contenders
from database import Contents
from dataset import Dataset
from kafka import DEBEZIUM, HERE, Message, Topic, brokers, rate
from kafka_changes import KEY_SCHEMA, TABLE, VALUE_SCHEMA, History, values_of
from served import Rows
from throwaway_kafka import java_folder
from trials import Trial, run_interleaved

TOPICS = 20
CHANGES = 400_000
KEYS_A_TABLE = 10**9
IDLE_TOPICS = 100
IDLE_SECONDS = 20
AVRO_TYPES = {"int64": "long", "int32": "int"}


def _contents(run: Contenders, histories: list[History]) -> Contents:
    with psycopg.connect(run.db.conninfo) as connection:
        connection.execute(TABLE)
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            for history in histories:
                for row in history.rows.values():
                    copy.write_row(values_of(row))
    expected = run.db.contents("t")
    run.db.run("DROP TABLE t")
    return expected


def _compared(run: Contenders, trials: list[Trial], runs: int) -> Rows:
    os.sync()
    results = run_interleaved(run.db, trials, runs)
    return [
        ["Consumer", "Seconds", "Changes a second", "Peak RSS, MB", "Time against the first"],
        *([r.name, *rate(r, CHANGES), f"{r.median / results[0].median:.2f}x"] for r in results),
    ]


def _many_topics(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    topics = [Topic(1, name=f"t{number}") for number in range(TOPICS)]
    histories = [History(t.name, number * KEYS_A_TABLE) for number, t in enumerate(topics)]
    producer = Producer({"bootstrap.servers": brokers(), "enable.idempotence": True})
    for step in range(CHANGES // TOPICS):
        for topic, history in zip(topics, histories, strict=True):
            for key, value in history.messages(1, enveloped=True):
                producer.produce(topic.name, value, key)
        if step % 1000 == 0:
            producer.flush()
    producer.flush()
    last_keys = []
    for topic, history in zip(topics, histories, strict=True):
        number, message = history.lone_insert(enveloped=True)
        topic.fill([message])
        last_keys.append(str(number))
    setup = [f"{TABLE} PARTITION BY RANGE (id)"] + [
        f"CREATE TABLE t{n} PARTITION OF t"
        f" FOR VALUES FROM ({n * KEYS_A_TABLE}) TO ({(n + 1) * KEYS_A_TABLE})"
        for n in range(TOPICS)
    ]
    expected = _contents(run, histories)
    consumer = topics[0].command(run, "--topic-pattern=t[0-9]+", "--until-idle")
    consumer[consumer.index("--topic") : consumer.index("--topic") + 2] = []
    java_folder(HERE / "connect-pom.xml")
    names = ",".join(topic.name for topic in topics)
    connect = [sys.executable, str(HERE / "kafka_connect.py"), brokers(), names]
    connect += [",".join(last_keys), run.db.conninfo]
    trials = [
        Trial("headrace-kafka", "kafka", [consumer], setup, expected),
        Trial("In the source's order", "kafka", [[*consumer, "--order=source"]], setup, expected),
        Trial("Kafka Connect", "peer", [connect], setup, expected, times_itself=True, most_runs=2),
    ]
    rows = _compared(run, trials, runs)
    for topic in topics:
        topic.delete()
    return rows


def _as_avro(schema: dict[str, Any], named: set[str]) -> object:
    """A Kafka Connect schema, as Confluent's converter spells it."""
    name = schema.get("name", "")
    avro: object = AVRO_TYPES.get(schema["type"], schema["type"])
    if name in named:
        avro = name
    elif schema["type"] == "struct":
        named.add(name)
        fields = [{"name": f["field"], "type": _as_avro(f, named)} for f in schema["fields"]]
        avro = {"type": "record", "name": name, "fields": fields, "connect.name": name}
    elif name:
        avro = {
            "type": avro,
            "connect.name": name,
            "connect.parameters": schema.get("parameters", {}),
        }
    return ["null", avro] if schema["optional"] else avro


def _serve_schemas(schemas: list[object]) -> str:
    class Registry(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            number = int(self.path.split("?")[0].rpartition("/")[2])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"schema": json.dumps(schemas[number - 1])}).encode())

        def log_message(self, *_: object) -> None:
            """A registry's log is of no interest."""

    server = HTTPServer(("127.0.0.1", 0), Registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def _avro(_: list[Dataset], run: Contenders, runs: int) -> Rows:
    schemas = [_as_avro(schema, set()) for schema in (KEY_SCHEMA, VALUE_SCHEMA)]
    parsed = [fastavro.parse_schema(json.loads(json.dumps(schema))) for schema in schemas]

    def framed(number: int, text: str) -> bytes:
        datum, out = json.loads(text), io.BytesIO()
        if row := datum.get("after"):
            row["amount"] = base64.b64decode(row["amount"])
        fastavro.schemaless_writer(out, parsed[number], datum)
        return b"\0" + (number + 1).to_bytes(4) + out.getvalue()

    history = History()
    messages = list(history.messages(CHANGES, enveloped=False))
    in_avro: list[Message] = [
        (framed(0, key), value and framed(1, value)) for key, value in messages
    ]
    topics = {
        "Avro": (Topic().fill(in_avro), [f"--schema-registry={_serve_schemas(schemas)}"]),
        "JSON without its schema": (Topic().fill(messages), list(DEBEZIUM)),
        "JSON with its schema": (Topic().fill(History().messages(CHANGES, enveloped=True)), []),
    }
    expected = _contents(run, [history])
    trials = [
        Trial(name, "kafka", [topic.command(run, *flags, "--until-idle")], [TABLE], expected)
        for name, (topic, flags) in topics.items()
    ]
    rows = _compared(run, trials, runs)
    for topic, _flags in topics.values():
        topic.delete()
    return rows


def _cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _idle(_: list[Dataset], run: Contenders, _runs: int) -> Rows:
    topics = [Topic(1, name=f"idle{number}") for number in range(IDLE_TOPICS)]
    command = topics[0].command(run, *(f"--topic={topic.name}" for topic in topics[1:]))
    sessions = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
    rows = [["Order", "Connections", "Threads", "Share of a core"]]
    for order in ("none", "source"):
        with subprocess.Popen(
            [*command, f"--order={order}"], stdout=subprocess.DEVNULL
        ) as consumer:
            time.sleep(5)
            before = _cpu_seconds(consumer.pid)
            time.sleep(IDLE_SECONDS)
            share = (_cpu_seconds(consumer.pid) - before) / IDLE_SECONDS
            threads = len(list(Path(f"/proc/{consumer.pid}/task").iterdir()))
            rows.append([order, str(run.db.row(sessions)[0]), str(threads), f"{share:.1%}"])
            consumer.terminate()
    run.db.run("DROP SCHEMA headrace CASCADE")
    for topic in topics:
        topic.delete()
    return rows


SUITES: dict[str, tuple[str, Callable[[list[Dataset], Contenders, int], Rows]]] = {
    "kafka-topics": (f"Kafka: Debezium changes in {TOPICS} topics", _many_topics),
    "kafka-avro": ("Kafka: Debezium changes in Avro", _avro),
    "kafka-idle": (f"Kafka: {IDLE_TOPICS} idle topics", _idle),
}
