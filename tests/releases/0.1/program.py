"""Written against headrace 0.1. Every later release must run it as it is."""

import sys
from datetime import timedelta
from pathlib import Path

import pyarrow

import headrace

db = sys.argv[1]

Path("orders.csv").write_text("id;item\n1;tea\nx;jam\n")
init = "CREATE TABLE orders (id bigint PRIMARY KEY, item text)"
report = headrace.load("orders.csv", "orders", db, delimiter=";", init_sql=init, max_errors=1)
[reject] = report.rejects
assert (report.rows_loaded, report.rows_rejected, report.rows_skipped) == (1, 1, 0)
assert (reject.input, reject.line, reject.column, reject.raw) == ("orders.csv", 3, "id", "x;jam")
assert (reject.sqlstate, "bigint" in reject.error) == ("22P02", True)

table = pyarrow.table({"id": [1, 2], "item": [None, "oil"]})
assert headrace.load(table, "orders", db=db, upsert_key="id", on_conflict="merge").rows_loaded == 2
preview = headrace.load([(3, "gum")], "orders", db=db, dry_run=True).preview
assert (preview.mapping[1].column, preview.mapping[1].type) == ("item", "text")
assert preview.rows == [("3", "gum")]

try:
    headrace.load([{"id": 2}], "orders", db=db)
    raise AssertionError("a duplicate was loaded")
except headrace.BadRowError as error:
    assert (error.line, error.sqlstate, error.report.rows_loaded) == (1, "23505", 0)

with headrace.Writer("orders", db=db, columns=["id", "item"]) as writer:
    writer.write((3, "salt"))
    writer.flush()
    writer.write_many([(4, "rice")])
assert writer.report().rows_loaded == 2


class Pages(headrace.Source):
    def read(self, context):
        first = context.resume["pages"].offset if context.resume else 0
        for page in range(first, 2):
            checkpoint = headrace.Checkpoint("pages", page + 1)
            yield headrace.Chunk([{"id": 5 + page, "item": "page"}], checkpoint, commit=True)


assert headrace.load(Pages(), "orders", db=db, label="pages").rows_loaded == 2
assert headrace.load(Pages(), "orders", db=db, label="pages").rows_loaded == 0


class Without(headrace.Operator):
    partition_key = "item"

    def __init__(self, item):
        self.item = item

    def process(self, batch, out):
        kept = [row for row, item in enumerate(batch["item"]) if item != self.item]
        out.skip(len(batch) - len(kept))
        out.emit(batch.take(kept))


class Tally(headrace.Sink, headrace.Slot):
    def plan(self, schema):
        self.total = 0

    def make_slot(self):
        return self

    def write(self, batch):
        self.total += sum(batch["double"])

    def close(self, succeeded, report):
        self.succeeded = succeeded


graph, kept, tally = headrace.Graph(), headrace.MemorySink(), Tally()
stream = graph.read(headrace.read_postgres(db, table="orders")).then(Without, "page")
stream = stream.filter(lambda row: row["id"] > 1).derive(
    "double", "int64", lambda row: 2 * row["id"]
)
stream.select("item").rename({"item": "name"}).to(kept)
job = stream.to(tally, parallel=1)
with graph.start() as run:
    run.wait(timedelta(seconds=30))
assert sorted(kept.rows()) == [("oil",), ("rice",), ("salt",)]
assert (tally.total, tally.succeeded) == (18, True)
assert (job.report().rows_skipped, job.status().paused) == (3, False)
print("done")
