"""Loads into a real MPP cluster, which HEADRACE_TEST_MPP names."""

import json
import random
import socket
import struct
import uuid

import pytest
from psycopg.conninfo import conninfo_to_dict

from commit_cutter import CommitCutter
from refreshing import counts
from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    assert_numbered,
    loaded,
    loader_backends,
    numbered,
    places,
    refused,
    report,
    terminate,
    wait_until,
)

STORAGE = ["", "WITH (appendonly = true)", "WITH (appendonly = true, orientation = column)"]
ROUTES = ["segments", "coordinator"]


@pytest.fixture
def db(mpp):
    return mpp


def external_tables(db):
    return db.value("SELECT count(*) FROM pg_exttable WHERE reloid >= 16384")


def is_pulling(db):
    query = """SELECT count(*) FROM pg_stat_activity
               WHERE datname = current_database() AND state = 'active' AND query LIKE 'INSERT%headrace_pull'"""
    return db.value(query) > 0


@pytest.mark.parametrize("layout", [*STORAGE, "DISTRIBUTED REPLICATED", "DISTRIBUTED RANDOMLY"])
def test_segments_pull_by_default(db, load_text, layout):
    db.execute(f"{NUMBERED_TABLE} {layout}")
    result = load_text(numbered(), "--trace-level", "1", "--json", "--parallel", "3")
    assert (report(result)["rows_loaded"], report(result)["slots"]) == (MANY, 3)
    assert "segment pull into" in result.stderr
    assert_numbered(db)
    wait_until(lambda: external_tables(db) == 0, "the external tables to go")


def test_copy_through_the_coordinator_is_an_option(db, load_text):
    db.execute(NUMBERED_TABLE)
    result = loaded(load_text(numbered(), "--route", "coordinator", "--trace-level", "1"))
    assert "binary COPY into" in result.stderr
    assert_numbered(db)


@pytest.mark.parametrize("route", ROUTES)
def test_a_partitioned_table_takes_rows_and_refuses_those_without_a_place(
    db, write, load_rejecting, route
):
    db.execute(f"{NUMBERED_TABLE} PARTITION BY RANGE (id) (START (1) END ({MANY}) EVERY (5000))")
    assert [each["line"] for each in load_rejecting(write(numbered()), "--route", route)] == [
        MANY + 1
    ]
    assert_numbered(db, MANY - 1)


def test_text_that_could_end_or_bend_the_stream_stays_text(db, load_text):
    texts = ["\\.", "a\tb", "a\nb", "a\r\nb", "\r", "\\N", "\\", "", "é😀", "x" * 3_000_000, None]
    db.execute("CREATE TABLE t (body text)")
    lines = "".join(json.dumps({"body": text}) + "\n" for text in texts)
    loaded(load_text(lines, name="rows.jsonl"))
    assert sorted(db.rows("TABLE t"), key=repr) == sorted(((text,) for text in texts), key=repr)


def test_both_routes_read_values_alike(db, load_text):
    db.execute("""CREATE TABLE t (id int, at timestamptz, day date, amount numeric(8, 2), raw bytea, tags text[],
                                  doc json, ok boolean, serial_id serial, note text DEFAULT 'none')""")
    text = 'id;at;day;amount;raw;tags;doc;ok\n1;2024-07-01 12:00;03/04/2024;1.234,5;\\x00ff;"{a,""b c""}";"{""k"": 1}";yes\n'
    for route in ROUTES:
        flags = ["--timezone", "Europe/Paris", "--date-order", "dmy", "--decimal-comma"]
        loaded(load_text(text, *flags, "--route", route))
    assert db.rows("""SELECT (at AT TIME ZONE 'UTC')::text, day::text, amount::text, raw, tags, doc::text, ok, note
                      FROM t""") == 2 * [
        (
            "2024-07-01 10:00:00",
            "2024-04-03",
            "1234.50",
            b"\0\xff",
            ["a", "b c"],
            '{"k": 1}',
            True,
            "none",
        )
    ]


def test_a_missing_key_takes_the_default(db, load_text):
    db.execute("CREATE TABLE t (id int, body text DEFAULT 'usual')")
    loaded(load_text('{"id": 1, "body": null}\n{"id": 2}\n', name="rows.jsonl"))
    assert db.table() == [(1, None), (2, "usual")]


@pytest.mark.parametrize("route", ROUTES)
def test_a_bad_value_names_its_line_and_nothing_is_loaded(db, load_text, route):
    db.execute(NUMBERED_TABLE)
    refused(load_text(numbered(replace={12345: "x,y"}), "--route", route), "line 12346", '"id"')
    assert db.table() == []


@pytest.mark.parametrize("route", ROUTES)
def test_rejects_keep_their_input_line(db, write, load_rejecting, route):
    db.execute("CREATE TABLE t (id int PRIMARY KEY CHECK (id <> 9000), body varchar(100) NOT NULL)")
    bad = {
        7: "x,y",
        4000: "4000," + "z" * 101,
        9000: "9000,a",
        12000: "12000,",
        15000: "5,twin",
        19999: "1,2,3",
    }
    rejects = load_rejecting(write(numbered(replace=bad)), "--route", route)
    assert [(each["line"], each["raw"]) for each in rejects] == [
        (i + 1, text) for i, text in bad.items()
    ]
    assert places(rejects)[:2] == [(8, "id"), (4001, "body")]
    assert_numbered(db, without=bad)


def test_many_unreadable_rows_are_all_set_aside(db, write, load_rejecting):
    db.execute(NUMBERED_TABLE)
    bad = {i: f"x{i},y" for i in [*range(1, 3000), *range(3000, MANY, 7)]}
    rejects = load_rejecting(write(numbered(replace=bad)))
    assert [(each["line"], each["raw"]) for each in rejects] == [
        (i + 1, text) for i, text in bad.items()
    ]
    assert_numbered(db, without=bad)


def test_too_many_bad_rows_load_nothing(db, load_text):
    db.execute(NUMBERED_TABLE)
    refused(load_text(numbered(replace=dict.fromkeys([1, 2, 3], "x,y")), "--max-errors", "2"))
    assert db.table() == []


def test_a_key_that_is_twice_in_the_input_fails_without_a_hang(db, load_text):
    db.execute(KEYED_TABLE)
    refused(load_text(numbered(replace={MANY: "1,again"}), "--parallel", "4"), "duplicate key")
    assert db.table() == []


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("table", [KEYED_TABLE, f"{NUMBERED_TABLE} {STORAGE[1]}"])
@pytest.mark.parametrize("policy", ["replace", "merge", "deduplicate"])
def test_an_upsert_equals_one_row_after_the_other(db, load_text, policy, table, route):
    db.execute(table)
    chance, wanted = random.Random(9), {}
    for _ in range(2):
        rows = [(chance.randrange(4000), chance.choice([None, "a", "b", "c"])) for _ in range(6000)]
        text = "id,body\n" + "".join(f"{key},{body or ''}\n" for key, body in rows)
        loaded(load_text(text, "--upsert-key", "id", "--on-conflict", policy, "--route", route))
        for key, new in rows:
            old = wanted.get(key)
            wanted[key] = {"replace": new, "merge": new or old, "deduplicate": old or new}[policy]
    assert db.table() == sorted(wanted.items())


def test_an_upsert_rejects_by_line_and_sees_through_spellings(db, write, load_rejecting):
    db.execute(
        "CREATE TABLE t (id numeric PRIMARY KEY, n int CHECK (n < 100), kept text DEFAULT 'new')"
    )
    db.execute("INSERT INTO t VALUES (1, 0, 'old')")
    rejects = load_rejecting(
        write("id,n\n1,1\n2,2\n2.0,3\n3,x\n1,100\n4,4\n"), "--upsert-key", "id"
    )
    assert places(rejects) == [(5, "n"), (6, "n")]
    assert db.table() == [(1, 1, "old"), (2, 3, "new"), (4, 4, "new")]


def test_each_refused_update_is_reported_as_its_own_fault(db, write, load_rejecting):
    """A segment's other processes may miss the staging table first. With so many refusals, some do."""
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n < 100))")
    db.execute("INSERT INTO t SELECT generate_series(1, 150), 0")
    text = "id,n\n" + "".join(f"{key},100\n" for key in range(1, 151))
    rejects = load_rejecting(write(text), "--upsert-key", "id")
    assert [reject["sqlstate"] for reject in rejects] == ["23514"] * 150


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("key", ["tenant,id", "id,id"])
def test_an_upserts_key_may_take_a_default_or_be_named_twice(db, load_text, key, route):
    db.execute(f"CREATE TABLE t (id int, tenant text DEFAULT 'us', body text) {STORAGE[1]}")
    db.execute("INSERT INTO t VALUES (1, 'us', 'old')")
    rows = '{"id": 1, "body": "new"}\n{"id": 2, "body": "first"}\n{"id": 2, "body": "last"}\n{"id": 3, "tenant": "eu"}\n'
    loaded(load_text(rows, "--format", "jsonl", "--upsert-key", key, "--route", route))
    assert db.table() == [(1, "us", "new"), (2, "us", "last"), (3, "eu", None)]


def test_a_key_of_one_partition_alone_fails_without_a_hang(db, load_text):
    db.execute(
        f"{NUMBERED_TABLE} DISTRIBUTED BY (id) PARTITION BY RANGE (id) (START (0) END ({9 * MANY}))"
    )
    db.execute("CREATE UNIQUE INDEX ON t_1_prt_1 (id)")
    twins = dict.fromkeys(range(MANY // 2, 5 * MANY, MANY // 2), "1,again")
    refused(load_text(numbered(5 * MANY, replace=twins), "--parallel", "3"), "duplicate key")
    assert db.table() == []


def test_create_and_a_dry_run(db, load_text):
    assert report(
        load_text("id,day\n1,2024-01-02\n2,2024-01-03\n", "--create", "--dry-run", "--json")
    )["rows"] == [["1", "2024-01-02"], ["2", "2024-01-03"]]
    assert not db.exists()
    loaded(load_text("id,day\n1,2024-01-02\n", "--create", "--finalize-sql", "ANALYZE t"))
    assert db.texts() == [("1", "2024-01-02")]


def test_the_catalog_counts_the_rows(db, load_text):
    db.execute(NUMBERED_TABLE)
    result = load_text(numbered(replace={5: "x,y"}), "--catalog", "--max-errors", "1")
    assert result.returncode == 3 and "not recorded" not in result.stderr
    assert db.value("SELECT sum(total_lines) FROM matrixgate_internal.insert_catalog") == MANY
    assert db.rows("SELECT line_number, rawdata FROM matrixgate_internal.insert_error_log") == [
        (6, "x,y")
    ]


def test_a_label_resumes_after_kill_9_and_leaves_no_external_table(db, write, start, load):
    db.execute(NUMBERED_TABLE)
    command = (
        write(numbered(10 * MANY)),
        "--target",
        "t",
        "--label",
        "once",
        "--commit-every",
        "3000",
    )

    def kill_after_a_commit():
        before = db.value("SELECT count(*) FROM t")
        process = start(*command)
        wait_until(
            lambda: db.value("SELECT count(*) FROM t") > before or process.poll() == 0, "a commit"
        )
        process.kill()

    kill_after_a_commit()
    kill_after_a_commit()
    assert report(load(*command, "--json"))["resumed"]
    assert report(load(*command, "--json"))["already_loaded"]
    assert_numbered(db, 10 * MANY)
    assert db.value("SELECT count(*) FROM headrace.positions") == 0
    wait_until(lambda: external_tables(db) == 0, "the external tables to go")


@pytest.mark.parametrize("flags", [[], ["--upsert-key", "id"]])
def test_a_busy_session_keeps_its_temporary_tables(db, write, load, flags):
    db.execute(KEYED_TABLE)
    bad = {19000: "x,y" if flags else "1,twin"}
    flags = [
        *flags,
        "--parallel",
        "1",
        "--commit-every",
        "250",
        "--max-errors",
        "1",
        "--trace-level",
        "5",
    ]
    result = load(write(numbered(replace=bad)), "--target", "t", *flags)
    assert result.returncode == 3, result.stderr
    assert 50 < result.stderr.count("CREATE EXTERNAL") < 75
    assert_numbered(db, without=[19000])


def test_a_label_starts_afresh_for_a_new_table(db, load_text):
    for _ in range(2):
        db.execute(f"DROP TABLE IF EXISTS t; {NUMBERED_TABLE}")
        loaded(load_text(numbered(), "--label", "once"))
        assert_numbered(db)


def test_kill_9_in_mid_stream_loads_nothing(db, start):
    db.execute(NUMBERED_TABLE)
    process = start("-", "--target", "t")
    process.feed(numbered())
    wait_until(lambda: is_pulling(db), "the segments to pull")
    process.kill()
    wait_until(lambda: not loader_backends(db) and external_tables(db) == 0, "the sessions to end")
    assert db.table() == []


def test_a_lost_connection_is_retried(db, write, start):
    db.execute(NUMBERED_TABLE)
    process = start(write(numbered(30 * MANY)), "--target", "t", "--json")
    wait_until(lambda: is_pulling(db), "the segments to pull")
    terminate(db, loader_backends(db))
    assert report(process.result())["retries"] >= 1
    assert_numbered(db, 30 * MANY)


@pytest.mark.parametrize("delivered", [True, False])
def test_a_label_settles_a_commit_in_doubt(db, load_text, delivered):
    db.execute(NUMBERED_TABLE)
    with CommitCutter(int(conninfo_to_dict(db.conninfo)["port"])) as cutter:
        cutter.arm(delivered=delivered)
        loaded(load_text(numbered(), "--label", "once", conninfo=db.with_options(**cutter.options)))
    assert cutter.cuts == 1
    assert_numbered(db)


def test_a_timeout_ends_the_wait_for_segments(db, load_text):
    db.execute("CREATE TABLE t (id int CHECK (pg_sleep(5)::text = ''), body text)")
    refused(load_text(numbered(), "--timeout", "0.5", "--retry-count", "0"), "did not answer")
    assert db.table() == []


def test_max_connections_holds(db, load_text):
    db.execute(NUMBERED_TABLE)
    assert (
        report(load_text(numbered(), "--parallel", "4", "--max-connections", "1", "--json"))[
            "slots"
        ]
        == 1
    )
    assert_numbered(db)


def test_the_first_free_port_is_taken_and_none_is_an_error(db, load_text):
    db.execute(NUMBERED_TABLE)
    with socket.create_server(("127.0.0.1", 21000)):
        refused(load_text("1,a\n", "--port-range", "21000-21001"), "no port from 21000 to 21000")
        result = loaded(load_text("1,a\n", "--port-range", "21000-21002", "--trace-level", "1"))
    assert "127.0.0.1:21001" in result.stderr
    assert db.table() == [(1, "a")]


def test_an_advertised_address_is_what_segments_call(db, load_text):
    db.execute(NUMBERED_TABLE)
    result = loaded(load_text("1,a\n", "--advertise-address", "127.0.0.2", "--trace-level", "1"))
    assert "pull the rows from 127.0.0.2:" in result.stderr
    assert db.table() == [(1, "a")]


def test_a_role_without_the_privilege_is_told_and_loads_by_copy(db, load_text):
    role = f"role_{uuid.uuid4().hex}"
    db.execute(f"{NUMBERED_TABLE}; CREATE ROLE {role} LOGIN; GRANT INSERT ON t TO {role}")
    own = {"conninfo": db.with_options(user=role)}
    try:
        assert "CREATEEXTTABLE" in loaded(load_text("1,a\n", **own)).stderr
        refused(load_text("2,b\n", "--route", "segments", **own), "CREATEEXTTABLE")
        db.execute(f"ALTER ROLE {role} CREATEEXTTABLE (type = 'readable', protocol = 'gpfdist')")
        result = load_text("3,c\nx,d\n", "--route", "segments", "--max-errors", "1", **own)
        assert result.returncode == 3, result.stderr
    finally:
        db.execute(f"REVOKE ALL ON t FROM {role}; DROP ROLE {role}")
    assert db.table() == [(1, "a"), (3, "c")]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00"])
@pytest.mark.parametrize(
    "extra", [[], ["--label", "l"], ["--commit-every", 1000], ["--upsert-key", "id"]]
)
def test_segments_read_values_by_the_loads_settings(db, load_text, route, zone, extra):
    db.execute("CREATE TABLE t (id int, at timestamptz, day date)")
    rows = "".join(f"{n},January 1 2024 09:00,03/04/2024\n" for n in range(MANY))
    flags = (
        "--route",
        route,
        "--timezone",
        zone,
        "--date-order",
        "dmy",
        "--column-format",
        "day=raw",
    )
    # The join starts the segments' reading processes before the load has its settings.
    flags += "--init-sql", "SELECT count(*) FROM t a JOIN t b USING (day)"
    flags += "--finalize-sql", "CREATE TABLE z AS SELECT current_setting('TimeZone') zone"
    loaded(load_text("id,at,day\n" + rows, *flags, *extra))
    stored = "SELECT DISTINCT (at AT TIME ZONE 'UTC')::text, day::text FROM t"
    assert db.rows(stored) == [("2024-01-01 00:00:00", "2024-04-03")]
    assert db.value("TABLE z") == db.value("SHOW TimeZone")


def test_a_null_in_an_array_is_null_whatever_the_database_says(db, load_text):
    db.execute(f"ALTER DATABASE {db.value('SELECT current_database()')} SET array_nulls = off")
    db.execute("CREATE TABLE t (id int, tags text[])")
    assert "array_nulls" in loaded(load_text('id,tags\n1,"{NULL}"\n')).stderr
    assert db.rows("SELECT tags[1] FROM t") == [(None,)]


@pytest.mark.parametrize("route", ROUTES)
def test_floats_from_text_are_the_nearest_ones(db, load_text, route):
    chance = random.Random(1)
    texts = [f"{chance.uniform(0, 1000):.6f}" for _ in range(100_000)]
    db.execute("CREATE TABLE t (id int, v float8)")
    loaded(
        load_text("id,v\n" + "".join(f"{n},{v}\n" for n, v in enumerate(texts)), "--route", route)
    )
    stored = db.rows("SELECT float8send(v) FROM t ORDER BY id")
    assert [struct.unpack(">d", v)[0] for (v,) in stored] == list(map(float, texts))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_floats_in_arrays_are_the_nearest_ones(db, load_text, route, kind):
    chance = random.Random(1)
    rows = [[f"{chance.uniform(0, 1000):.6f}" for _ in range(100)] for _ in range(1000)]
    db.execute("CREATE TABLE t (id int, v float8[])")
    head, form = ("id,v\n", '%d,"{%s}"\n') if kind == "csv" else ("", '{"id":%d,"v":[%s]}\n')
    text = head + "".join(form % (n, ",".join(row)) for n, row in enumerate(rows))
    loaded(load_text(text, "--route", route, name=f"a.{kind}"))
    stored = db.rows("SELECT float8send(v[n]) FROM t, generate_series(1, 100) n ORDER BY id, n")
    assert [struct.unpack(">d", v)[0] for (v,) in stored] == [float(v) for row in rows for v in row]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("sql", ["TRUNCATE t", "DELETE FROM t"])
def test_init_sql_that_removes_rows_commits_only_with_the_load(db, load_text, route, sql):
    db.execute(f"{NUMBERED_TABLE}; INSERT INTO t VALUES (-1)")
    flags = "--init-sql", sql, "--route", route, "--parallel", 3
    refused(load_text(numbered() + "bad,row\n", *flags), "Nothing was committed")
    assert db.rows("SELECT id FROM t") == [(-1,)]
    loaded(load_text(numbered(), *flags))
    assert_numbered(db)


def test_the_sequence_is_advanced_past_loaded_ids(db, load_text):
    db.execute("CREATE TABLE t (id serial, body text)")
    loaded(load_text("id,body\n500,a\n"))
    assert db.value("INSERT INTO t (body) VALUES ('b') RETURNING id") > 500


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("route", ROUTES)
def test_a_table_is_replaced_and_synced_in_place(
    db, load_text, load_rejecting, write, storage, route
):
    db.execute(f"""CREATE TABLE t (id int CHECK (id > -5), body text) {storage} DISTRIBUTED BY (id);
                   CREATE VIEW v AS SELECT * FROM t; INSERT INTO t VALUES (0, 'old'), (0, 'twice')""")
    sync = ["--sync", "--upsert-key", "id", "--route", route]
    refused(load_text(numbered(), *sync), "same key")
    result = load_text(
        numbered(first=2, replace={9: "9,other"}), "--replace", "--route", route, "--json"
    )
    assert (counts(report(result)), "in place" in result.stderr) == ((MANY, 0, 0, 2), True)
    assert counts(report(load_text(numbered(), *sync, "--json"))) == (1, 1, MANY - 2, 1)
    assert_numbered(db, table="v")
    rejects = load_rejecting(write("id,body\n1,a\nx,b\n1,c\n-9,d\n"), *sync)
    assert ([line for line, _ in places(rejects)], db.table()) == ([3, 4, 5], [(1, "a")])


def test_only_partitions_with_new_rows_are_replaced(db, load_text):
    db.execute("""CREATE TABLE t (id int, day int) DISTRIBUTED BY (id)
                      PARTITION BY RANGE (day) (START (0) END (30) EVERY (10), DEFAULT PARTITION rest);
                  INSERT INTO t VALUES (1, 5), (2, 15), (3, 25), (4, 99), (5, NULL)""")
    loaded(load_text("id,day\n6,11\n", "--replace-partitions"))
    assert [row[0] for row in db.table()] == [1, 3, 4, 5, 6]
    loaded(load_text("id,day\n7,50\n8,0\n", "--replace-partitions"))
    assert [row[0] for row in db.table()] == [3, 6, 7, 8]


def test_merge_modes_count_what_they_do(db, load_text):
    db.execute(
        "CREATE TABLE t (id int, version int, amount numeric) DISTRIBUTED BY (id); INSERT INTO t VALUES (1, 5, 1), (2, 5, 1), (3, 5, 1)"
    )
    flags = ["--upsert-key", "id", "--json"]
    summary = report(
        load_text(
            "id,version,amount\n1,4,2\n2,6,2\n3,5,1\n4,1,2\n4,0,3\n",
            *flags,
            "--newest-by",
            "version",
        )
    )
    assert (counts(summary), summary["rows_skipped"]) == ((1, 1, 1, 0), 2)
    summary = report(
        load_text("id,version,amount\n1,9,9\n5,1,5\n5,2,6\n", *flags, "--on-conflict", "skip")
    )
    assert (counts(summary), summary["rows_skipped"]) == ((1, 0, 0, 0), 2)
    assert db.table() == [(1, 5, 1), (2, 6, 2), (3, 5, 1), (4, 1, 2), (5, 1, 5)]


def test_new_files_are_shaped_and_add_their_columns(mpp, load, write, tmp_path):
    mpp.execute("CREATE TABLE t (id int, body text, twice int, file text) DISTRIBUTED BY (id)")
    flags = ["--new-files", "--quiet-period", 0, "--new-fields", "add", "--file-column", "file"]
    flags += ["--set", "twice=id * 2", "--where", "id > 1", "--target", "t", "--json"]
    write(numbered(), "a.csv")
    assert report(load(tmp_path, *flags, conninfo=mpp.conninfo))["rows_loaded"] == MANY - 1
    write("id,score\n5,0.5\n", "b.csv")
    assert report(load(tmp_path, *flags, conninfo=mpp.conninfo))["rows_loaded"] == 1
    query = "SELECT count(*), count(DISTINCT file), sum(score)::text FROM t WHERE twice = id * 2"
    assert mpp.rows(query) == [(MANY, 2, "0.5")]
