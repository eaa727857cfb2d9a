"""headrace transfer, from the schema `there` of the test's database unless a test says otherwise."""

import json
import subprocess
import threading

import pytest

from support import (
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    in_background,
    loaded,
    loader_backends,
    refused,
    report,
    terminate,
    wait_until,
)

LARGE = 200_000
VALUES = {
    "boolean": "t",
    "smallint": "-32768",
    "bigint": "9223372036854775807",
    "real": "1.1",
    "double precision": "0.30000000000000004",
    "numeric": "NaN",
    "numeric(30,10)": "12345678901234567890.0123456789",
    "text": "a\tb\\\n\\.é",
    "character(4)": "ab",
    "character varying(9)": "",
    "bytea": "\\x00ff",
    "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "date": "0044-03-15 BC",
    "time without time zone": "24:00:00",
    "time with time zone": "01:02:03+05:30",
    "timestamp without time zone": "-infinity",
    "timestamp(3) with time zone": "2024-03-31 01:30:00.125+00",
    "interval": "-1 year +2 days -00:00:01.5",
    "json": '{"a":  1}',
    "jsonb": '{"a": [1.50, null]}',
    "inet": "10.0.0.1",
    "point": "(1,2)",
    "bit(3)": "101",
    "tstzrange": "[2024-01-01,)",
    "integer[]": "[0:1][1:2]={{1,NULL},{3,4}}",
    "text[]": '{"a,b",NULL,"NULL"}',
}


@pytest.fixture
def transfer(headrace, db):
    db.execute("CREATE SCHEMA there")

    def run(*args, source=db.conninfo, target=db.conninfo):
        what = [] if {"--table", "--query"} & set(args) else ["--table", "there.t"]
        command = [
            headrace,
            "transfer",
            "--from",
            source,
            "--db",
            target,
            "--target",
            "t",
            *what,
            *args,
        ]
        return subprocess.run(command, capture_output=True, text=True, timeout=100)

    return run


def fill(db, count=LARGE, table="there.t"):
    db.execute(f"CREATE TABLE IF NOT EXISTS {table} (id int, body text)")
    db.execute(
        f"INSERT INTO {table} SELECT id, repeat(lpad(id::text, 10, '0'), 10) FROM generate_series(1, {count}) id"
    )


def fill_with_every_type(db):
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(VALUES))
    db.execute(f"CREATE TABLE there.t ({columns}); INSERT INTO there.t DEFAULT VALUES")
    db.execute(
        f"INSERT INTO there.t VALUES ({', '.join(['%s'] * len(VALUES))})", list(VALUES.values())
    )


@pytest.mark.parametrize("flags", [[], ["--max-errors", "1"]])
def test_every_type_arrives_unchanged_whatever_the_sessions_settings(db, transfer, flags):
    fill_with_every_type(db)
    odd = db.with_options(
        options="-cDateStyle=SQL,DMY -cIntervalStyle=sql_standard -cextra_float_digits=-3 -cTimeZone=Asia/Kolkata"
    )
    result = loaded(transfer("--create", "--trace-level", "1", *flags, source=odd))
    # An older server would take an infinite interval's bytes for a finite one.
    is_recent = int(db.value("SHOW server_version_num")) >= 170000
    assert ("the source's own bytes" in result.stderr) == (is_recent and not flags)
    assert db.types() == list(VALUES)
    assert db.texts() == db.texts("there.t")


def test_other_types_are_converted_and_columns_go_by_name(db, transfer):
    db.execute("""
        CREATE TYPE there.mood AS ENUM ('up'); CREATE TYPE mood AS ENUM ('down', 'up');
        CREATE DOMAIN there.small AS int;
        CREATE TABLE there.t (id there.small, moods there.mood[], price numeric, day date, spare int, "Old Name" real);
        INSERT INTO there.t VALUES (1, '{up}', 1.505, '2024-01-02', 0, 0.5);
        CREATE TABLE t (new_name text, day timestamp, price numeric(5, 2), moods mood[], id bigint, extra int DEFAULT 7)""")
    result = loaded(transfer("--rename", "Old Name=new_name", "--decimal-comma"))
    assert '"spare" is ignored' in result.stderr
    assert db.texts() == [("0.5", "2024-01-02 00:00:00", "1.51", "{up}", "1", "7")]


def test_a_large_table_is_read_in_ranges(db, transfer):
    fill(db)
    db.execute(NUMBERED_TABLE)
    assert report(transfer("--json", "--parallel", "3"))["rows_loaded"] == LARGE
    assert_numbered(db, LARGE)


def test_partitions_are_read_too(db, transfer):
    db.execute("""CREATE TABLE there.t (id int, body text) PARTITION BY RANGE (id);
                  CREATE TABLE there.few PARTITION OF there.t FOR VALUES FROM (0) TO (900);
                  CREATE TABLE there.rest PARTITION OF there.t DEFAULT""")
    fill(db)
    loaded(transfer("--create"))
    assert_numbered(db, LARGE)


def test_it_is_exact_while_the_source_is_written_to(db, transfer):
    """Each transaction moves money, and so rows, between the table's first pages and its last."""
    db.execute(f"""CREATE TABLE there.t AS SELECT id, 100 AS money, repeat('x', 100) AS filler FROM generate_series(1, {LARGE}) id;
                   CREATE UNIQUE INDEX ON there.t (id)""")
    done = threading.Event()

    def move():
        with db.connect() as connection:
            for i in range(1, LARGE // 2):
                connection.execute(
                    f"UPDATE there.t SET money = money + sign(id - {LARGE // 2})::int WHERE id IN ({i}, {LARGE - i})"
                )
                if done.is_set():
                    return i

    mover = in_background(move)
    try:
        loaded(transfer("--create", "--parallel", "4"))
    finally:
        done.set()
    moved = db.value("SELECT count(*) FROM t WHERE money < 100")
    assert moved < mover.result()
    assert db.rows("SELECT count(*), count(DISTINCT id), sum(money) FROM t") == [
        (LARGE, LARGE, 100 * LARGE)
    ]
    assert db.value("SELECT coalesce(max(id), 0) FROM t WHERE money < 100") == moved


def test_a_query_a_view_and_no_rows(db, transfer):
    fill(db, 30_000)
    db.execute("CREATE VIEW there.v AS SELECT * FROM there.t WHERE id > 20000")
    assert (
        report(transfer("--query", "TABLE there.t LIMIT 0", "--create", "--json"))["rows_loaded"]
        == 0
    )
    loaded(transfer("--query", "SELECT * FROM there.t WHERE id <= 20000 -- the first\n;"))
    loaded(transfer("--table", "there.v"))
    assert_numbered(db, 30_000)


def test_upsert(db, transfer):
    fill(db)
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (5, 'stale')")
    loaded(transfer("--upsert-key", "id"))
    assert_numbered(db, LARGE)


def test_bad_rows_fail_it_or_are_set_aside(db, transfer, tmp_path):
    fill(db, 10)
    db.execute("CREATE TABLE t (id int CHECK (id <> 4), body text)")
    refused(transfer(), "line 4", "check constraint")
    assert db.table() == []
    assert transfer("--max-errors", "1", "--reject-file", tmp_path / "bad").returncode == 3
    reject = json.loads((tmp_path / "bad").read_text())
    assert (reject["line"], reject["raw"][:12]) == (4, "4,0000000004")
    assert_numbered(db, 10, without=[4])


def test_a_dry_run_changes_nothing(db, transfer):
    fill(db)
    assert len(report(transfer("--create", "--dry-run", "--json"))["rows"]) == 10
    assert not db.exists()


def test_lost_connections_start_it_again(db, transfer):
    fill(db)
    db.execute(NUMBERED_TABLE)
    with Gate(db, 1000) as gate:
        running = in_background(transfer, "--json")
        gate.wait_for_load()
        terminate(db, loader_backends(db))
    assert report(running.result())["retries"] >= 1
    assert_numbered(db, LARGE)


@pytest.mark.parametrize("rows", [10, LARGE])
def test_finalize_sql_may_drop_the_source(db, transfer, rows):
    fill(db, rows)
    loaded(transfer("--create", "--finalize-sql", "DROP TABLE there.t"))
    assert_numbered(db, rows)


@pytest.mark.parametrize(
    "what", [["--table", "there.t"], ["--table", "there.v"], ["--query", "TABLE there.t"]]
)
def test_a_source_that_is_being_refilled_does_not_seem_empty(db, transfer, what):
    fill(db, 10)
    db.execute("CREATE VIEW there.v AS TABLE there.t; CREATE TABLE there.next AS TABLE there.t")
    with db.connect() as refill:
        refill.execute("BEGIN; TRUNCATE there.t; INSERT INTO there.t TABLE there.next")
        running = in_background(transfer, "--create", *what)
        waits = "SELECT count(*) FROM pg_locks WHERE relation = 'there.t'::regclass AND NOT granted"
        wait_until(lambda: db.value(waits), "the transfer to wait")
        refill.execute("COMMIT")
    loaded(running.result())
    assert_numbered(db, 10)


def test_a_partition_that_is_attached_meanwhile_is_left_out(db, transfer):
    rows = 3 * LARGE
    db.execute(f"""CREATE TABLE there.t (id int, body text) PARTITION BY RANGE (id); {NUMBERED_TABLE};
                   CREATE TABLE there.early PARTITION OF there.t FOR VALUES FROM (0) TO (MAXVALUE)""")
    fill(db, rows)
    db.execute("CREATE TABLE there.late AS SELECT -id AS id, body FROM there.t")
    with Gate(db, 1) as gate:
        running = in_background(transfer)
        gate.wait_for_load()
        db.execute(
            "ALTER TABLE there.t ATTACH PARTITION there.late FOR VALUES FROM (MINVALUE) TO (0)"
        )
    loaded(running.result())
    assert db.rows("SELECT count(*), min(id) FROM t") == [(rows, 1)]


def test_a_source_with_one_connection_to_spare(db, transfer, role):
    fill(db)
    db.execute(
        f"ALTER ROLE {role} CONNECTION LIMIT 1; GRANT USAGE ON SCHEMA there TO {role}; GRANT SELECT ON there.t TO {role}"
    )
    loaded(transfer("--create", source=db.with_options(user=role)))
    assert_numbered(db, LARGE)


@pytest.mark.parametrize(
    ("args", "mention", "status"),
    [
        (["--table", "nowhere"], "does not exist", 1),
        (["--query", "SELECT nothing"], '"nothing"', 1),
        (["--query", "SELECT 1 / (90000 - id) AS id, body FROM there.t"], "division by zero", 1),
        (["--query", "SELECT nextval('s')::int AS id"], "read-only", 1),
        (["--query", "SELECT 1) x; DROP TABLE t; SELECT * FROM (SELECT 1"], "multiple commands", 1),
        (["--table", "t", "--query", "TABLE t"], "excludes", 2),
        (["--label", "once"], "--label", 2),
        (["password=secret"], "quotes", 2),
    ],
)
def test_what_goes_wrong_is_named_and_loads_nothing(db, transfer, args, mention, status):
    fill(db, 100_000)
    db.execute(f"{NUMBERED_TABLE}; CREATE SEQUENCE s")
    assert "secret" not in refused(transfer(*args), mention, status=status).stderr
    assert db.table() == []


@pytest.mark.parametrize("flags", [[], ["--upsert-key", "id"]])
def test_floats_reach_an_mpp_cluster_to_the_last_bit(db, mpp, transfer, flags):
    db.execute(
        "SELECT setseed(0); CREATE TABLE there.t AS SELECT id, (random() - 0.5) * 10 ^ (id % 40 - 15) AS x, (random() * id)::real AS y FROM generate_series(1, 30000) id"
    )
    loaded(transfer("--create", *flags, target=mpp.conninfo))
    bits = "SELECT md5(string_agg(encode(float8send(x) || float4send(y), 'hex'), '' ORDER BY id)) FROM "
    assert mpp.value(bits + "t") == db.value(bits + "there.t")


def test_to_an_mpp_cluster_and_back(db, mpp, transfer):
    fill_with_every_type(db)
    loaded(transfer("--create", target=mpp.conninfo))
    loaded(transfer("--table", "t", "--create", source=mpp.conninfo))
    assert db.texts() == db.texts("there.t")


def test_rows_that_a_policy_hides_are_not_left_out_unasked(db, transfer, role):
    db.execute(f"""CREATE TABLE t (id int); CREATE TABLE there.t AS SELECT generate_series(1, 3) id;
        ALTER TABLE there.t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON there.t USING (id = 2);
        GRANT USAGE ON SCHEMA there TO {role}; GRANT SELECT ON there.t TO {role}""")
    source = db.with_options(user=role)
    refused(transfer(source=source), "row-level security", "--query")
    loaded(transfer("--query", "TABLE there.t", source=source))
    assert db.table() == [(2,)]


def test_the_sources_statement_timeout_does_not_end_it(db, transfer):
    db.execute("CREATE TABLE t (id int)")
    source = db.with_options(options="-cstatement_timeout=500")
    loaded(transfer("--query", "SELECT 1 AS id FROM pg_sleep(0.7)", source=source))
    assert db.table() == [(1,)]


@pytest.mark.parametrize("mode", ["--replace", "--sync"])
def test_a_table_is_refreshed_from_another_and_from_itself(db, transfer, mode):
    fill_with_every_type(db)
    db.execute("""ALTER TABLE there.t ADD id serial PRIMARY KEY; CREATE TABLE t (LIKE there.t INCLUDING INDEXES);
                  INSERT INTO t (id) VALUES (2), (3)""")
    assert loaded(transfer(mode)).stderr == ""
    assert db.rows("SELECT t::text FROM t ORDER BY id") == db.rows(
        "SELECT t::text FROM there.t ORDER BY id"
    )
    summary = report(transfer(mode, "--json", "--query", "SELECT * FROM t WHERE id = 2"))
    assert (summary["rows_unchanged"], db.rows("SELECT id FROM t")) == (mode == "--sync", [(2,)])
