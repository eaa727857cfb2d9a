"""JSON arrays, Arrow and Parquet under /v1, and the tables and columns that requests bring about."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clients import PAIRS

ROWS = pa.table({"id": [1, 2], "body": ["a", None]})


def packed(write):
    out = io.BytesIO()
    write(out)
    return out.getvalue()


def ipc(new_writer):
    def write(out):
        with new_writer(out, ROWS.schema) as writer:
            writer.write_table(ROWS)

    return packed(write)


BODIES = {
    "application/json": b'[{"id": 1, "body": "a"},\n {"id": 2}]',
    "application/vnd.apache.arrow.stream": ipc(pa.ipc.new_stream),
    "application/vnd.apache.arrow.file": ipc(pa.ipc.new_file),
    "application/vnd.apache.parquet": packed(lambda out: pq.write_table(ROWS, out)),
    "text/csv": b"id,body\n1,a\n2,\n",
}


@pytest.mark.parametrize("media_type", BODIES)
def test_each_format_makes_and_fills_a_table(serve, db, media_type):
    gateway = serve("--allow-dynamic", "--create")
    for table, given in ("typed", media_type), ("bare", "application/octet-stream"):
        reply = gateway.post_named(BODIES[media_type], {"Content-Type": given}, table)
        assert (reply.status, reply.json.get("rows_loaded")) == (200, 2), reply.text
        assert db.rows(f"SELECT * FROM {table} ORDER BY id") == [(1, "a"), (2, None)]


@pytest.mark.parametrize("media_type", [name for name in BODIES if name != "text/csv"])
def test_a_body_that_is_cut_short_loads_nothing(serve, db, media_type):
    db.execute(PAIRS)
    reply = serve().post_named(BODIES[media_type][:-12], {"Content-Type": media_type})
    assert reply.status == 400, reply.text
    assert db.rows("TABLE t") == []


def test_json_documents(serve, db):
    db.execute(PAIRS)
    gateway = serve()
    assert gateway.post_named('{\n  "id": 1\n}').json["rows_loaded"] == 1
    assert gateway.post_named("[]").json["rows_loaded"] == 0
    receipt = gateway.post_named('[{"id": 2}, {"id": "x"}, {"id": 4}]').json
    assert [reject["line"] for reject in receipt["rejects"]] == [2]
    assert db.rows("SELECT id FROM t ORDER BY 1") == [(1,), (2,), (4,)]


def test_a_target_is_made_by_its_first_rows_with_names(serve, db):
    gateway = serve("--target", "shop.t", "--create", "--column-type", "id=int")
    assert gateway.post("shop.t\n1,a\n").status == 400
    assert gateway.post_named('{"id": 1}', table="other").status == 404
    assert gateway.post_named("[{", table="shop.t").status == 400
    assert gateway.post_named('{"id": 1, "on": "2026-01-05"}', table="shop.t").status == 200
    assert db.rows('SELECT pg_typeof(id)::text, pg_typeof("on")::text FROM shop.t') == [
        ("integer", "date")
    ]
    assert "has no column" in gateway.post_named('{"id": 2, "x": 1}', table="shop.t").json["error"]


def test_what_a_sender_cannot_have_made(serve, db):
    gateway = serve("--allow-dynamic", "--create")
    for table in ("new.t", "pg_catalog.t", "headrace.t", "x" * 64):
        assert gateway.post_named('{"id": 1}', table=table).status == 404, table
    assert gateway.post_named('{"ctid": 1}').status == 400
    assert (
        db.rows("SELECT tablename FROM pg_tables WHERE tablename IN ('t', repeat('x', 63))") == []
    )


def test_columns_are_added_and_widened(serve, db):
    db.execute(PAIRS)
    gateway = serve("--new-fields", "add")
    for body in ('{"id": 1, "n": 1}', "id,day\n2,2026-01-05\n", '{"id": 5000000000, "n": 1.5}'):
        assert gateway.post_named(body).json["rows_loaded"] == 1
    assert db.rows("SELECT id, n::float8, (day + 1)::text FROM t ORDER BY id") == [
        (1, 1, None),
        (2, None, "2026-01-06"),
        (5000000000, 1.5, None),
    ]


def test_a_column_that_cannot_be_widened_rejects_the_row(serve, db):
    db.execute(f"{PAIRS}; CREATE VIEW v AS TABLE t")
    receipt = serve("--new-fields", "add").post_named("id\n1\n5000000000\n").json
    assert (receipt["rows_loaded"], receipt["rows_rejected"]) == (1, 1)


def test_ignored_fields_are_named_in_the_receipt(serve, db):
    db.execute(PAIRS)
    receipt = serve("--new-fields", "ignore").post_named('{"id": 1, "extra": 2}').json
    assert receipt["rows_loaded"] == 1
    assert '"extra" is ignored' in receipt["warnings"][0]


def test_a_value_that_a_guessed_type_would_change_is_rejected(serve, db):
    gateway = serve("--create", "--new-fields", "add")
    assert gateway.post_named('{"zip": 1, "at": "2026-01-05 10:00"}').status == 200
    for body in ("zip\n007\n", '{"zip": "+49"}', '{"at": "2026-01-05T10:00+05:00"}'):
        assert "cannot store" in gateway.post_named(body).json["rejects"][0]["error"]
    assert gateway.post_named('{"other": 0.5}').status == 200
    assert db.value("SELECT count(*) FROM t") == 2
