"""Replacing and syncing from Python."""

import pandas
import pytest

import headrace
from support import KEYED_TABLE, Gate, wait_until

OLD, NEW = [(1, "a"), (2, "b")], [(2, "b"), (3, "c")]
modes = pytest.mark.parametrize(
    "mode", [{"replace": True}, {"sync": True}], ids=["replace", "sync"]
)


@pytest.fixture(autouse=True)
def table(db):
    db.execute(f"{KEYED_TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b')")


@modes
@pytest.mark.parametrize(
    "form", [list, iter, lambda rows: pandas.DataFrame(rows, columns=["id", "body"])]
)
def test_any_data_refreshes_a_table(db, into, mode, form):
    assert "Would" in into(form(NEW), dry_run=True, **mode).preview.method
    report = into(form([*NEW, (3, "again")]), max_errors=1, **mode)
    assert (db.table(), [reject.line for reject in report.rejects]) == (NEW, [3])
    found = report.rows_inserted, report.rows_updated, report.rows_unchanged, report.rows_deleted
    assert found == ((2, 0, 0, 2) if "replace" in mode else (1, 0, 1, 1))


@modes
def test_an_iterator_that_fails_or_is_empty_leaves_the_table(db, into, mode):
    def broken():
        yield from NEW
        raise OSError("the download broke off")

    with pytest.raises(OSError, match="broke off"):
        into(broken(), **mode)
    with pytest.raises(headrace.InputError, match="no row"):
        into([], **mode)
    assert db.table() == OLD


@modes
def test_a_writer_cannot_commit_a_part(db, mode):
    def write_and_flush():
        with headrace.Writer("t", db.conninfo, **mode) as writer:
            writer.write(NEW[0])
            writer.flush()

    with pytest.raises(headrace.UsageError, match="commits once"):
        write_and_flush()
    assert db.table() == OLD


def test_two_tables_of_one_graph_are_replaced_together_or_not_at_all(db):
    db.execute("CREATE TABLE u (id int CHECK (id < 4), body text); INSERT INTO u TABLE t")

    def run(rows):
        graph = headrace.Graph()
        stream = graph.read(rows)
        for name in "tu":
            stream.to(headrace.Postgres(name, db.conninfo, replace=True))
        graph.run()

    with pytest.raises(headrace.Error, match="check constraint"):
        run([*NEW, (4, "d")])
    assert db.table() == db.table("u") == OLD
    run(NEW)
    assert db.table() == db.table("u") == NEW


def test_progress_names_the_phase(db):
    graph = headrace.Graph()
    graph.read(NEW).to(headrace.Postgres("t", db.conninfo, sync=True))
    with Gate(db, at=3) as gate:
        run = graph.start()
        gate.wait_for_load()
        wait_until(lambda: run.progress().phase == "writing the differences", "the phase")
    assert run.wait().phase == ""


@modes
def test_what_a_source_adds_under_the_same_label_is_not_taken_for_the_whole(db, into, mode):
    class Growing(headrace.Source):
        def __init__(self, count):
            self.count = count

        def read(self, context):
            done = context.resume["rows"].offset if context.resume else 0
            for i in range(done, self.count):
                yield headrace.Chunk([NEW[i]], headrace.Checkpoint("rows", i + 1))

    into(Growing(1), label="nightly", **mode)
    with pytest.raises(headrace.UsageError, match="more rows"):
        into(Growing(2), label="nightly", **mode)
    assert db.table() == NEW[:1]
