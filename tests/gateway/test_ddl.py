"""The table changes while a gateway that is no superuser loads it."""

import gzip
import os
import threading
import time

import pytest

from clients import Held, replies_on
from commit_cutter import CommitCutter
from support import in_background, loaded

PLAIN = "CREATE TABLE t (id int, a text, b text)"
PARTITIONED = f"""{PLAIN} PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE rest PARTITION OF t DEFAULT"""


@pytest.fixture(params=[PLAIN, PARTITIONED], ids=["plain", "partitioned"])
def gateway(request, db, role, serve):
    db.execute(f"ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO {role}; {request.param}")
    served = serve("--db", db.with_options(user=role))
    assert served.post("t\n1,a,b").status == 204
    return served


def queued_behind(db, gateway, sql, *bodies):
    """The replies to requests that arrive while the DDL holds its lock."""
    with Held(db, sql) as ddl:
        connections = [gateway.send(bodies[0])]
        ddl.wait_for_gateway()
        connections += [gateway.send(body) for body in bodies[1:]]
        time.sleep(0.2)
    return replies_on(connections)


def begun(gateway, row):
    """A connection whose request lacks the last two bytes of its row."""
    connection = gateway.connect()
    connection.sendall(b"POST / HTTP/1.1\r\nContent-Length: 7\r\n\r\nt\n" + row)
    return connection


def test_the_next_request_is_read_by_the_new_definition(db, gateway):
    for sql, row, wanted in [
        ("TRUNCATE t", "2,a,b", {"id": 2, "a": "a", "b": "b"}),
        ("ALTER TABLE t ADD c int", "3,a,b,42", {"id": 3, "a": "a", "b": "b", "c": 42}),
        ("ALTER TABLE t ALTER c TYPE float4", "4,a,b,42", {"id": 4, "a": "a", "b": "b", "c": 42.0}),
        ("ALTER TABLE t DROP a, ADD d text", "5,b,1,d", {"id": 5, "b": "b", "c": 1.0, "d": "d"}),
        ("ALTER TABLE t RENAME b TO e", "6,e,1,d", {"id": 6, "e": "e", "c": 1.0, "d": "d"}),
        (
            "DROP TABLE t; CREATE TABLE t (d text, e text, c text, id int)",
            "d,e,c,7",
            {"d": "d", "e": "e", "c": "c", "id": 7},
        ),
    ]:
        db.execute(f"SET lock_timeout = '5s'; {sql}")
        assert gateway.post(f"t\n{row}").status == 204, sql
        assert db.value("SELECT to_jsonb(t) FROM t WHERE id = %s", [wanted["id"]]) == wanted
    assert gateway.post("t\nd,e,c").errors == {2: 'missing data for column "id"'}


def test_queued_rows_are_loaded_by_name(db, gateway):
    sql = "ALTER TABLE t RENAME a TO first; ALTER TABLE t ADD c text DEFAULT 'new'"
    assert [reply.status for reply in queued_behind(db, gateway, sql, "t\n2,a,b", "t\n3,a,b")] == [
        204,
        204,
    ]
    assert db.table() == [(id, "a", "b", "new") for id in (1, 2, 3)]
    sql = "DROP TABLE t; CREATE TABLE t (id float4, c text, b text, first text)"
    assert [
        reply.status for reply in queued_behind(db, gateway, sql, "t\n4,a,b,c", "t\n5,a,b,c")
    ] == [204, 204]
    assert db.table() == [(4, "c", "b", "a"), (5, "c", "b", "a")]


def test_queued_rows_follow_columns_that_swap_names(db, gateway):
    sql = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b"
    assert [reply.status for reply in queued_behind(db, gateway, sql, "t\n2,a,b")] == [204]
    assert db.table() == [(1, "a", "b"), (2, "a", "b")]


def test_queued_rows_for_a_dropped_column_are_refused_by_its_name(db, gateway):
    for reply in queued_behind(
        db, gateway, "ALTER TABLE t DROP a, ADD c text", "t\n2,a,b", "t\n3,a,b"
    ):
        assert (reply.status, 'column "a" was dropped' in reply.text) == (500, True)
    assert db.table() == [(1, "b", None)]


def test_queued_rows_are_judged_by_the_new_type(db, gateway):
    [reply] = queued_behind(
        db, gateway, "ALTER TABLE t ALTER b TYPE int USING 0", "t\n2,a,7\n3,a,b"
    )
    assert list(reply.errors) == [3]
    assert db.table() == [(1, "a", 0), (2, "a", 7)]


def test_rows_follow_the_name_when_the_table_is_renamed(db, gateway):
    [reply] = queued_behind(db, gateway, "ALTER TABLE t RENAME TO old", "t\n2,a,b")
    assert (reply.status, reply.text) == (400, "the table public.t does not exist\n")
    db.execute(PLAIN)
    assert gateway.post("t\n3,a,b").status == 204
    assert (db.table("old"), db.table()) == ([(1, "a", "b")], [(3, "a", "b")])


def test_a_new_constraint_rejects_rows_at_once(db, gateway):
    db.execute("ALTER TABLE t ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED, ADD CHECK (a <> 'x')")
    assert list(gateway.post("t\n1,a,b\n2,x,b\n3,a,b").errors) == [2, 3]


def test_a_lost_privilege_refuses_requests_until_it_is_back(db, role, gateway):
    db.execute(f"REVOKE INSERT ON t FROM {role}")
    reply = gateway.post("t\n2,a,b")
    assert (reply.status, "permission denied" in reply.text) == (500, True)
    db.execute(f"GRANT INSERT ON t TO {role}")
    assert gateway.post("t\n3,a,b").status == 204


def test_a_body_that_is_on_its_way_keeps_the_columns_of_its_start(db, gateway):
    connection = begun(gateway, b"2,a")
    time.sleep(0.3)
    db.execute("ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a")
    db.execute("ALTER TABLE t RENAME TO old; CREATE TABLE t (id int, a text, x text)")
    assert gateway.post("t\n3,a,x").status == 204
    connection.sendall(b",b")
    [reply] = replies_on([connection])
    assert (reply.status, 'column "b" was dropped' in reply.text) == (500, True)
    assert db.table() == [(3, "a", "x")]


def test_requests_that_wait_for_room_keep_the_columns_of_their_start(db, serve):
    db.execute(PLAIN)
    gateway = serve("--max-queue-bytes", 200_000)
    body = b"t\n" + b"1,a,b\n" * 20_000
    with Held(db, "DROP TABLE t; CREATE TABLE t (id int, b text, a text)") as ddl:
        replies = [in_background(gateway.post, body) for _ in range(3)]
        replies.append(
            in_background(gateway.post, gzip.compress(body), {"Content-Encoding": "gzip"})
        )
        ddl.wait_for_gateway()
        time.sleep(0.5)
    assert [reply.result().status for reply in replies] == [204] * 4
    assert db.rows("SELECT a, b, count(*) FROM t GROUP BY 1, 2") == [("a", "b", 80_000)]


def test_a_body_that_begins_during_a_look_at_the_columns_gets_a_look_of_its_own(db, serve):
    db.execute(PLAIN)
    looking, go_on = threading.Event(), threading.Event()

    def hold_the_look(message):
        if b"funcid 1574" in message:
            looking.set()
            go_on.wait(30)

    with CommitCutter(int(os.environ["PGPORT"])) as proxy:
        gateway = serve("--db", db.with_options(**proxy.options))
        proxy.before_sending = hold_the_look
        connections = [begun(gateway, b"1,a")]
        assert looking.wait(30)
        connections.append(begun(gateway, b"2,a"))
        time.sleep(0.3)
        looking.clear()
        go_on.set()
        assert looking.wait(30)
        time.sleep(0.3)
        db.execute("DROP TABLE t; CREATE TABLE t (id int, b text, a text)")
        for connection in connections:
            connection.sendall(b",b")
        assert [reply.status for reply in replies_on(connections)] == [204, 204]
    assert db.table() == [(1, "b", "a"), (2, "b", "a")]


def test_a_partitions_new_constraint_rejects_just_its_row(db, serve):
    db.execute(PARTITIONED)
    gateway = serve()
    assert gateway.post("t\n1,a,b").status == 204
    db.execute("ALTER TABLE low ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED")
    assert list(gateway.post("t\n1,a,b\n2,a,b").errors) == [2]


def test_a_default_that_the_role_cannot_run_is_no_obstacle(db, role, serve, load_text):
    db.execute(f"""CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 0; END';
        REVOKE EXECUTE ON FUNCTION f FROM PUBLIC;
        CREATE TABLE t (id int DEFAULT f()); GRANT INSERT ON t TO {role}""")
    assert serve("--db", db.with_options(user=role)).post("t\n1").status == 204
    loaded(load_text("id\n2\n", conninfo=db.with_options(user=role)))
    assert db.table() == [(1,), (2,)]
