"""A run that resumes gives its operators their state back, or does not resume."""

import itertools
from contextlib import nullcontext

import pytest

import headrace
from support import MANY, numbered

TABLE = "CREATE TABLE t (id int CONSTRAINT gate CHECK (id <> 15000), number int)"


class Numbering(headrace.Operator):
    def __init__(self):
        self.count = 0

    def process(self, batch, out):
        first, self.count = self.count, self.count + len(batch)
        out.emit({"id": batch["id"], "number": list(range(first + 1, self.count + 1))})


class SavedNumbering(Numbering):
    def save(self):
        return str(self.count)

    def restore(self, state):
        self.count = int(state)


class Pages(headrace.Source):
    def read(self, context):
        for page in range(context.resume["p"].offset if context.resume else 0, MANY // 1000):
            ids = list(range(page * 1000 + 1, page * 1000 + 1001))
            yield headrace.Chunk({"id": ids}, headrace.Checkpoint("p", page + 1))


def run(db, source, operator, parallel):
    graph = headrace.Graph()
    sink = headrace.Postgres("t", db.conninfo)
    graph.read(source).then(operator).to(sink, label="l", commit_every=700, parallel=parallel)
    return graph.run()


def interrupt(db, *args):
    db.execute(TABLE)
    with pytest.raises(headrace.BadRowError):
        run(db, *args)
    db.execute("ALTER TABLE t DROP CONSTRAINT gate")


@pytest.mark.parametrize(
    ("kind", "operator", "parallel"),
    [("file", Numbering, 1), ("file", SavedNumbering, 4), ("pages", SavedNumbering, 4)],
)
def test_every_row_gets_a_number_of_its_own(db, write, kind, operator, parallel):
    source = write(numbered()) if kind == "file" else Pages()
    interrupt(db, source, operator, parallel)
    assert run(db, source, operator, parallel).resumed
    assert db.rows("SELECT count(*), bool_and(id = number) FROM t") == [(MANY, True)]


def numbering_function():
    numbers = itertools.count(1)
    return lambda batch: {"id": batch["id"], "number": [next(numbers) for _ in batch]}


def test_a_function_with_state_sees_the_committed_rows_again(db, write):
    source = write(numbered())
    interrupt(db, source, numbering_function(), 1)
    assert run(db, source, numbering_function(), 1).resumed
    assert db.rows("SELECT count(*), bool_and(id = number) FROM t") == [(MANY, True)]


@pytest.mark.parametrize("remembers", [False, True])
def test_a_retry_loses_no_row_to_what_a_function_remembers(db, write, remembers):
    db.execute("""CREATE TABLE t (id int, body text); CREATE SEQUENCE tries;
        ALTER TABLE t ADD CHECK (id <> 9 OR nextval('tries') > 1 OR pg_terminate_backend(pg_backend_pid()))""")
    seen = {"1"}

    def is_new(row):
        return row["id"] not in seen and not (remembers and seen.add(row["id"]))

    graph = headrace.Graph()
    graph.read(write(numbered())).filter(is_new).to(headrace.Postgres("t", db.conninfo))
    with pytest.raises(headrace.UsageError, match="is_new dropped") if remembers else nullcontext():
        assert graph.run().retries == 1
    assert db.value("SELECT count(*) FROM t") == (0 if remembers else MANY - 1)


def test_a_function_without_state_is_resumed(db):
    def doubled(batch, factor=2):
        return {"id": batch["id"], "number": [factor * number for number in batch["id"]]}

    interrupt(db, Pages(), doubled, 1)
    assert run(db, Pages(), doubled, 1).resumed
    assert db.rows("SELECT count(*), bool_and(2 * id = number) FROM t") == [(MANY, True)]


def test_a_source_that_cannot_go_back_is_not_resumed_past_unsaved_state(db):
    interrupt(db, Pages(), Numbering, 1)
    with pytest.raises(headrace.UsageError, match=r"Numbering.*does not save"):
        run(db, Pages(), Numbering, 1)
