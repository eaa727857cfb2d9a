"""POST /v1/tables/{table}, and idempotency keys."""

import gzip
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from clients import PAIRS, Client, Held
from support import MANY, NUMBERED_TABLE, assert_numbered, in_background, numbered, wait_until

CSV = {"Content-Type": "text/csv"}
JSON_LINES = {"Content-Type": "application/x-ndjson"}


def key(name):
    return {"Idempotency-Key": name}


@pytest.fixture
def gateway(db, serve):
    db.execute("CREATE TABLE t (id int NOT NULL, body text DEFAULT 'unset')")
    return serve()


def test_the_receipt_accounts_for_every_row(db, gateway):
    reply = gateway.post_named('body,id\n"a\nb",1\nc,x\nd,\n', CSV)
    assert reply.status == 200
    receipt = reply.json
    rejects = receipt.pop("rejects")
    assert receipt == {
        "table": "public.t",
        "rows_loaded": 1,
        "rows_rejected": 2,
        "rows_skipped": 0,
        "replayed": False,
        "warnings": [],
    }
    assert [(r["line"], r["column"], r["sqlstate"], r["raw"]) for r in rejects] == [
        (4, "id", "22P02", "c,x"),
        (5, "id", "23502", "d,"),
    ]
    assert db.table() == [(1, "a\nb")]


def test_json_lines_go_by_key(db, gateway):
    body = '{"id": 1}\n\nnonsense\n{"body": null, "ID": 2}'
    for headers in (JSON_LINES, {}):
        receipt = gateway.post_named(body, headers).json
        assert (receipt["rows_loaded"], [reject["line"] for reject in receipt["rejects"]]) == (
            2,
            [3],
        )
    assert db.table() == [(1, "unset")] * 2 + [(2, None)] * 2


def test_a_file_as_it_was_saved_loads_the_same(db, gateway):
    for body, headers in [
        ("\ufeffID;Body\r\n1;é\r\n\r\n", CSV),
        ("Export\n\nid\tbody\n1\té", {"Content-Type": "application/x-www-form-urlencoded"}),
        ("id,body\n1,é".encode("cp1252"), {"Content-Type": "text/csv; charset=windows-1252"}),
        ("id,body\r\n1,é\r\n".encode("utf-16"), {"Content-Type": 'text/csv; charset="UTF-16"'}),
        (gzip.compress("id,body\n1,é".encode()), {"Content-Encoding": "gzip"}),
    ]:
        assert gateway.post_named(body, headers, table="%22public%22.t").json["rows_loaded"] == 1
    assert db.table() == [(1, "é")] * 5


def test_a_request_that_does_not_fit_the_table_loads_nothing(db, gateway):
    late_key = '{"id": 1}\n' * MANY + '{"id": 2, "colour": "red"}'
    for body, mention in [
        ("id,colour\n1,red", '"colour" has no column'),
        (late_key, '"colour" has no column'),
        ("1,a\n2,b", "none of the fields"),
        ("body\na", '"id", which is NOT NULL'),
        ('id,body\n1,"a\n2,b\n', "never closed"),
    ]:
        reply = gateway.post_named(body)
        assert (reply.status, mention in reply.json["error"]) == (400, True), reply.text
    assert gateway.post_named("id\n1", table="other").status == 404
    assert gateway.post_named("id\n1", {"Content-Type": "text/csv; charset=nope"}).status == 400
    assert db.table() == []


def test_a_large_file_keeps_its_lines(db, serve):
    db.execute(NUMBERED_TABLE)
    receipt = serve().post_named(numbered(replace={15_000: "x,y"})).json
    assert (receipt["rows_loaded"], receipt["rejects"][0]["line"]) == (MANY - 1, 15_001)
    assert_numbered(db, without=[15_000])


def test_each_request_is_told_what_a_trigger_dropped_of_its_own(db, serve):
    db.execute(f"""{PAIRS};
        CREATE FUNCTION odd() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RETURN CASE WHEN NEW.id % 2 = 1 THEN NEW END; END $$;
        CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION odd()""")
    gateway = serve()
    with Held(db) as lock:
        replies = [in_background(gateway.post_named, "id\n1\n" + "2\n" * n) for n in range(4)]
        lock.wait_for_gateway()
    counts = [
        (reply.result().json["rows_loaded"], reply.result().json["rows_skipped"])
        for reply in replies
    ]
    assert counts == [(1, n) for n in range(4)]
    assert len(db.table()) == 4


def test_a_key_gives_the_first_answer_again_also_after_a_kill(db, gateway, serve):
    assert gateway.post("t\n0,z").status == 204
    assert not db.exists("headrace.request_keys")
    first = gateway.post("t\n1,a\nx,b", key("it's \\ one"))
    named = gateway.post_named("id\n2\ny", key("two")).json
    gateway.kill()
    gateway = serve()
    again = gateway.post("t\n1,a\nx,b", key("it's \\ one"))
    assert (again.errors, again.headers["Idempotent-Replayed"]) == (first.errors, "true")
    named["rejects"][0]["raw"] = None
    assert gateway.post_named("id\n2\ny", key("two")).json == named | {"replayed": True}
    assert db.table() == [(0, "z"), (1, "a"), (2, "unset")]


def test_a_key_cannot_be_used_for_other_rows(db, gateway):
    assert gateway.post("t\n1,a", key("k")).status == 204
    assert gateway.post("t\n2,a", key("k")).status == 422
    assert gateway.post("t\n2,a", key("k" * 256)).status == 400
    assert db.table() == [(1, "a")]


def test_a_refused_request_does_not_use_its_key_up(db, gateway):
    assert gateway.post_named("id,colour\n1,red", key("k")).status == 400
    assert gateway.post_named("id\n1", key("k")).json["replayed"] is False
    assert len(db.table()) == 1


def test_each_table_has_its_own_keys(db, serve):
    db.execute(f"{PAIRS}; CREATE TABLE u (LIKE t)")
    gateway = serve("--target", "t", "--target", "u")
    assert [gateway.post(f"{name}\n1,a", key("k")).status for name in "tu"] == [204, 204]
    assert db.table("t") == db.table("u") == [(1, "a")]


def test_one_key_on_many_connections_and_gateways_loads_once(db, gateway, serve):
    gateways = [gateway, serve("--interval", 0)]
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(
            lambda i: gateways[i % 2].post(f"t\n{i // 16},a", key(f"k{i // 16}")), range(320)
        )
        assert {reply.status for reply in replies} == {204}
    assert db.table() == [(i, "a") for i in range(20)]


def test_keys_expire_and_are_removed(db, serve):
    db.execute(PAIRS)
    gateway = serve("--key-lifetime", 1)
    assert gateway.post("t\n1,a", key("k")).status == 204
    wait_until(lambda: not db.rows("TABLE headrace.request_keys"), "the key to be removed")
    assert gateway.post("t\n1,a", key("k")).status == 204
    db.execute("DROP SCHEMA headrace CASCADE")
    assert gateway.post("t\n1,a", key("k")).status == 204
    assert len(db.table()) == 3


def test_a_role_that_cannot_keep_keys_is_told_so_and_loads_without(db, role, serve):
    db.execute(f"{PAIRS}; GRANT INSERT ON t TO {role}")
    gateway = serve("--db", db.with_options(user=role))
    reply = gateway.post("t\n1,a", key("k"))
    assert (reply.status, "schema headrace" in reply.text) == (500, True)
    assert gateway.post("t\n2,a").status == 204
    assert db.table() == [(2, "a")]


def test_the_embedding_sample_filters_rows(db, headrace):
    db.execute("CREATE TABLE t (sensor int, celsius float8)")
    command = [headrace.with_name("sample_embed_gateway"), "t", "0"]
    with subprocess.Popen(
        command, env=db.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as sample:
        client = Client(int(sample.stdout.readline().split()[-1]))
        receipt = client.post_named("sensor,celsius\n1,20.5\n2,-999\n3,warm").json
    assert [receipt[f"rows_{fate}"] for fate in ("loaded", "skipped", "rejected")] == [1, 1, 1]
    assert (sample.returncode, db.table()) == (0, [(1, 20.5)])
