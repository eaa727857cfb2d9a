"""Written against headrace 0.2. Every later release must run it as it is.

It has only what is new since 0.1, whose program runs too.
"""

import asyncio
import io
import sys
from pathlib import Path

import headrace

db = sys.argv[1]

report = headrace.load(
    {"code": ["a", "b"], "rate": [1, 2]}, "rates", db, create=True, upsert_key="code"
)
assert report.rows_inserted == 2
report = headrace.load({"code": ["b", "c"], "rate": [2, 3]}, "rates", db, sync=True)
assert (report.rows_inserted, report.rows_unchanged, report.rows_deleted) == (1, 1, 1)

text = io.BytesIO(b"Rates\n\ncode;rate\nd;NA\ne;5\nf;6\n")
report = headrace.load(
    text, "rates", db, replace=True, set={"code": "upper(code)"}, where="code < 'f'"
)
assert (report.rows_loaded, report.rows_skipped, bool(report.decisions)) == (2, 1, True)

report = asyncio.run(headrace.load_async(b"code,rate\nE,7\ng,8\n", "rates", db, on_conflict="skip"))
assert (report.rows_loaded, report.rows_skipped) == (1, 1)

Path("drop").mkdir()
Path("drop/a.csv").write_text("code,rate,note\nh,9,new\n")
options = {"new_files": True, "quiet_period": 0, "new_fields": "add"}
assert headrace.load("drop", "rates", db, **options).files_loaded == 1
assert headrace.load("drop", "rates", db, **options).files_loaded == 0

graph, kept = headrace.Graph(), headrace.MemorySink()
graph.read(headrace.read_postgres(db, query='SELECT * FROM rates ORDER BY code COLLATE "C"')).to(
    kept
)
graph.run()
assert kept.rows() == [("D", None, None), ("E", 5, None), ("g", 8, None), ("h", 9, "new")]
print("done")
