"""The gRPC service, as mxgate's Java SDK was seen to use it."""

import base64

import pytest

from clients import PAIRS, Held, decode, zstd
from support import in_background

COMPRESSED = {"encoding-method": "zstd", "bytes-encoding": "Base64"}


@pytest.fixture
def grpc(launch):
    flags = ["--source", "grpc", "--target", "t", "--format", "csv"]
    return lambda *more: launch("mxgated", *flags, *more, awaited="grpc listening on")


def send(gateway, data, metadata=None, table="t"):
    """The code, the count and the error lines."""
    reply = gateway.call("SendData", {1: "public", 2: table, 3: data}, metadata)
    errors = {entry[1][0]: entry[2][0].decode() for entry in map(decode, reply.get(4, []))}
    return reply.get(1, [0])[0], reply.get(3, [0])[0], errors


def test_metadata_lists_every_column(db, grpc):
    db.execute("""CREATE TABLE t (time timestamp NOT NULL, gone int, id serial,
        "Tag" varchar(5) DEFAULT 'it''s', left_out int,
        twice int GENERATED ALWAYS AS (id * 2) STORED, UNIQUE (time));
        ALTER TABLE t DROP gone""")
    gateway = grpc("--exclude-columns", "left_out", "--upsert-key", "time")
    reply = gateway.call("GetJobMetadata", {1: "public", 2: "t"})
    assert list(reply) == [3]
    table = decode(reply[3][0])
    assert [table[field] for field in (1, 2, 4, 7)] == [
        [b"public"],
        [b"t"],
        [b'"time", "Tag"'],
        [b"|"],
    ]
    assert [{field: value for field, [value] in decode(column).items()} for column in table[8]] == [
        {1: b"timestamp without time zone", 2: b'"time"', 3: 1, 4: 1, 9: 1},
        {1: b"integer", 2: b"id", 3: 3, 4: 1, 5: 1, 6: b"nextval('t_id_seq'::regclass)", 7: 1},
        {1: b"character varying(5)", 2: b'"Tag"', 3: 4, 5: 1, 6: b"it's"},
        {1: b"integer", 2: b"left_out", 3: 5, 8: 1},
        {1: b"integer", 2: b"twice", 3: 6, 8: 1},
    ]
    assert gateway.call("GetJobMetadata", {1: "public", 2: "other"})[1] == [6]


def test_a_reply_with_many_bad_rows_is_cut_to_what_a_client_takes(db, grpc):
    db.execute("CREATE TABLE t (id int)")
    code, count, errors = send(grpc("--time-format", "raw"), "1\n" + ("x" * 200 + "\n") * 18_000)
    assert (code, count, db.table()) == (0, 1, [(1,)])
    assert len(errors) == 18_000


def test_a_client_that_pings_often_hears_of_its_commit(db, grpc):
    db.execute("CREATE TABLE t (id int CHECK (pg_sleep(0.5) IS NOT NULL))")
    reply = grpc().call("SendData", {1: "public", 2: "t", 3: "1\n"}, pings=30)
    assert (reply[3], db.table()) == ([1], [(1,)])


def test_the_text_of_a_default_gives_the_default(db, grpc):
    db.execute("""CREATE TABLE t (id int, a text DEFAULT upper('x'), b text NOT NULL DEFAULT '',
        c int DEFAULT -1, d uuid DEFAULT gen_random_uuid(),
        e text DEFAULT 'a'::text || 'b'::text)""")
    gateway = grpc()
    columns = decode(gateway.call("GetJobMetadata", {1: "public", 2: "t"})[3][0])[8]
    unset = "|".join(f'"{decode(column)[6][0].decode()}"' for column in columns[1:])
    assert send(gateway, f'"1"|{unset}\n"2"|"a"|"b"|||\n') == (0, 2, {})
    assert db.rows("SELECT id, a, b, c, d IS NULL, e FROM t ORDER BY 1") == [
        (1, "X", "", -1, False, "ab"),
        (2, "a", "b", None, True, None),
    ]


def test_error_lines_count_records_from_the_first_row(db, grpc):
    db.execute("CREATE TABLE t (time timestamptz, id int, body text)")
    gateway = grpc("--time-format", "unix-ms")
    data = '"1603777821123"|"1"|"two\nlines ""é"""\n"0"|"x"|\n"0"|"3"|\n'
    wanted = (0, 2, {2: 'invalid input syntax for type integer: "x"'})
    assert send(gateway, data) == wanted
    assert send(gateway, base64.b64encode(zstd(data.encode())), COMPRESSED) == wanted
    assert db.texts()[1:3] == [
        ("1970-01-01 00:00:00+00", "3", None),
        ("2020-10-27 05:50:21.123+00", "1", 'two\nlines "é"'),
    ]


def test_a_lone_null_is_a_blank_line(db, grpc):
    db.execute("CREATE TABLE t (body text)")
    assert send(grpc(), '"a"\n\n"b"\n') == (0, 3, {})
    assert db.table() == [("a",), ("b",), (None,)]


def test_refusals_have_their_codes(db, grpc):
    db.execute(PAIRS)
    gateway = grpc("--max-request-bytes", 5000, "--request-timeout", 200)
    assert send(gateway, "x|a\ny|b")[:2] == (9, 0)
    assert send(gateway, "1|a", table="other")[0] == 6
    assert send(gateway, "1|a", table="")[0] == 4
    assert send(gateway, "1|a", COMPRESSED)[0] == 4
    assert send(gateway, base64.b64encode(zstd(b"1|a\n" * 2_000_000)), COMPRESSED)[0] == 4
    assert isinstance(gateway.call("SendData", {2: "t", 3: "1|a\n" * 2000}), int)
    assert gateway.call("Other") == 12
    with Held(db):
        assert send(gateway, "1|a")[0] == 8
    assert db.table() == []


def test_a_key_in_the_metadata_loads_once(db, grpc):
    db.execute(PAIRS)
    gateway = grpc()
    assert [send(gateway, "1|a", {"idempotency-key": "k"}) for _ in range(2)] == [(0, 1, {})] * 2
    assert db.table() == [(1, "a")]


def test_the_status_names_the_process(db, serve):
    db.execute(PAIRS)
    gateway = serve()
    reply = gateway.call("GetMxGateStatus")
    status = decode(reply[3][0])
    assert (list(reply), status[1]) == ([3], [gateway.pid])
    assert status[4][0].endswith(b"/headrace-gateway")


def test_questions_about_a_locked_table_take_one_connection(db, serve):
    db.execute(f"{PAIRS}; CREATE TABLE u (LIKE t)")
    gateway = serve("--target", "t", "--target", "u", "--db-max-conn", 3)
    with Held(db, "LOCK u") as lock:
        replies = [in_background(gateway.call, "GetJobMetadata", {2: "u"}) for _ in range(6)]
        lock.wait_for_gateway()
        assert gateway.post("t\n1,a").status == 204
        assert not any(reply.done() for reply in replies)
    assert [list(reply.result()) for reply in replies] == [[3]] * 6
