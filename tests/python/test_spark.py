"""headrace.spark on a local-cluster, whose two executors are processes of their own."""

import os
import sys
from pathlib import Path

import pytest

import headrace
from commit_cutter import CommitCutter
from support import (
    NUMBERED_TABLE,
    ROOT,
    Gate,
    assert_numbered,
    in_background,
    loader_backends,
    succeeds,
    terminate,
    wait_until,
)

ROWS = 40_000
BODY = "repeat(lpad(cast(id AS string), 10, '0'), 10) AS body"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    folder = Path(succeeds(ROOT / "scripts/env", "--spark").strip())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "packages")
        patch.setenv("JAVA_HOME", str(folder / "java"))
        patch.setenv("SPARK_HOME", str(tmp := tmp_path_factory.mktemp("spark")))
        for part in ("bin", "jars", "python"):
            (tmp / part).symlink_to(folder / "packages/pyspark" / part)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        from pyspark.sql import SparkSession

        settings = {
            "spark.master": "local-cluster[2,1,1024]",
            "spark.locality.wait": "0",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
            "spark.sql.warehouse.dir": str(tmp / "warehouse"),
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session


def frame(spark, partitions=4):
    return spark.range(1, ROWS + 1, 1, partitions).selectExpr("cast(id AS int) AS id", BODY)


def unreliable(df, folder):
    """Each computation of a partition has another order, and every other one dies half-way."""

    def shuffle(batches):
        import random

        import pyarrow
        from pyspark import TaskContext

        with (folder / str(TaskContext.get().partitionId())).open("a") as calls:
            doomed = calls.tell() % 2 == 0
            calls.write(".")
        table = pyarrow.Table.from_batches(list(batches))
        for i, batch in enumerate(
            table.take(random.sample(range(len(table)), len(table))).to_batches(1000)
        ):
            if doomed and i == 6:
                raise RuntimeError("a task fails")
            yield batch

    return df.mapInArrow(shuffle, df.schema)


def uncached(df):
    """As when executors have lost their cache: the writing tasks compute their rows again."""
    df.is_cached = True
    return df


def test_tasks_that_fail_and_come_back_in_another_order_give_an_exact_table(spark, db, tmp_path):
    db.execute(NUMBERED_TABLE)
    report = headrace.spark.write(uncached(unreliable(frame(spark), tmp_path)), "t", db.conninfo)
    assert report.rows_loaded == ROWS
    assert [(tmp_path / str(i)).read_text() for i in range(4)] == 4 * ["...."]
    assert_numbered(db, ROWS)


def test_a_task_that_fails_after_its_commit_loads_nothing_twice(spark, db):
    db.execute(NUMBERED_TABLE)
    with CommitCutter(int(os.environ["PGPORT"])) as cutter:

        def kill_the_workers():
            pids = spark_workers(cutter.options["port"])
            assert pids
            for pid in pids:
                os.kill(pid, 9)

        cutter.arm(delivered=True, then=kill_the_workers)
        headrace.spark.write(frame(spark), "t", db.with_options(**cutter.options))
    assert cutter.cuts == 1
    assert_numbered(db, ROWS)


def spark_workers(port):
    """This test's descendants that are connected to the port."""
    lines = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    sockets = {f"socket:[{line[9]}]" for line in lines if line[2].endswith(f":{port:04X}")}
    found, waiting = [], [os.getpid()]
    while waiting:
        process = Path(f"/proc/{waiting.pop()}")
        try:
            waiting += [
                int(pid)
                for task in process.glob("task/*/children")
                for pid in task.read_text().split()
            ]
            if int(process.name) != os.getpid() and sockets & {
                str(fd.readlink()) for fd in process.glob("fd/*")
            }:
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_a_second_attempt_beside_the_first_loads_nothing_twice(spark, db):
    """Two jobs under one label meet as a task and its speculative twin do."""
    db.execute(NUMBERED_TABLE)

    def write():
        return headrace.spark.write(frame(spark, 1), "t", db.conninfo, label="night")

    with Gate(db, 5) as gate:
        first = in_background(write)
        gate.wait_for_load()
        second = in_background(write)
        waits = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid' AND datname = current_database()"
        wait_until(lambda: db.value(waits), "the twin to wait for the label")
    first.result(), second.result()
    assert_numbered(db, ROWS)


def test_lost_connections_are_retried(spark, db):
    db.execute(NUMBERED_TABLE)
    with Gate(db, 5) as gate:
        job = in_background(headrace.spark.write, frame(spark), "t", db.conninfo)
        gate.wait_for_load()
        terminate(db, loader_backends(db))
    assert job.result().rows_loaded == ROWS
    assert_numbered(db, ROWS)


def test_a_failed_job_is_not_finished_until_a_rerun_has_loaded_the_rest(spark, db):
    db.execute(
        f"CREATE TABLE t (id int CONSTRAINT fussy CHECK (id <> {ROWS}), body text); CREATE TABLE ends (n int)"
    )

    def write(df):
        return headrace.spark.write(
            df,
            "t",
            db.conninfo,
            label="night",
            finalize_sql="INSERT INTO ends SELECT count(*) FROM t",
        )

    with pytest.raises(Exception, match="fussy"):
        write(frame(spark))
    assert db.table("ends") == [] and 0 < (before := db.value("SELECT count(*) FROM t")) < ROWS
    db.execute("ALTER TABLE t DROP CONSTRAINT fussy")
    with pytest.raises(headrace.InputError, match="changed"):
        write(frame(spark, 3))
    report = write(frame(spark))
    assert (report.rows_loaded, report.resumed, report.already_loaded) == (
        ROWS - before,
        True,
        False,
    )
    assert write(frame(spark)).already_loaded
    assert db.table("ends") == [(ROWS,)]
    assert_numbered(db, ROWS)


def test_a_frame_that_changes_between_computations_is_refused(spark, db):
    db.execute(NUMBERED_TABLE)
    changing = spark.range(0, 10, 1, 1).selectExpr(
        "id", "java_method('java.util.UUID', 'randomUUID') AS body"
    )
    assert headrace.spark.write(changing, "t", db.conninfo).rows_loaded == 10
    with pytest.raises(Exception, match="rows that were counted"):
        headrace.spark.write(uncached(changing), "t", db.conninfo)
    assert db.value("SELECT count(*) FROM t") == 10


def test_create_from_sparks_types_and_again_once_the_table_has_gone(spark, db):
    df = spark.sql("""SELECT 1L AS `a.b`, 1.50BD AS price, timestamp'2024-01-02 03:04:05Z' AS at, array('x') AS tags,
                             map('k', 1) AS extra, cast(NULL AS date) AS day""").repartition(3)
    for _ in range(2):
        db.execute("DROP TABLE IF EXISTS t")
        assert (
            headrace.spark.write(df, "t", db.conninfo, label="night", create=True).rows_loaded == 1
        )
        assert db.texts() == [("1", "1.50", "2024-01-02 03:04:05+00", "{x}", '{"k": 1}', None)]


def test_a_failed_write_without_a_label_is_completed_by_the_next(spark, db):
    db.execute("CREATE TABLE t (id bigint CONSTRAINT gate CHECK (id <> 7))")
    df = spark.range(0, 8, 1, 4)
    with pytest.raises(Exception, match="gate"):
        headrace.spark.write(df, "t", db.conninfo)
    db.execute("ALTER TABLE t DROP CONSTRAINT gate")
    for rows in (8, 16):
        headrace.spark.write(df, "t", db.conninfo)
        assert db.value("SELECT count(*) FROM t") == rows


@pytest.mark.parametrize(
    "other", ["1 AS b, 2 AS a, array(1, NULL) AS c", "1 AS a, 2 AS b, array(NULL, 1) AS c"]
)
def test_a_label_tells_frames_apart_by_names_and_nested_nulls(spark, db, other):
    db.execute("CREATE TABLE t (a int, b int, c int[])")
    first = spark.sql("SELECT 1 AS a, 2 AS b, array(1, NULL) AS c")
    headrace.spark.write(first, "t", db.conninfo, label="l")
    with pytest.raises(headrace.InputError, match="has changed"):
        headrace.spark.write(spark.sql(f"SELECT {other}"), "t", db.conninfo, label="l")


def test_init_sql_that_removes_rows_commits_only_with_all_partitions(spark, db):
    db.execute("CREATE TABLE t (id bigint CHECK (id <> 7)); INSERT INTO t VALUES (-1)")
    with pytest.raises(headrace.BadRowError):
        headrace.spark.write(spark.range(0, 8, 1, 4), "t", db.conninfo, init_sql="TRUNCATE t")
    assert db.table() == [(-1,)]
    headrace.spark.write(spark.range(0, 3, 1, 2), "t", db.conninfo, init_sql="TRUNCATE t")
    assert db.table() == [(0,), (1,), (2,)]


def test_a_new_column_can_be_given_its_type(spark, db):
    options = {"create": True, "column_type": {"id": "smallint"}}
    assert headrace.spark.write(spark.range(3), "t", db.conninfo, **options).rows_loaded == 3
    assert db.value("SELECT DISTINCT pg_typeof(id)::text FROM t") == "smallint"


def test_a_finished_job_stays_finished_when_its_finalize_sql_has_dropped_the_table(spark, db):
    db.execute(NUMBERED_TABLE)

    def write(df):
        move = "INSERT INTO t TABLE stage; DROP TABLE stage"
        return headrace.spark.write(
            df, "stage", db.conninfo, label="night", create=True, finalize_sql=move
        )

    assert write(frame(spark)).rows_loaded == ROWS
    assert write(frame(spark, 3)).already_loaded
    with pytest.raises(headrace.InputError, match="changed"):
        write(frame(spark).where("id > 1"))
    assert not db.exists("stage")
    assert_numbered(db, ROWS)


def test_an_earlier_releases_label_is_completed(release, spark, db):
    def write(table):
        return headrace.spark.write(frame(spark, 2), table, db.conninfo, label="daily")

    def store():
        db.execute(f"""CREATE TABLE counted_whole (id int, body text);
            CREATE TABLE counted_half (id int CONSTRAINT gate CHECK (id <> {ROWS}), body text)""")
        write("counted_whole")
        with pytest.raises(Exception, match="gate"):
            write("counted_half")

    release.restore("spark", store)
    db.execute("ALTER TABLE counted_half DROP CONSTRAINT gate")
    assert write("counted_whole").already_loaded
    assert write("counted_half").rows_loaded == ROWS // 2
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM counted_half") == [(ROWS, ROWS)]


@pytest.mark.parametrize("mode", ["replace", "sync"])
def test_a_frame_replaces_the_table_in_one_commit(spark, db, mode):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (0, 'old')")
    for deleted in (1, ROWS if mode == "replace" else 0):
        report = headrace.spark.write(frame(spark), "t", db.conninfo, **{mode: True})
        assert (report.rows_loaded, report.rows_deleted) == (ROWS, deleted)
        assert_numbered(db, ROWS)
    with pytest.raises(headrace.InputError, match="no row"):
        headrace.spark.write(frame(spark).limit(0), "t", db.conninfo, **{mode: True})
    assert_numbered(db, ROWS)


def test_only_a_plain_scan_goes_without_the_cache(spark, db, tmp_path):
    from headrace._spark_frame import is_plain_scan

    frame(spark).write.parquet(str(tmp_path / "rows"))
    scan = spark.read.parquet(str(tmp_path / "rows")).withColumnRenamed("body", "text")
    others = [scan.selectExpr("id", "now() AS text"), scan.limit(5), scan.repartition(2)]
    assert [is_plain_scan(df) for df in (scan, *others)] == [True, False, False, False]
    db.execute(NUMBERED_TABLE)
    headrace.spark.write(scan, "t", db.conninfo, rename={"text": "body"})
    assert_numbered(db, ROWS)


def test_embeddings_fill_a_vector(spark, extended):
    extended.execute("CREATE TABLE t (id int, v elsewhere.vector(2))")
    df = spark.range(2).selectExpr("id", "array(float(id), float(0.1)) AS v")
    headrace.spark.write(df, "t", extended.conninfo)
    assert extended.texts() == [("0", "[0,0.1]"), ("1", "[1,0.1]")]
