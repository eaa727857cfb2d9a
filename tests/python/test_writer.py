import gc

import pyarrow as pa
import pytest

import headrace
from support import (
    MANY,
    NUMBERED_TABLE,
    assert_numbered,
    in_background,
    loader_backends,
    numbered_rows,
    wait_until,
)


@pytest.fixture
def open_writer(db):
    db.execute(NUMBERED_TABLE)
    return lambda **options: headrace.Writer("t", db.conninfo, **options)


def test_rows_are_durable_after_flush_and_after_close(db, open_writer):
    with open_writer() as writer:
        writer.write({"id": 1})
        writer.flush()
        writer.write_many(pa.table({"id": [2]}))
        writer.write({"id": 3, "body": "c"})
        assert db.table() == [(1, None)]
    assert db.table() == [(1, None), (2, None), (3, "c")]
    assert writer.report().rows_loaded == writer.close().rows_loaded == 3
    with pytest.raises(headrace.UsageError, match="closed"):
        writer.write({"id": 4})


def test_an_exception_rolls_back_what_is_not_flushed(db, open_writer):
    with pytest.raises(KeyError) as caught, open_writer() as writer:
        writer.write((0, "kept"))
        writer.flush()
        writer.write_many(numbered_rows())
        raise KeyError
    assert db.table() == [(0, "kept")]
    assert "1 row" in caught.value.__notes__[0]


def test_threads_share_a_writer(db, open_writer):
    def write(rows):
        for row in rows:
            writer.write(row)
            if row[0] % 3000 == 0:
                writer.flush()
                assert db.value("SELECT count(*) FROM t WHERE id = %s", [row[0]]) == 1

    with open_writer() as writer:
        for thread in [in_background(write, numbered_rows()[i::4]) for i in range(4)]:
            thread.result(60)
    assert_numbered(db)


def test_a_lone_row_commits_by_the_interval(db, open_writer):
    with open_writer(commit_interval=0.01) as writer:
        writer.write((1, "a"))
        wait_until(db.table, "the row")


def test_a_bad_row_is_raised_by_a_later_call(db, open_writer):
    with pytest.raises(headrace.BadRowError) as caught, open_writer() as writer:
        writer.write((1, "a"))
        writer.write(("x", "b"))
        writer.flush()
    assert (caught.value.line, db.table()) == (2, [])


def test_rejects_are_numbered_across_rows_and_tables(db, open_writer):
    with open_writer(max_errors=3) as writer:
        writer.write(("x", "a"))
        writer.write_many(pa.table({"id": ["2", "y"]}))
        writer.write_many([(4, "d"), (5,), (6, "f")])
    assert [reject.line for reject in writer.report().rejects] == [1, 3, 5]


def test_a_dropped_writer_commits_nothing(db, open_writer):
    writer = open_writer(commit_every=2 * MANY)
    writer.write_many(numbered_rows())
    wait_until(lambda w=writer: w.report().rows_uncommitted == MANY, "the rows to be sent")
    del writer
    gc.collect()
    wait_until(lambda: not loader_backends(db), "the connections to close")
    assert db.table() == []


def test_a_missing_table_is_raised_even_if_nothing_is_written(db):
    with pytest.raises(headrace.DestinationError), headrace.Writer("t", db.conninfo):
        pass


def test_a_label_is_refused(open_writer):
    with pytest.raises(headrace.UsageError, match="`label`"):
        open_writer(label="once")


def test_a_writer_outside_a_running_graph_does_not_wait_for_ever():
    with pytest.raises(headrace.UsageError, match="has not started"):
        headrace.Writer().write_many(numbered_rows(3 * MANY))
