"""Hudi 1.0 writes a random history in Spark, and after each step our table must equal Spark's reading of it.

It takes minutes, so it runs only if HEADRACE_TEST_HUDI gives the number of steps.
"""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from throwaway_kafka import java_folder

STEPS = int(os.environ.get("HEADRACE_TEST_HUDI", "0"))
pytestmark = pytest.mark.skipif(not STEPS, reason="HEADRACE_TEST_HUDI gives no number of steps")

OPENED = "lang lang.invoke lang.reflect io net nio util util.concurrent util.concurrent.atomic"
VALUES = {
    "name": "IF(n % 5 = 0, NULL, concat('n', n))",
    "price": "CAST(n / 100 AS DECIMAL(10, 2))",
    "seen": "timestamp_micros(n * 1000003)",
    "tags": "array(CAST(n AS INT), 1)",
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    folder, java = tmp_path_factory.mktemp("spark"), java_folder(ROOT / "scripts/hudi-pom.xml")
    packages = [*(f"java.{name}" for name in OPENED.split()), "sun.nio.ch", "sun.util.calendar"]
    command = [java / "java", "-Xmx2g", "-XX:TieredStopAtLevel=1", "-cp", f"{java}/jars/*"]
    command += [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in packages]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*command, Path(__file__).with_name("SparkShell.java")],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"},
        ) as shell,
    ):

        def run(sql):
            print(" ".join(sql.split()), file=shell.stdin, flush=True)
            answer = next(line for line in shell.stdout if line.startswith(("rows ", "error ")))
            assert answer.startswith("rows "), f"{sql}: {answer}"
            return json.loads(answer.removeprefix("rows "))

        yield run


def random_rows(chance):
    rows = [
        f"({key}, {chance.randrange(50)}, {chance.randrange(10**6)}L)"
        for key in chance.sample(range(40), 12)
    ]
    values = ", ".join(f"{sql} AS {name}" for name, sql in VALUES.items())
    return f"""SELECT id, CAST(ts AS BIGINT) AS ts, {values}, concat('p', id % 2) AS part
               FROM VALUES {", ".join(rows)} given (id, ts, n)"""


def random_step(chance, table, is_partial):
    some = ", ".join(
        f"t.{name} = s.{name}"
        for name in ["ts", *chance.sample(list(VALUES), chance.randint(1, 2))]
    )
    merge = f"MERGE INTO {table} t USING ({random_rows(chance)}) s ON t.id = s.id WHEN MATCHED THEN"
    return chance.choice(
        [
            *[f"{merge} UPDATE SET {some if is_partial else '*'}"] * 4,
            *[f"{merge} UPDATE SET * WHEN NOT MATCHED THEN INSERT *"] * 2,
            f"UPDATE {table} SET name = 'set' WHERE id % 7 = {chance.randrange(7)}",
            f"DELETE FROM {table} WHERE id % 9 = {chance.randrange(9)}",
            f"CALL run_compaction(op => 'run', table => '{table}')",
        ]
    )


@pytest.mark.parametrize("mode", ["EVENT_TIME_ORDERING", "COMMIT_TIME_ORDERING"])
def test_the_target_equals_sparks_reading(spark, sync, db, tmp_path, mode):
    chance, table, path = random.Random(f"{STEPS} {mode}"), mode.lower(), tmp_path / "table"
    by_event = mode.startswith("EVENT")
    ordering = ", preCombineField = 'ts'" if by_event else ""
    # When Hudi 1.0.2 merges a partial update into a small base file, it writes NULL into all the other columns.
    spark("SET hoodie.parquet.small.file.limit = 0")
    # Nor can it read its own partial updates in the order of commits.
    spark(f"SET hoodie.spark.sql.merge.into.partial.updates = {by_event}")
    spark(f"""CREATE TABLE {table} (id INT, ts BIGINT, name STRING, price DECIMAL(10, 2), seen TIMESTAMP,
                  tags ARRAY<INT>, part STRING) USING hudi PARTITIONED BY (part) LOCATION '{path}'
              TBLPROPERTIES (type = 'mor', primaryKey = 'id'{ordering})""")
    spark(f"INSERT INTO {table} {random_rows(chance)}")
    for _ in range(STEPS):
        spark(step := random_step(chance, table, by_event))
        sync(path)
        wanted = spark(f"""SELECT id, ts, name, CAST(price AS STRING), unix_micros(seen) AS seen, tags, part
                           FROM {table} ORDER BY id""")
        found = db.value("""
            SELECT json_strip_nulls(json_agg(found ORDER BY id)) FROM (
                SELECT id, ts, name, price::text, (extract(epoch FROM seen) * 1e6)::int8 AS seen, tags, part FROM t) found""")
        assert found == wanted, step
    partial_header = b"\0\0\0\7\0\0\0\4true"
    assert (
        any(partial_header in log.read_bytes() for log in path.glob("part=*/.*.log.*")) == by_event
    )
