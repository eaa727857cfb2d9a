"""mxgate's HTTP API."""

import base64
import gzip
import http.client
from datetime import UTC, datetime

import pytest

from clients import PAIRS, pooled, read_reply, replies_on, reply_on, zstd
from support import MANY, NUMBERED_TABLE, assert_numbered, numbered


@pytest.fixture
def gateway(db, serve):
    db.execute(PAIRS)
    return serve()


def test_the_first_line_names_the_table_and_the_path_is_ignored(db, gateway):
    bodies = [
        "t\n1,a\n",
        "public.t\r\n2,b\r\n",
        '\ufeff "public"."t" \n3,c',
        "PUBLIC.T\n\n4,d\n\n",
        "t",
    ]
    for body, path in zip(bodies, ["/", "/any/path?x=1", "/v1", "/metrics", "/"], strict=True):
        reply = gateway.post(body, path=path)
        assert (reply.status, reply.text) == (204, "")
    assert db.table() == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


def test_bad_rows_are_listed_by_a_number_that_counts_the_table_line(db, gateway):
    assert gateway.post('t\n1\n2,b\n3,c,c\n"x\ny",d\n6,f').errors == {
        2: 'missing data for column "body"',
        4: "extra data after last expected column",
        5: 'invalid input syntax for type integer: "x\\ny", column id',
    }
    assert db.table() == [(2, "b"), (6, "f")]


def test_a_request_with_only_bad_rows_lists_them_all(gateway):
    assert list(gateway.post("t\nx,a\ny,b\n").errors) == [2, 3]


def test_lines_are_right_in_a_large_body(db, serve):
    db.execute(NUMBERED_TABLE)
    bad = {1: "x,a", 7000: '"two\nlines"', 7001: "", MANY: "y,b"}
    assert list(serve().post("t\n" + numbered(header=False, replace=bad)).errors) == [
        2,
        7001,
        MANY + 1,
    ]
    assert_numbered(db, without=bad)


@pytest.mark.parametrize(
    ("body", "mention"),
    [
        ("", "first line"),
        ("\n1,a\n", "first line"),
        ("other\n1,a\n", "not a target"),
        ("1,a\n2,b\n", "not a target"),
        ("t; DROP TABLE t\n1,a\n", "not a target"),
        ("t\0\n1,a\n", "name of a table"),
        ("t" * 400 + "\n1,a\n", "name of a table"),
        ('t\n1,a\n2,"b\n3,c\n', "line 3: a quote"),
    ],
)
def test_a_malformed_request_loads_nothing(db, gateway, body, mention):
    reply = gateway.post(body)
    assert reply.status == 400
    assert mention in reply.text
    assert db.table() == []


def test_only_post_is_allowed(gateway):
    for method in ("GET", "PUT", "HEAD", "DELETE"):
        reply = gateway.request(method, "/")
        assert (reply.status, reply.headers["Allow"]) == (405, "POST")


def test_bodies_may_be_compressed_and_then_encoded(db, gateway):
    for number, (pack, name) in enumerate([(gzip.compress, "gzip"), (zstd, "zstd")]):
        headers = {"Content-Encoding": name, "Content-Type": "utf-8"}
        assert gateway.post(pack(b"t\n%d,plain\n" % number), headers).status == 204
        body = base64.encodebytes(pack(b"t\nx,y\n%d,coded\n" % number))
        assert list(gateway.post(body, headers | {"bytes-encoding": "Base64"}).errors) == [2]
    assert db.table() == [(0, "coded"), (0, "plain"), (1, "coded"), (1, "plain")]


def test_a_wrong_encoding_is_refused(db, gateway):
    packed = gzip.compress(b"t\n" + b"1,a\n" * 1000)
    for body, headers, mention in [
        (b"t\n1,a\n", {"Content-Encoding": "gzip"}, "not gzip"),
        (packed, {"Content-Encoding": "zstd"}, "not zstd"),
        (packed, {"Content-Encoding": "br"}, "br"),
        (packed, {}, "compressed"),
        (packed[:-5], {"Content-Encoding": "gzip"}, "damaged"),
        (packed, {"Content-Encoding": "gzip", "bytes-encoding": "Base64"}, "Base64"),
    ]:
        reply = gateway.post(body, headers)
        assert (reply.status, mention in reply.text) == (400, True), reply.text
    assert db.table() == []


def test_a_connection_is_kept_for_counted_and_chunked_bodies(db, gateway):
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
    connection.connect()
    kept = connection.sock
    rows = numbered(header=False).encode()
    pieces = [b"t", b"\n", rows[:5], rows[5:100_000], rows[100_000:]]
    for body, status in [
        (b"t\n", 204),
        (iter(pieces), 204),
        (b"nope\n1,a", 400),
        (iter([b"t\nx,y"]), 200),
    ]:
        connection.request("POST", "/", body)
        assert read_reply(connection.getresponse()).status == status
    assert connection.sock is kept
    assert_numbered(db)


def test_pipelined_requests_are_answered_in_order(db, gateway):
    request = "POST / HTTP/1.1\r\nContent-Length: 5\r\n{}\r\nt\n{},a\r\n"
    with gateway.connect() as connection:
        connection.sendall(
            (
                request.format("", 1)
                + request.format("", "x")
                + request.format("Connection: close\r\n", 3)
            ).encode()
        )
        lines = connection.makefile().read().splitlines()
    assert [line.split()[1] for line in lines if line.startswith("HTTP/")] == ["204", "200", "204"]
    assert db.table() == [(1, "a"), (3, "a")]


def test_a_request_may_come_a_byte_at_a_time(db, gateway):
    text = (
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5;x=y\r\nt\n1,a\r\n0\r\nA: b\r\n\r\n"
    )
    with gateway.connect() as connection:
        for byte in text:
            connection.sendall(bytes([byte]))
            assert gateway.request("GET", "/").status == 405
        assert reply_on(connection).status == 204
    assert db.table() == [(1, "a")]


def test_an_expectation_is_met_before_the_body_is_sent(db, serve):
    db.execute(PAIRS)
    gateway = serve("--max-body-bytes", 100)
    head = b"POST / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: %d\r\n\r\n"
    with gateway.connect() as connection:
        connection.sendall(head % 5)
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"t\n1,a")
        assert reply_on(connection).status == 204
        connection.sendall(head % 101)
        assert connection.recv(100).startswith(b"HTTP/1.1 413 ")


def test_a_body_that_is_cut_off_loads_nothing(db, gateway):
    for head in ("Content-Length: 50\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n6\r\n"):
        with gateway.connect() as connection:
            connection.sendall(f"POST / HTTP/1.1\r\n{head}t\n1,a\n\r\n".encode())
    assert gateway.post("t\n2,b").status == 204
    assert db.table() == [(2, "b")]


def test_what_is_not_http_is_refused(gateway):
    for text in (
        b"hello\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: 5\r\nContent-Length: 6\r\n\r\n",
        b"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n",
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    ):
        connection = gateway.connect()
        connection.sendall(text)
        [reply] = replies_on([connection])
        assert (reply.status, reply.headers["Connection"]) == (400, "close")


def test_requests_share_a_transaction_and_keep_their_own_errors(db, serve):
    db.execute("""CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
        CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0),
                        parent int NOT NULL REFERENCES parent, body text);
        INSERT INTO t VALUES (100, 1, 'old')""")
    replies = pooled(
        serve(),
        db,
        "t\n1,1,a",
        't\n-2,1,check\n2,1,"two\nlines"\n100,1,unique',
        't\n3,1,"open',
        't\n4,1,closes"\n',
        't\n90,1,a\n91,1,"open\n92,1,b',
        "t\n5,9,foreign\n6,,null\n7,1,b",
        "t\n8,1,c",
    )
    assert [reply.status for reply in replies] == [204, 200, 200, 204, 400, 200, 204]
    assert [list(replies[i].errors) for i in (1, 2, 5)] == [[2, 4], [2], [2, 3]]
    assert [row[0] for row in db.table()] == [1, 2, 4, 7, 8, 100]


def test_pooled_requests_commit_together(db, gateway):
    assert {reply.status for reply in pooled(gateway, db, *[f"t\n{i},a" for i in range(20)])} == {
        204
    }
    assert db.rows("SELECT count(*), count(DISTINCT xmin::text) FROM t") == [(20, 1)]


def test_a_failure_that_names_no_row_fails_just_its_request(db, serve):
    db.execute(f"""{PAIRS};
        CREATE FUNCTION no_13() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.id = 13 THEN RAISE 'unlucky'; END IF; RETURN NEW; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION no_13()""")
    replies = pooled(serve(), db, *[f"t\n{i},a" for i in range(10, 17)])
    assert [reply.status for reply in replies] == [204, 204, 204, 500, 204, 204, 204]
    assert "unlucky" in replies[3].text
    assert [row[0] for row in db.table()] == [10, 11, 12, 14, 15, 16]


def test_too_many_bad_rows_fail_just_their_request(db, serve):
    db.execute(PAIRS)
    replies = pooled(serve("--max-errors", 1), db, "t\n1,a\nx,b", "t\n2,a\nx,b\ny,c", "t\n3,a")
    assert [reply.status for reply in replies] == [200, 500, 204]
    assert db.table() == [(1, "a"), (3, "a")]


def test_serve_has_the_defaults_of_load(db, serve):
    db.execute("CREATE TABLE t (id serial, at timestamptz, body text)")
    gateway = serve()
    for body in ("t\n1,2024-01-02 03:04:05Z,a|b|c", "t\n2|2024-01-02 03:04:05Z|a,b", "t\n3;;"):
        assert gateway.post(body).status == 204
    time = datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert db.table() == [(1, time, "a|b|c"), (2, time, "a,b"), (3, None, None)]


def test_the_format_flags_of_load_apply(db, serve):
    db.execute("CREATE TABLE t (day date, at timestamptz, price numeric, body text)")
    flags = [
        "--delimiter",
        ";",
        "--date-order",
        "dmy",
        "--time-format",
        "unix-ms",
        "--decimal-comma",
    ]
    gateway = serve(*flags, "--null-as", "NA", "--trim", "--encoding", "LATIN1")
    assert gateway.post("t\n03/04/2024; 1500; 1,5; é\nNA;NA;NA;NA".encode("latin1")).status == 204
    assert db.texts() == [("2024-04-03", "1970-01-01 00:00:01.5+00", "1.5", "é"), (None,) * 4]


def test_quotes_and_the_format_of_one_column(db, serve):
    db.execute("CREATE TABLE t (a date, b date, price numeric, body text)")
    formats = "--column-format", "a=dmy", "--column-format", "b=mdy"
    gateway = serve(*formats, "--quote", "single", "--escape", "backslash")
    assert gateway.post("t\n03/04/2024,03/04/2024,'1,234.5','it\\'s\n\"so'\n,,NA,x").status == 204
    assert db.texts() == [
        ("2024-04-03", "2024-03-04", "1234.5", "it's\n\"so"),
        (None, None, None, "x"),
    ]


def test_mxgate_reads_its_own_defaults(db, launch):
    db.execute("CREATE TABLE t (at timestamptz, id serial, seen timestamp, body text)")
    gateway = launch("mxgated", "--target=t", "--timezone", "Asia/Shanghai")
    assert gateway.post('t\n1603777821|2020-01-01|"a\\|b\\n"\n0||').status == 204
    assert gateway.post("t\n2020-10-27||").errors == {
        2: '"2020-10-27" is not a count of seconds, column at'
    }
    assert db.texts() == [
        ("1970-01-01 00:00:00+00", "2", None, None),
        ("2020-10-27 05:50:21+00", "1", "2020-01-01 00:00:00", '"a|b\n"'),
    ]


def test_other_tables_take_rows_only_when_allowed(db, serve):
    db.execute(f'{PAIRS}; CREATE SCHEMA s; CREATE TABLE s."Odd; Name" (id int); CREATE SEQUENCE q')
    gateway = serve("--allow-dynamic")
    for body in ("t\n1,a", "s.Odd; Name\n2", 's."Odd; Name"\n3'):
        assert gateway.post(body).status == 204
    for name in (
        "later",
        "t; DROP TABLE t",
        "t (id) FROM PROGRAM 'true' --",
        "pg_catalog.pg_description",
        "pg_class",
        "a.b.c.d",
    ):
        assert gateway.post(f"{name}\n1").status == 400
    assert gateway.post("q\n1").status == 400
    db.execute("CREATE TABLE later (id int)")
    assert gateway.post("later\n4").status == 204
    assert (db.table(), db.table('s."Odd; Name"'), db.table("later")) == (
        [(1, "a")],
        [(2,), (3,)],
        [(4,)],
    )


@pytest.mark.parametrize(("policy", "skipped", "body"), [("skip", 2, "a"), ("replace", 0, "B")])
def test_a_row_that_is_stored_is_skipped_only_if_asked(db, serve, policy, skipped, body):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (1, 'a'), (2, 'a')"
    )
    gateway = serve("--upsert-key", "id", "--on-conflict", policy)
    receipt = gateway.post_named("id,body\n1,a\n2,B\n3,c\n").json
    assert (receipt["rows_loaded"], receipt["rows_skipped"]) == (3 - skipped, skipped)
    assert db.table() == [(1, "a"), (2, body), (3, "c")]


def test_upserts_apply_in_order_of_arrival(db, serve):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text)")
    replies = pooled(serve("--upsert-key", "id"), db, "t\n1,a\n2,a", "t\n1,b\nx,b", "t\n2,")
    assert [reply.status for reply in replies] == [204, 200, 204]
    assert db.table() == [(1, "b"), (2, None)]
