"""Graphs composed in Python, and operators, sources and sinks written in it."""

import threading
import time
import traceback
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import headrace
from support import (
    MANY,
    NUMBERED_TABLE,
    assert_numbered,
    body,
    loader_backends,
    numbered,
    numbered_rows,
    wait_until,
)


@pytest.fixture
def graph():
    return headrace.Graph()


@pytest.fixture
def table(db):
    db.execute(NUMBERED_TABLE)
    return headrace.Postgres("t", db.conninfo)


UNCHANGED = {
    "itself": lambda batch: batch,
    "pyarrow": pa.record_batch,
    "chunks": lambda batch: pa.Table.from_batches(pa.table(batch).to_batches(100)),
    "Polars": pl.DataFrame,
    "pandas": lambda batch: pa.record_batch(batch).to_pandas(),
    "dicts": list,
    "tuples": headrace.Batch.rows,
    "columns": lambda batch: {"body": batch["body"], "id": batch["id"]},
    "new columns": lambda batch: batch.with_columns({"body": batch["body"]}),
}


@pytest.mark.parametrize("form", UNCHANGED)
def test_a_function_may_return_any_data_and_rows_keep_their_lines(db, graph, table, write, form):
    path = write(numbered(replace={9000: "x,y"}))
    graph.read(path).then(UNCHANGED[form]).to(table, max_errors=1)
    [reject] = graph.run().rejects
    assert (reject.input, reject.line, reject.raw) == (str(path), 9001, "x,y")
    assert_numbered(db, without=[9000])


def test_rows_that_a_function_drops_are_skipped(db, graph, table):
    def multiples(batch, of):
        return batch.filter(pc.equal(pc.bit_wise_and(pa.record_batch(batch)["id"], of - 1), 0))

    graph.read(numbered_rows(), columns=["id", "body"]).then(multiples, 4).to(table)
    report = graph.run()
    assert (report.rows_loaded, report.rows_skipped) == (MANY // 4, MANY * 3 // 4)


def test_a_function_that_forgets_to_return_drops_nothing(graph):
    graph.read([(1,)]).then(lambda batch: None).to(headrace.Discard())
    with pytest.raises(headrace.UsageError, match="returned None"):
        graph.run()


def test_a_table_is_made_from_what_a_function_gives(db, graph, write):
    def add_length(batch):
        return pl.DataFrame(batch).with_columns(length=pl.col("body").str.len_chars())

    graph.read(write(numbered())).then(add_length).to(
        headrace.Postgres("t", db.conninfo, create=True)
    )
    graph.run()
    assert db.types() == ["bigint", "text", "bigint"]
    assert db.value("SELECT sum(length) FROM t") == 100 * MANY


def test_making_a_table_asks_for_a_schema_where_an_empty_batch_shows_none(db):
    def run(**options):
        graph = headrace.Graph()
        doubled = graph.read([(1,)]).then(lambda b: [{"n": 2 * n} for (n,) in b.rows()], **options)
        doubled.to(headrace.Postgres("t", db.conninfo, create=True))
        graph.run()

    with pytest.raises(headrace.UsageError, match="pass `schema`"):
        run()
    run(schema=pa.schema({"n": pa.int16()}))
    assert (db.types(), db.table()) == (["smallint"], [(2,)])


def test_the_built_in_operators(graph, write):
    def half(row):
        if row["id"] == 4:
            raise headrace.BadValue("unlucky", "id")
        return row["id"] / 2

    sink = headrace.MemorySink()
    stream = (
        graph.read(write("n,junk\n1,a\nx,b\n3,c\n4,d\n5,e\n"), header=True)
        .rename({"n": "id"})
        .cast({"id": "int32"})
        .filter(lambda row: row["junk"] != "c")
        .derive("half", "decimal(1)", half)
        .select("half", "id")
    )
    stream.to(sink, max_errors=2)
    report = graph.run()
    assert [(str(half), n) for half, n in sink.rows()] == [("0.5", 1), ("2.5", 5)]
    assert [(reject.line, reject.column) for reject in report.rejects] == [(3, "id"), (5, "id")]
    assert report.rows_skipped == 1


def test_streams_are_routed_merged_and_fanned_out(db, graph, table):
    rows = numbered_rows()
    halves = [graph.read(iter(part), columns=["id", "body"]) for part in (rows[:9], rows[9:])]
    both = graph.merge(*halves)
    both.to(table)
    sinks = [headrace.MemorySink() for _ in range(3)]
    for branch, sink in zip(both.route(3, lambda row: row["id"] % 3), sinks, strict=True):
        branch.to(sink)
    assert graph.run().rows_loaded == 2 * MANY
    assert_numbered(db)
    assert sorted(sinks[0].rows()) == rows[2::3]


def test_rows_choose_their_tables(db, graph, table):
    table.add_target("odd", create=True)
    stream = graph.read(numbered_rows(4), columns=["id", "body"])
    stream.to_target(lambda row: "odd" if row["id"] % 2 else "t").then(
        list, schema={"id": "int32", "body": "text"}
    ).to(table)
    graph.run()
    assert (db.table(), db.table("odd")) == (numbered_rows(4)[1::2], numbered_rows(4)[::2])


class Count(headrace.Operator):
    partition_key = "word"

    def __init__(self, unwanted):
        self.unwanted, self.counts = unwanted, Counter()

    def open(self, schema):
        return {"word": "text", "count": "int32"}

    def process(self, batch, out):
        for row, word in enumerate(batch["word"]):
            if word == self.unwanted:
                out.reject(batch.reject(row, "unwanted", "word"))
            else:
                self.counts[word] += 1

    def flush(self, out):
        out.emit(self.counts.items())
        self.counts = Counter()


def test_an_operator_has_state_for_its_keys(db, graph):
    words = [{"word": f"w{i % 10}"} for i in range(MANY)] + [{"word": "bad"}]
    sink = headrace.Postgres("t", db.conninfo, create=True)
    graph.read(words).then(Count, "bad").to(sink, parallel=4, max_errors=1)
    assert [reject.line for reject in graph.run().rejects] == [MANY + 1]
    assert db.table() == [(f"w{i}", MANY // 10) for i in range(10)]


def test_lanes_cannot_share_an_operator(graph):
    with pytest.raises(headrace.UsageError, match=r"then\(Count, arguments\)"):
        graph.read([(1,)]).then(Count("bad"))


def test_a_wrong_field_is_found_when_composing(graph):
    with pytest.raises(headrace.Error, match="nope"):
        graph.read(pa.table({"id": [1]})).select("nope")


class Pages(headrace.Source):
    """Two splits of ten pages, with ten rows on each."""

    def __init__(self, failing_page=None):
        self.failing_page, self.outcomes, self.closed = failing_page, [], 0

    def splits(self, context):
        return (self.pages(name, first, context) for name, first in (("a", 1), ("b", 101)))

    def pages(self, name, first, context):
        done = context.resume[name].offset if name in context.resume else 0
        for page in range(done, 10):
            if (name, page) == self.failing_page:
                raise ConnectionError("the page is gone")
            rows = [(i, body(i)) for i in range(first + 10 * page, first + 10 * page + 10)]
            position = headrace.Checkpoint(name, page + 1)
            yield headrace.Chunk(rows, position, on_outcome=self.outcomes.append)

    def close(self):
        self.closed += 1


def test_a_source_resumes_from_its_checkpoints(db):
    db.execute(NUMBERED_TABLE)
    broken, mended = Pages(("b", 5)), Pages()
    with pytest.raises(ConnectionError):
        headrace.load(broken, "t", db.conninfo, label="pages", commit_every=20, parallel=1)
    assert broken.outcomes == ["committed"] * 14 + ["not_committed"]
    assert headrace.load(mended, "t", db.conninfo, label="pages").rows_loaded == 60
    assert (mended.outcomes, broken.closed, mended.closed) == (["committed"] * 6, 1, 1)
    assert_numbered(db, 200)


def test_a_table_is_made_from_a_sources_first_rows(db, into):
    assert into(Pages(), create=True).rows_loaded == 200
    assert db.types() == ["bigint", "text"]


def test_a_waiting_source_hears_that_the_run_is_cancelled(graph):
    waiting = threading.Event()

    class Idle(headrace.Source):
        def read(self, context):
            waiting.set()
            while context.sleep(3600):
                yield []

    graph.read(Idle()).to(headrace.Discard())
    run = graph.start()
    assert waiting.wait(30)
    with pytest.raises(TimeoutError):
        run.wait(0.01)
    run.cancel()
    with pytest.raises(headrace.CancelledError):
        run.wait(30)


class Ledger(headrace.Sink):
    """Refuses the id 5, and loses its connection at the first commit if it is `flaky`."""

    max_slots = 1

    def __init__(self, flaky):
        self.flaky, self.rows, self.ends = flaky, [], []

    def make_slot(self):
        return LedgerSlot(self)

    def close(self, succeeded, report):
        self.ends.append((succeeded, report.rows_loaded))


class LedgerSlot(headrace.Slot):
    def __init__(self, sink):
        self.sink, self.held = sink, []

    def write(self, batch):
        self.held += [row for row in batch.rows() if row[0] != 5]
        return [batch.reject(i, "five") for i, row in enumerate(batch.rows()) if row[0] == 5]

    def commit(self):
        if self.sink.flaky:
            self.sink.flaky = False
            raise headrace.TransientError("the line dropped")
        self.sink.rows += self.held

    def abort(self):
        self.held = []


@pytest.mark.parametrize("flaky", [False, True])
def test_a_sink_commits_rejects_and_is_retried(graph, flaky):
    sink = Ledger(flaky)
    graph.read(numbered_rows()).to(sink, max_errors=1)
    report = graph.run()
    assert (report.retries, [reject.line for reject in report.rejects]) == (flaky, [5])
    assert sorted(sink.rows) == [row for row in numbered_rows() if row[0] != 5]
    assert sink.ends == [(True, MANY - 1)]


def test_a_function_as_a_sink_sees_the_input_in_order(graph, write):
    seen = []
    graph.read(write(numbered()), header=True).to(lambda batch: seen.extend(batch["id"]))
    graph.run()
    assert seen == [str(i) for i in range(1, MANY + 1)]


def explode(*_):
    raise ZeroDivisionError("boom")


def exploding_rows():
    yield from numbered_rows()
    explode()


FAILING = {
    "an iterator": lambda graph, table: graph.read(exploding_rows()).to(table),
    "an operator": lambda graph, table: graph.read(numbered_rows()).then(explode).to(table),
    "a filter": lambda graph, table: graph.read(numbered_rows()).filter(explode).to(table),
    "a sink": lambda graph, table: graph.read(numbered_rows()).to(explode),
    "on_reject": lambda graph, table: graph.read([(1, "a"), ("x", "y")]).to(
        table, max_errors=1, on_reject=explode
    ),
}


@pytest.mark.parametrize("place", FAILING)
@pytest.mark.parametrize("run", [headrace.Graph.run, lambda graph: graph.start().wait()])
def test_a_callbacks_exception_comes_back_with_its_traceback(db, graph, table, place, run):
    FAILING[place](graph, table)
    with pytest.raises(ZeroDivisionError, match="boom") as caught:
        run(graph)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "explode"
    assert "Nothing was committed" in caught.value.__notes__[-1]
    assert db.table() == []


def test_a_job_is_paused_resized_and_counted(db, graph, table):
    writer = headrace.Writer()
    job = graph.read(writer).to(table, parallel=1, commit_interval=0.01)
    rows = numbered_rows()
    with graph.start() as run, writer:
        writer.write_many(rows[:10])
        wait_until(lambda: job.report().rows_loaded == 10, "the first commit")
        assert not job.wait_until_paused(0)
        job.pause()
        assert job.wait_until_paused()
        assert db.rows("SELECT FROM pg_locks WHERE relation = 't'::regclass") == []
        writer.write_many(rows[10:20])
        with pytest.raises(TimeoutError):
            run.wait(0.3)
        assert db.value("SELECT count(*) FROM t") == run.progress().rows_loaded == 10
        job.resize(3)
        job.set_interval(0.02)
        job.set_high_water_mark(40)
        status, latency = job.status(), job.latency()
        assert (status.slots, status.interval, status.high_water_mark) == (3, 0.02, 40)
        assert (status.paused, status.pressure > 0, status.rows_received) == (True, True, 10)
        assert 0 < latency.p50.commit <= latency.p99.commit <= status.timing.commit
        assert (job.resume(), job.resume()) == (True, False)
        writer.write_many(rows[20:])
        writer.flush()
        assert job.report().slots == 3
    assert run.done
    assert_numbered(db)
    wait_until(lambda: not loader_backends(db), "the connections to close")


def test_a_job_tunes_its_slots_and_refuses_what_it_cannot_do(db, graph, table):
    db.execute("ALTER TABLE t ADD CHECK (pg_sleep(0.02)::text = '')")
    rows = (pa.record_batch({"id": [1]}) for _ in range(10**6))
    job = graph.read(rows).to(table, parallel=1, commit_every=1, auto_tune=True)
    whole = graph.read([{"id": 1}]).to(headrace.Discard())
    for wrong in (lambda: whole.set_interval(1), lambda: job.set_high_water_mark(101)):
        with pytest.raises(headrace.UsageError):
            wrong()
    with pytest.raises(headrace.CancelledError), graph.start() as run:
        wait_until(lambda: job.status().slots >= 4, "slots to be added")
        job.set_auto_tune(False)
        assert not job.status().auto_tune
        run.cancel()


class Returns(headrace.Operator):
    def process(self, batch, out):
        return batch


class Yields(headrace.Operator):
    def process(self, batch, out):
        yield batch


async def awaited(batch):
    pass


def yielding(batch):
    yield


@pytest.mark.parametrize(
    "compose",
    [
        lambda stream: stream.then(Returns).to(headrace.Discard()),
        lambda stream: stream.then(Yields).to(headrace.Discard()),
        lambda stream: stream.filter(awaited).to(headrace.Discard()),
        lambda stream: stream.to(awaited),
        lambda stream: stream.to(yielding),
    ],
)
def test_a_callback_that_would_lose_rows_is_refused(graph, compose):
    with pytest.raises(headrace.UsageError, match=r"yield|await"):
        compose(graph.read([(1,)]))
        graph.run()


def test_an_operator_is_opened_also_when_then_has_the_schema(graph):
    class Opened(headrace.Operator):
        def open(self, schema):
            self.names = list(schema)

        def process(self, batch, out):
            out.emit([self.names])

    sink = headrace.MemorySink()
    graph.read([{"id": 1}]).then(Opened, schema={"name": "text"}).to(sink)
    graph.run()
    assert sink.rows() == [("id",)]


def test_callbacks_see_pythons_own_values_and_may_hand_them_on(db, graph):
    db.execute("CREATE TABLE t (n numeric, list int[], json jsonb, span interval)")
    row = {"n": Decimal("1.50"), "list": [1], "json": {"a": 0.1, "b": Decimal("0.10")}}
    row["span"] = timedelta(days=2)
    stream = graph.read([row]).filter(lambda seen: seen == row).then(list)
    stream.to(headrace.Postgres("t", db.conninfo))
    stream.select("span").then(pl.DataFrame).to(headrace.Discard())
    assert graph.run().rows_loaded == 2
    assert db.texts() == [("1.50", "{1}", '{"a": 0.1, "b": 0.10}', "48:00:00")]


class Patient(headrace.Source):
    def read(self, context):
        for i in range(3):
            if context.sleep(0.1):
                yield [(i,)]


def slow_rows():
    for i in range(3):
        yield (i,)
        time.sleep(0.1)


@pytest.mark.parametrize("make", [Patient, slow_rows])
def test_a_retry_before_the_first_row_does_not_end_the_input(graph, make):
    failures = [headrace.TransientError("not yet")]

    class Late(headrace.Sink, headrace.Slot):
        def plan(self, schema):
            if failures:
                raise failures.pop()

        def make_slot(self):
            return self

        def write(self, batch):
            pass

    graph.read(make()).to(Late(), parallel=1)
    report = graph.run()
    assert (report.retries, report.rows_loaded) == (1, 3)


def test_a_built_in_sink_cannot_be_overridden():
    with pytest.raises(TypeError, match="built-in sink"):
        type("Mine", (headrace.Postgres,), {})


def test_a_wrong_timeout_leaves_the_run_going(graph):
    graph.read(Patient()).to(headrace.Discard())
    with graph.start() as run:
        with pytest.raises(headrace.UsageError):
            run.wait("soon")
        assert run.wait(timedelta(seconds=30)).rows_loaded == 3
