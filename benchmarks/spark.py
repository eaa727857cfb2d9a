"""headrace.spark beside Spark's JDBC writer, in one session whose JVM is warm."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from psycopg.conninfo import conninfo_to_dict

from contenders import CEILING, Contenders
from dataset import Dataset
from measure import installed
from served import Rows
from trials import Trial, run_interleaved

HERE = Path(__file__).resolve().parent


def _session(cores: int) -> Any:
    spark, jdbc = installed("--spark"), installed("--kafka", str(HERE / "jdbc-pom.xml"))
    sys.path.append(str(spark / "packages"))
    os.environ |= {
        "JAVA_HOME": str(spark / "java"),
        "SPARK_HOME": str(spark / "packages/pyspark"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": f"local[{cores}]",
        "spark.driver.memory": "4g",
        "spark.driver.extraClassPath": f"{jdbc}/jars/*",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def _writers(conninfo: str) -> dict[str, Callable[[Any], object]]:
    import headrace

    there = conninfo_to_dict(conninfo)
    url = f"jdbc:postgresql://{there['host']}:{there['port']}/{there['dbname']}"

    def jdbc(rewritten: str) -> Callable[[Any], object]:
        options = {"user": there["user"], "batchsize": "10000", "stringtype": "unspecified"}
        options["reWriteBatchedInserts"] = rewritten
        return lambda df: df.write.jdbc(url, "t", "append", options)

    return {
        "JDBC, batches of 10,000": jdbc("false"),
        "JDBC, with `reWriteBatchedInserts`": jdbc("true"),
        "headrace": lambda df: headrace.spark.write(df, "t", conninfo, no_analyze=True),
    }


def _seconds(spark: Any, write: Callable[[Any], object], data: Dataset, run: Contenders) -> float:
    run.db.run("DROP TABLE IF EXISTS t", data.shape.create("t"), "CHECKPOINT")
    frame = spark.read.parquet(str(data.parquet()))
    began = time.perf_counter()
    write(frame)
    seconds = time.perf_counter() - began
    if run.db.contents("t") != data.contents():
        raise RuntimeError("the table is not the file's")
    return seconds


def _speed(datasets: list[Dataset], run: Contenders, runs: int) -> Rows:
    rows = [["Shape", "Writer", "Seconds", "Range", "Time against headrace"]]
    writers = _writers(run.db.conninfo)
    with _session(run.workers) as spark:
        for data in datasets:
            times: dict[str, list[float]] = {name: [] for name in writers}
            for name in list(writers) * (runs + 1):
                times[name].append(_seconds(spark, writers[name], data, run))
            for name, [_, *warm] in times.items():
                cells = f"{median(warm):.2f}", f"{min(warm):.2f}-{max(warm):.2f}"
                ratio = f"{median(warm) / median(times['headrace'][1:]):.2f}x"
                rows.append([data.shape.name, name, *cells, ratio])
    return rows


def _vectors(datasets: list[Dataset], run: Contenders, runs: int) -> Rows:
    [data] = datasets
    ceiling = Trial(CEILING, CEILING, run.ceiling(data), [data.shape.create("t")], data.contents())
    data.drop_tables()
    least = run_interleaved(run.db, [ceiling], runs)[0].median
    write = _writers(run.db.conninfo)["headrace"]
    with _session(run.workers) as spark:
        seconds = median([_seconds(spark, write, data, run) for _ in range(runs + 1)][1:])
    return [
        ["Rows", "Seconds", "Ceiling, seconds", "Share of the ceiling"],
        [f"{data.rows:,}", f"{seconds:.2f}", f"{least:.2f}", f"{least / seconds:.0%}"],
    ]


VECTORS = "spark-vectors"
SUITES = {
    VECTORS: ("Embeddings from Spark", _vectors),
    "spark": ("Spark, from a Parquet file", _speed),
}
