"""Runs Debezium's JDBC sink in Kafka Connect until table `t` has each partition's last change.

It prints the seconds from the first row to then, which leaves out the start of the JVM.
Several topics, between commas, go to the partitions of `t` that have their names.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psycopg

from throwaway_kafka import java_folder
from throwaway_postgres import free_port

PATIENCE_SECONDS = 600


def main(brokers: str, topic: str, last_keys: str, conninfo: str) -> None:
    java = java_folder(Path(__file__).with_name("connect-pom.xml"))
    with (
        tempfile.TemporaryDirectory() as name,
        psycopg.connect(conninfo, autocommit=True) as connection,
    ):
        folder, server = Path(name), connection.info
        converter = "org.apache.kafka.connect.json.JsonConverter"
        (folder / "worker.properties").write_text(f"""
            bootstrap.servers={brokers}
            listeners=http://127.0.0.1:{free_port()}
            key.converter={converter}
            value.converter={converter}
            offset.storage.file.filename={folder}/offsets
            plugin.discovery=service_load
            consumer.max.poll.records=5000
        """)
        (folder / "sink.properties").write_text(f"""
            name={uuid.uuid4().hex}
            connector.class=io.debezium.connector.jdbc.JdbcSinkConnector
            tasks.max={len(os.sched_getaffinity(0))}
            topics={topic}
            connection.url=jdbc:postgresql://{server.host}:{server.port}/{server.dbname}?reWriteBatchedInserts=true
            connection.username={server.user}
            connection.password=unused
            collection.name.format={"${topic}" if "," in topic else "t"}
            insert.mode=upsert
            primary.key.mode=record_key
            delete.enabled=true
            batch.size=5000
            use.reduction.buffer=true
        """)
        command = [
            f"{java}/java",
            "-Xmx2g",
            "-cp",
            f"{java}/jars/*",
            "org.apache.kafka.connect.cli.ConnectStandalone",
        ]
        with subprocess.Popen(
            [*command, "worker.properties", "sink.properties"], cwd=folder, stdout=sys.stderr
        ) as connect:

            def wait_for(query: str) -> float:
                deadline = time.perf_counter() + PATIENCE_SECONDS
                while connection.execute(query).fetchone() != (True,):
                    if connect.poll() is not None or time.perf_counter() > deadline:
                        raise RuntimeError("Kafka Connect did not finish")
                    time.sleep(0.05)
                return time.perf_counter()

            try:
                began = wait_for("SELECT EXISTS (SELECT FROM t)")
                ended = wait_for(
                    f"SELECT count(*) = {last_keys.count(',') + 1} FROM t WHERE id IN ({last_keys})"
                )
            finally:
                connect.terminate()
    print(json.dumps({"seconds": ended - began}))


if __name__ == "__main__":
    main(*sys.argv[1:])
