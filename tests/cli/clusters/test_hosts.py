"""Slots spread over several servers: any that are named, and those of a real Citus cluster."""

import os
import re

import pytest

from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    assert_numbered,
    loaded,
    numbered,
    numbered_rows,
    refused,
    report,
    succeeds,
)


def ports_used(result):
    return set(re.findall(r"connected to \S+:(\d+)", loaded(result).stderr))


def test_each_named_host_takes_a_share(own_server, load_text):
    servers = [own_server(), own_server()]
    for server in servers:
        server.db.execute(NUMBERED_TABLE)
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
    loaded(
        load_text(
            numbered(5 * MANY), "--hosts", hosts, "--parallel", "2", conninfo=servers[0].conninfo
        )
    )
    shares = [server.db.table() for server in servers]
    assert all(shares) and sorted(shares[0] + shares[1]) == numbered_rows(5 * MANY)


def test_a_key_that_is_twice_in_the_input_does_not_hang_named_hosts(db, load_text):
    db.execute(KEYED_TABLE)
    hosts = ",".join(2 * [f"127.0.0.1:{os.environ['PGPORT']}"])
    twins = dict.fromkeys(range(MANY // 2, 5 * MANY, MANY // 2), "1,again")
    refused(
        load_text(numbered(5 * MANY, replace=twins), "--hosts", hosts, "--parallel", "4"),
        "duplicate key",
    )
    assert db.table() == []


def test_every_host_reads_times_as_the_planning_server_does(own_server, load_text):
    planner, other = own_server(), own_server()
    for server in planner, other:
        server.db.execute("CREATE TABLE t (at timestamptz)")
    planner.db.execute("ALTER ROLE CURRENT_USER SET TimeZone = 'Asia/Tokyo'")
    hosts = f"127.0.0.1:{other.port}"
    loaded(load_text("at\n2024-01-01 09:00\n", "--hosts", hosts, conninfo=planner.conninfo))
    assert other.db.value("SELECT at = '2024-01-01 00:00Z' FROM t")


def test_a_hostaddr_cannot_go_with_hosts(db, load_text):
    db.execute(NUMBERED_TABLE)
    result = load_text(
        "1,a\n", "--hosts", "localhost", conninfo=db.with_options(hostaddr="127.0.0.1")
    )
    refused(result, "hostaddr", status=2)


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--hosts", "localhost:x"], "host:port"),
        (["--hosts", "user:secret@localhost"], "host:port"),
        (["--hosts", "localhost", "--label", "once"], "--label"),
        (["--advertise-address", "localhost:80"], "without a port"),
    ],
)
def test_wrong_cluster_flags_are_refused(load_text, flags, mention):
    assert "secret" not in refused(load_text("1,a\n", *flags), mention, status=2).stderr


def test_postgres_has_no_segments(db, load_text):
    db.execute(NUMBERED_TABLE)
    refused(load_text("1,a\n", "--route", "segments"), "not Greenplum")


class TestCitus:
    @pytest.fixture
    def db(self, citus):
        return citus

    def distribute(self, db, table=KEYED_TABLE):
        db.execute(table)
        db.execute("SELECT create_distributed_table('t', 'id')")

    def test_rows_go_through_every_node(self, db, load_text):
        self.distribute(db)
        result = load_text(numbered(), "--parallel", "3", "--trace-level", "3")
        assert len(ports_used(result)) == 3
        assert_numbered(db)
        assert db.value("SELECT count(*) FROM t WHERE id = 777") == 1

    @pytest.mark.parametrize("mode", ["--sync", "--replace"])
    def test_a_distributed_table_is_refreshed(self, db, load_text, mode):
        self.distribute(db)
        db.execute("INSERT INTO t VALUES (1, 'old'), (-1, 'gone')")
        assert load_text(numbered(100), mode).returncode == 0
        assert_numbered(db, 100)

    @pytest.mark.parametrize("flags", [["--route", "coordinator"], ["--label", "once"]])
    def test_some_loads_keep_to_the_coordinator(self, db, load_text, flags):
        self.distribute(db, NUMBERED_TABLE)
        assert (
            len(ports_used(load_text(numbered(), "--parallel", "3", "--trace-level", "3", *flags)))
            == 1
        )
        assert_numbered(db)

    def test_workers_check_rows_in_the_loads_zone(self, db, load_text):
        self.distribute(
            db, "CREATE TABLE t (id int, at timestamptz CHECK (extract(hour FROM at) < 12))"
        )
        text = "id,at\n1,2024-06-01 05:00\n2,2024-06-01 15:00\n"
        assert load_text(text, "--timezone", "Asia/Tokyo", "--max-errors", 1).returncode == 3
        assert db.rows("SELECT id FROM t") == [(1,)]

    def two_mornings(self, db):
        self.distribute(db, "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, day date)")
        db.execute("INSERT INTO t VALUES (1, '2024-06-02 05:00+09'), (2, '2024-06-03 05:00+09')")

    def test_workers_limit_a_sync_in_the_loads_zone(self, db, load_text):
        self.two_mornings(db)
        where = "id IN (SELECT id FROM t WHERE at::date = '2024-06-02')"
        result = load_text(
            "id,at\n9,2024-06-02 12:00\n",
            "--timezone",
            "Asia/Tokyo",
            "--sync",
            "--sync-where",
            where,
        )
        assert result.returncode == 0, result.stderr
        assert db.rows("SELECT id FROM t ORDER BY 1") == [(2,), (9,)]

    @pytest.mark.parametrize("table", ["t", "copied"])
    def test_workers_answer_a_subquery_in_the_loads_zone(self, db, load_text, table):
        self.two_mornings(db)
        db.execute("CREATE TABLE copied AS TABLE t; SELECT create_reference_table('copied')")
        day = f"day=(SELECT min(at::date) FROM {table})"
        result = load_text("id,at\n9,2000-01-01\n", "--timezone", "Asia/Tokyo", "--set", day)
        assert result.returncode == 0, result.stderr
        assert db.value("SELECT day::text FROM t WHERE id = 9") == "2024-06-02"

    def test_workers_are_read_in_the_sessions_zone(self, db, headrace, monkeypatch):
        self.two_mornings(db)
        monkeypatch.setenv("PGTZ", "Asia/Tokyo")
        query = (
            "--query",
            "SELECT at::date AS day FROM t WHERE id = 1",
            "--target",
            "days",
            "--create",
        )
        succeeds(headrace, "transfer", "--from", db.conninfo, "--db", db.conninfo, *query)
        assert db.value("SELECT day::text FROM days") == "2024-06-02"

    def test_so_does_one_that_draws_from_a_sequence(self, db, load_text):
        self.distribute(db, "CREATE TABLE t (id int, body text, number serial)")
        assert len(ports_used(load_text(numbered(), "--parallel", "3", "--trace-level", "3"))) == 1
        assert db.rows("SELECT count(DISTINCT number), max(number) FROM t") == [(MANY, MANY)]

    def test_rejects_keep_their_input_line(self, db, write, load_rejecting):
        self.distribute(db, "CREATE TABLE t (id int PRIMARY KEY, body text NOT NULL)")
        bad = {7: "x,y", 9000: ",a", 12000: "12000,", 15000: "5,twin"}
        rejects = load_rejecting(write(numbered(replace=bad)), "--parallel", "3")
        assert [(each["line"], each["raw"]) for each in rejects] == [
            (i + 1, text) for i, text in bad.items()
        ]
        assert_numbered(db, without=bad)

    def test_a_key_that_is_twice_in_the_input_fails_without_a_hang(self, db, load_text):
        self.distribute(db)
        refused(load_text(numbered(replace={MANY: "1,again"}), "--parallel", "3"), "duplicate key")
        assert db.table() == []

    @pytest.mark.parametrize("policy", ["replace", "merge"])
    def test_upsert(self, db, load_text, policy):
        self.distribute(db, "CREATE TABLE t (id int PRIMARY KEY, body text NOT NULL)")
        db.execute("INSERT INTO t VALUES (1, 'old')")
        loaded(load_text(numbered(), "--upsert-key", "id", "--on-conflict", policy))
        loaded(
            load_text(
                "id\n2\n" if policy == "replace" else "id,body\n2,\n",
                "--upsert-key",
                "id",
                "--on-conflict",
                policy,
            )
        )
        assert_numbered(db)

    def test_a_reference_table_has_one_writer(self, db, load_text):
        db.execute(NUMBERED_TABLE)
        db.execute("SELECT create_reference_table('t')")
        assert report(load_text(numbered(), "--parallel", "3", "--json"))["slots"] == 1
        assert_numbered(db)
