"""The one-file samples in examples/."""

import subprocess

import pytest

from support import MANY, NUMBERED_TABLE, assert_numbered, loaded, numbered, refused


@pytest.fixture
def sample(headrace, db):
    def run(name, *args):
        return subprocess.run(
            [headrace.with_name(f"sample_{name}"), *args],
            env=db.environment,
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


def test_load_file_loads_it(db, sample, write):
    db.execute(NUMBERED_TABLE)
    assert loaded(sample("load_file", write(numbered()), "t")).stdout == f"{MANY} rows\n"
    assert_numbered(db)


def test_load_file_reports_a_bad_row(db, sample, write):
    db.execute(NUMBERED_TABLE)
    refused(sample("load_file", write("id,body\nx,y\n"), "t"), "line 2")


def test_custom_operator_keeps_the_first_of_each(db, sample, write):
    db.execute(NUMBERED_TABLE)
    path = write(numbered() + "".join(f"{i},again\n" for i in range(1, 5001)))
    result = loaded(sample("custom_operator", path, "id", "t"))
    assert result.stdout == f"{MANY} rows, 5000 repeats\n"
    assert_numbered(db)


def test_push_rows_makes_and_fills_its_table(db, sample):
    assert loaded(sample("push_rows", "t")).stdout == "20000 rows\n"
    total = sum(20 + i % 7 for i in range(10_000))
    found = db.rows("SELECT sensor, count(time), sum(celsius) FROM t GROUP BY 1 ORDER BY 1")
    assert found == [(1, 10_000, total), (2, 10_000, total)]


def test_push_rows_ends_when_the_load_fails(db, sample):
    db.execute("CREATE TABLE t (time timestamptz, sensor int CHECK (sensor = 1), celsius float8)")
    refused(sample("push_rows", "t"), "t_sensor_check")
    assert db.table() == []
