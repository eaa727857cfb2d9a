import json
import random

import pytest

from support import MANY, NUMBERED_TABLE, assert_numbered, loaded, numbered_rows, places, refused

ROWS = [{"id": 1, "body": 'a]}"\\'}, {"id": 2, "body": "b\nc"}]


@pytest.fixture(autouse=True)
def table(db):
    db.execute(NUMBERED_TABLE)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["a.json", "export"])
def test_an_array_is_streamed_whatever_its_layout(load_text, db, indent, name):
    rows = [{"id": i, "body": text} for i, text in numbered_rows(MANY)]
    loaded(load_text(json.dumps(rows, indent=indent), "--max-row-bytes", 1000, name=name))
    assert_numbered(db)


@pytest.mark.parametrize(
    ("document", "path"),
    [
        (
            {"count": 2, "note": "items: [{", "data": {"other": [{"id": 9}], "items": ROWS}},
            "data.items",
        ),
        ({"data": {"items": ROWS}, "after": [1, {"items": []}]}, "$.data.items[*]"),
        ({"a.b": ROWS}, "['a.b']"),
        ({"pages": [{"rows": ROWS[:1]}, {"rows": None}, {"rows": ROWS[1:]}]}, "pages[*].rows"),
        ([{"total": 2}, ROWS], "[1]"),
        ({"größe": {"x": ROWS}}, "/größe/x"),
    ],
)
def test_a_path_leads_to_the_rows(load_text, db, document, path):
    loaded(load_text(json.dumps(document, indent=1).replace("\n", "\r\n"), "--json-path", path))
    assert db.table() == [tuple(row.values()) for row in ROWS]


def test_documents_may_follow_each_other(load_text, db):
    loaded(load_text("\n".join(json.dumps(row, indent=2) for row in ROWS), name="a.json"))
    loaded(load_text("".join(json.dumps({"x": [row]}) + "\n" for row in ROWS), "--json-path", "x"))
    loaded(load_text("[]", name="a.json"))
    assert [row[0] for row in db.table()] == [1, 1, 2, 2]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("flags", [[], ["--json-path", "data.itmes"]])
def test_rows_inside_an_object_are_pointed_out(load_text, db, indent, flags):
    document = json.dumps({"id": 7, "data": {"items": ROWS}}, indent=indent)
    refused(load_text(document, *flags, name="a.json"), "--json-path data.items")
    assert db.table() == []


def test_a_bad_row_has_its_line_or_its_number(load_rejecting, write, tmp_path):
    rows = [{"id": 1}, {"id": "x"}, 7, {"id": 4}]
    assert places(load_rejecting(write(json.dumps(rows, indent=2)))) == [(5, "id"), (8, None)]
    (tmp_path / "rejects.jsonl").unlink()
    assert places(load_rejecting(write(json.dumps(rows)))) == [(2, "id"), (3, None)]


def test_a_document_that_is_cut_anywhere_loads_nothing(load_text, db):
    text = json.dumps({"items": ROWS, "end": True})
    for size in random.Random(1).sample(range(2, len(text)), 12):
        refused(load_text(text[:size], "--json-path", "items", "--max-errors", 9), "not valid")
    refused(load_text('[{"id": 1} {"id": 2}]'), "comma")
    refused(
        load_text("[" * 100_000, "--json-path", "*" + ".*" * 2000, name="a.json"),
        "--max-json-depth",
    )
    assert db.table() == []


@pytest.mark.parametrize("page", [{"error": "rate limit"}, {"data": "none"}])
def test_a_page_without_rows_at_the_path_fails_the_load(load_text, db, page):
    text = json.dumps({"data": ROWS}) + "\n" + json.dumps(page)
    refused(load_text(text, "--json-path", "data"), "line 2", "--json-path")
    assert db.table() == []
