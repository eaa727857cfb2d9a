"""The database, or the gateway, goes away."""

import http.client
import itertools
import os
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import psycopg
import pytest

from clients import PAIRS, Client, replies_on
from commit_cutter import CommitCutter
from support import Gate, in_background, loader_backends, terminate, wait_until

ROUNDS = int(os.environ.get("HEADRACE_FAULT_ROUNDS", "14"))


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_is_ridden_out(own_server, serve, mode):
    server = own_server()
    server.db.execute(PAIRS)
    gateway = serve("--db", server.conninfo)
    assert gateway.post("t\n1,a").status == 204
    server.stop(mode)
    waiting = [gateway.send("t\n2,b"), gateway.send("t\n3,c", "Idempotency-Key: k\r\n")]
    gateway.wait_for("[WARN]")
    server.start()
    assert [reply.status for reply in replies_on(waiting)] == [204, 204]
    assert server.db.table() == [(1, "a"), (2, "b"), (3, "c")]


def test_it_starts_while_the_database_is_down(own_server, serve, mxgate):
    server = own_server()
    server.db.execute("CREATE TABLE t (id int PRIMARY KEY, body text)")
    server.stop("fast")
    flags = ["--db", server.conninfo, "--target", "t"]
    gateway = serve(*flags, "--upsert-key", "id")
    mistaken, impatient = serve(*flags, "--target", "missing"), serve(*flags)
    assert mxgate(*flags).returncode == 1
    assert gateway.post("t\n1,early").status == 503
    assert [gateway.request("GET", path).status for path in ("/healthz", "/readyz")] == [200, 503]
    impatient.terminate()
    assert impatient.wait() == 0
    server.start()
    wait_until(lambda: gateway.request("GET", "/readyz").status == 200, "the gateway to be ready")
    assert [gateway.post(f"t\n1,{body}").status for body in "ab"] == [204, 204]
    assert server.db.table() == [(1, "b")]
    assert mistaken.wait() == 1
    assert "missing" in mistaken.output


def test_a_database_that_does_not_exist_is_not_waited_for(db, mxgate):
    flags = ["--db", db.with_options(dbname="missing"), "--target", "t"]
    result = mxgate("serve", *flags, program="headrace")
    assert (result.returncode, "missing" in result.stderr) == (1, True)


def test_a_transaction_that_is_killed_is_run_again(db, serve):
    db.execute(PAIRS)
    gate = Gate(db, at=2)
    gateway = serve()
    with gate:
        waiting = gateway.send("t\nx,a\n1,a\n2,b")
        gate.wait_for_load()
        terminate(db, loader_backends(db))
    assert list(replies_on([waiting])[0].errors) == [2]
    assert db.table() == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("delivered", [True, False])
def test_a_commit_whose_answer_is_lost_loads_once(db, serve, delivered):
    db.execute(PAIRS)
    with CommitCutter(int(os.environ["PGPORT"])) as proxy:
        gateway = serve("--db", db.with_options(**proxy.options))
        proxy.arm(delivered=delivered, rows_only=False)
        assert gateway.post("t\n1,a").status == 204
        assert proxy.cuts == 1
    assert db.table() == [(1, "a")]


def test_slots_that_deadlock_over_keys_settle_every_row(db, serve):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text)")
    db.execute(f"ALTER DATABASE {db.name} SET deadlock_timeout = 50")
    # COPY would store a request's rows only once it had checked them all.
    db.execute("ALTER TABLE t ADD at timestamptz DEFAULT clock_timestamp()")
    gate = Gate(db, at=0)
    gateway = serve("--exclude-columns", "at")
    with gate:
        waiting = []
        for body in ("t\n1,a\n0,a\n2,a", "t\n2,b\n0,b\n1,b"):
            waiting.append(gateway.send(body))
            wait_until(lambda: len(gate.waiters()) == len(waiting), "the request to reach the gate")
    assert sorted(reply.status for reply in replies_on(waiting)) == [200, 204]
    assert db.rows("SELECT count(*), count(DISTINCT body) FROM t") == [(3, 1)]


def test_a_server_with_few_connections_is_shared(db, role, serve):
    db.execute(f"{PAIRS}; GRANT INSERT ON t TO {role}; ALTER ROLE {role} CONNECTION LIMIT 2")
    gateway = serve("--db", db.with_options(user=role), "--interval", 0)
    replies = [in_background(gateway.post, "t\n" + "1,a\n" * 50_000) for _ in range(8)]
    assert {reply.result().status for reply in replies} == {204}
    assert db.value("SELECT count(*) FROM t") == 400_000


class Sender(threading.Thread):
    """Sends requests of five rows. With keys, it retries each until it is acknowledged."""

    def __init__(self, number, client, done):
        super().__init__(daemon=True)
        self.number, self.client, self.done = number, client, done
        self.keyed = number % 2 == 0
        self.acknowledged, self.refused = [], []

    def run(self):
        for count in itertools.count():
            if self.done.is_set():
                return
            name = f"{self.number}-{count}"
            while not self.attempt(name) and self.keyed:
                time.sleep(0.02)

    def attempt(self, name):
        body = (
            "request,row,amount\n"
            + "".join(f"{name},{row},42\n" for row in range(5))
            + f"{name},bad,42"
        )
        with suppress(OSError, http.client.HTTPException):
            reply = self.client.post_named(body, {"Idempotency-Key": name} if self.keyed else {})
            if reply.status == 200:
                self.acknowledged.append(
                    (name, reply.json["rows_loaded"], reply.json["rows_rejected"])
                )
                return True
            if not self.keyed and "may or may not" not in reply.text:
                self.refused.append(name)
        time.sleep(0.005)
        return False


def test_acknowledged_rows_survive_ddl_restarts_and_kills(own_server, serve):
    server = own_server()
    db = server.db
    db.execute("""CREATE TABLE t (request text, row int, amount int) PARTITION BY HASH (row);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    gateway = serve("--db", server.conninfo)
    client, done, chance = Client(gateway.port), threading.Event(), random.Random(5)
    senders = [Sender(number, client, done) for number in range(6)]
    for sender in senders:
        sender.start()

    def ddl(sql):
        with suppress(psycopg.errors.DeadlockDetected):
            db.execute(f"SET lock_timeout = '10s'; {sql}")

    def kill():
        nonlocal gateway
        gateway.kill()
        gateway = serve("--db", server.conninfo)
        client.port = gateway.port

    faults = [
        kill,
        lambda: server.restart("fast"),
        lambda: server.restart("immediate"),
        lambda: terminate(db, loader_backends(db)),
        lambda: ddl(
            f"ALTER TABLE t ALTER amount TYPE {chance.choice(['float4', 'int8', 'numeric'])}"
        ),
        lambda: ddl("ALTER TABLE t ADD extra int; COMMIT; ALTER TABLE t DROP extra"),
        lambda: ddl("ALTER TABLE t RENAME TO away; COMMIT; ALTER TABLE away RENAME TO t"),
    ]
    for fault in itertools.islice(itertools.cycle(faults), ROUNDS):
        before = [len(sender.acknowledged) for sender in senders]
        wait_until(
            lambda b=before: all(
                len(s.acknowledged) > n + 2 for s, n in zip(senders, b, strict=True)
            ),
            "every sender to get on",
        )
        time.sleep(chance.random() / 20)
        fault()
    done.set()
    for sender in senders:
        sender.join(60)
        assert not sender.is_alive()

    found = Counter(dict(db.rows("SELECT request, count(*) FROM t GROUP BY 1")))
    assert set(found.values()) == {5}
    recorded = (
        "SELECT sum(total_lines) FROM matrixgate_internal.insert_catalog WHERE status <> 'fail'"
    )
    assert db.value(recorded) == 6 * len(found)
    assert db.value("SELECT count(*) FROM matrixgate_internal.insert_error_log") == len(found)
    assert db.rows("SELECT DISTINCT amount::int FROM t") == [(42,)]
    for sender in senders:
        assert {(found[name], *counts) for name, *counts in sender.acknowledged} == {(5, 5, 1)}
        assert not any(found[name] for name in sender.refused)


@pytest.mark.parametrize("pgbouncer", [2], indirect=True)
def test_a_pooler_in_transaction_mode_is_given_no_session_state(db, pgbouncer, serve):
    db.execute(PAIRS)
    gateway = serve("--db", pgbouncer, "--interval", 0)
    replies = [
        in_background(gateway.post, f"t\n{i},a\nx,b", {"Idempotency-Key": str(i)})
        for i in range(40)
    ]
    assert [list(reply.result().errors) for reply in replies] == [[3]] * 40
    assert len(db.table()) == 40
    with psycopg.connect(pgbouncer, autocommit=True) as pooled:
        assert pooled.execute("TABLE pg_prepared_statements").fetchall() == []
