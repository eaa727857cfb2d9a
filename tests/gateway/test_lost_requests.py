"""No answer calls a loss a success, and no request is loaded behind its sender's back."""

import re
import socket
from pathlib import Path

import h2.connection
import pytest

from clients import PAIRS, Held, decode, encode, reply_on
from support import wait_until


def given_up(gateway):
    page = gateway.request("GET", "/metrics").text
    return sum(map(int, re.findall(r'"timed_out"\} (\d+)', page)))


def test_a_request_whose_sender_has_hung_up_is_dropped(db, serve):
    db.execute(PAIRS)
    gateway = serve()
    with Held(db) as lock:
        for _ in range(3):
            with gateway.send("t\n1,retried"):
                lock.wait_for_gateway()
        wait_until(lambda: given_up(gateway) == 3, "the requests to be dropped")
        last = gateway.send("t\n1,retried")
    with last:
        assert reply_on(last).status == 204
    assert db.table() == [(1, "retried")]


def test_a_call_that_is_gone_is_dropped(db, serve):
    db.execute(PAIRS)
    gateway = serve()
    message = encode({1: "public", 2: "t", 3: "1,a\n"})
    peer = h2.connection.H2Connection()
    peer.initiate_connection()
    head = {
        ":method": "POST",
        ":scheme": "http",
        ":path": "/api.MXGate/SendData",
        ":authority": "x",
    }
    peer.send_headers(
        1, list((head | {"content-type": "application/grpc", "te": "trailers"}).items())
    )
    peer.send_data(1, b"\0" + len(message).to_bytes(4) + message, end_stream=True)
    with Held(db) as lock:
        with socket.create_connection(("127.0.0.1", gateway.grpc_port)) as connection:
            connection.sendall(peer.data_to_send())
            lock.wait_for_gateway()
        wait_until(lambda: given_up(gateway), "the call to be dropped")
    assert gateway.post("t\n2,b").status == 204
    assert db.table() == [(2, "b")]


@pytest.mark.parametrize(
    "fault",
    [
        "CREATE SEQUENCE s MAXVALUE 2; SELECT setval('s', 2); ALTER TABLE t ADD n int DEFAULT nextval('s')",
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'closed'; END $$;
           CREATE TRIGGER f BEFORE INSERT ON t EXECUTE FUNCTION f()""",
    ],
    ids=["sequence", "statement trigger"],
)
def test_a_fault_of_the_table_is_not_held_against_the_rows(db, serve, fault):
    db.execute(f"{PAIRS}; {fault}")
    assert serve().post_named("id,body\n1,a\n2,b\n").status == 500


def test_a_named_request_of_which_nothing_loads_is_no_success(db, serve):
    db.execute(PAIRS)
    reply = serve().post_named("id,body\nx,a\n")
    assert (reply.status, reply.json["rows_rejected"]) == (422, 1)


def test_a_body_without_a_length_is_refused(db, serve):
    db.execute(PAIRS)
    with serve().connect() as connection:
        connection.sendall(b"POST /v1/tables/t HTTP/1.0\r\n\r\nid,body\n1,a\n")
        assert reply_on(connection).status == 411


def test_a_disk_that_is_full_for_a_moment_fails_no_request(db, serve):
    db.execute(
        f"""{PAIRS}; CREATE SEQUENCE tries;
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN IF nextval(''tries'') < 5 THEN RAISE disk_full; END IF; RETURN NEW; END';
        CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail()"""
    )
    assert (serve().post("t\n1,a").status, db.table()) == (204, [(1, "a")])


def test_a_read_only_database_is_not_ready_and_holds_requests(db, serve):
    db.execute(f"{PAIRS}; ALTER DATABASE {db.name} SET default_transaction_read_only = on")
    gateway = serve()
    assert "read-only" in gateway.request("GET", "/readyz").text
    waiting = gateway.send("t\n1,a")
    gateway.wait_for("public.t: cannot execute")
    db.execute(f"BEGIN READ WRITE; ALTER DATABASE {db.name} RESET ALL; COMMIT")
    assert (reply_on(waiting).status, db.table()) == (204, [(1, "a")])
    wait_until(lambda: gateway.request("GET", "/readyz").status == 200, "it to be ready")


def test_text_that_spells_a_default_stays_text(db, serve):
    db.execute("CREATE TABLE t (id int, who text DEFAULT CURRENT_USER)")
    gateway = serve()
    columns = decode(gateway.call("GetJobMetadata", {1: "public", 2: "t"})[3][0])[8]
    unset = decode(columns[1])[6][0].decode()
    assert gateway.post(f"t\n1,CURRENT_USER\n2,{unset}").status == 204
    assert db.table() == [(1, "CURRENT_USER"), (2, db.value("SELECT CURRENT_USER"))]


def test_tables_at_rest_keep_no_threads(db, serve):
    names = [f"t{i}" for i in range(120)]
    db.execute("".join(f"CREATE TABLE {name} (id int);" for name in names))
    gateway = serve("--allow-dynamic")
    for name in names * 2:
        assert gateway.post(f"{name}\n1").status == 204
    threads = Path(f"/proc/{gateway.pid}/task")
    wait_until(lambda: len(list(threads.iterdir())) < len(names), "the threads to end")
    assert db.value("SELECT count(*) FROM t0") == 2
