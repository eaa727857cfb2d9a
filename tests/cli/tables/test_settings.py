"""The settings that come from LoadMatrix: mapping, init and finalize SQL, streams and logging."""

import re

import pytest

from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    loaded,
    numbered,
    refused,
    report,
)

XID_COUNT = "SELECT count(DISTINCT xmin::text) FROM t"


def test_rename_maps_fields_and_the_rest_are_ignored_with_one_warning(db, load_text):
    db.execute(NUMBERED_TABLE)
    result = load_text("text,spare,key\na,b,1\n", "--rename", "key=id", "--rename", "text=body")
    assert loaded(result).stderr.count("spare") == 1
    assert db.table() == [(1, "a")]


def test_rename_can_swap_two_columns(db, load_text):
    db.execute("CREATE TABLE t (a text, b text)")
    loaded(load_text("a,b\n1,2\n", "--rename", "a=b", "--rename", "b=a"))
    assert db.table() == [("2", "1")]


def test_rename_reaches_unnamed_fields_by_number(db, load_text):
    db.execute(NUMBERED_TABLE)
    loaded(load_text("a,x,1\n", "--no-header", "--rename", "c3=id", "--rename", "c1=body"))
    assert db.table() == [(1, "a")]


@pytest.mark.parametrize("pair", ["typo=id", "id=typo"])
def test_a_misspelt_rename_is_refused(db, load_text, pair):
    db.execute(NUMBERED_TABLE)
    refused(load_text(numbered(1), "--rename", pair), "--rename", "typo")
    assert db.table() == []


def test_an_unfilled_not_null_column_is_refused_before_any_row_is_sent(db, load_text):
    db.execute("CREATE TABLE t (n serial, id int, body text, needed int NOT NULL)")
    refused(load_text(numbered(5)), "needed", "NOT NULL")
    assert db.value("SELECT is_called FROM t_n_seq") is False


def test_init_and_finalize_sql_each_run_once_around_the_rows(db, load_text):
    db.execute("CREATE TABLE steps (name text, seen bigint)")
    init = f"{NUMBERED_TABLE}; INSERT INTO steps SELECT 'init', count(*) FROM t"
    finalize = "INSERT INTO steps SELECT 'finalize', count(*) FROM t"
    loaded(load_text(numbered(), "--parallel", 4, "--init-sql", init, "--finalize-sql", finalize))
    assert db.table("steps") == [("finalize", MANY), ("init", 0)]
    assert_numbered(db)


def test_finalize_sql_may_be_what_no_transaction_can_hold(db, load_text):
    db.execute(NUMBERED_TABLE)
    loaded(load_text(numbered(5), "--finalize-sql", "CREATE INDEX CONCURRENTLY i ON t (id)"))
    assert db.exists("i")


def test_failed_init_sql_stops_the_load(db, load_text):
    db.execute(NUMBERED_TABLE)
    refused(load_text(numbered(5), "--init-sql", "SELECT 1/0"), "init", "division by zero")
    assert db.table() == []


def test_a_missing_input_is_noticed_before_init_sql_runs(db, load, tmp_path):
    db.execute(f"{NUMBERED_TABLE}; INSERT INTO t VALUES (1, 'kept')")
    refused(load(tmp_path / "typo.csv", "--target", "t", "--init-sql", "TRUNCATE t"))
    assert db.table() == [(1, "kept")]


def test_a_failed_load_skips_finalize_sql(db, load_text):
    db.execute(NUMBERED_TABLE)
    refused(load_text("id,body\nx,y\n", "--finalize-sql", "CREATE TABLE done ()"))
    assert not db.exists("done")


def test_failed_finalize_sql_still_reports_the_committed_rows(db, load_text):
    db.execute(NUMBERED_TABLE)
    result = refused(load_text(numbered(5), "--finalize-sql", "SELECT 1/0", "--json"), "finalize")
    assert report(result, 1)["rows_loaded"] == 5
    assert_numbered(db, 5)


@pytest.mark.parametrize(("parallel", "most", "slots"), [(1, 8, 1), (4, 8, 4), (8, 2, 2)])
def test_parallel_and_max_connections_set_the_connections(db, load_text, parallel, most, slots):
    db.execute(NUMBERED_TABLE)
    result = load_text(numbered(), "--parallel", parallel, "--max-connections", most, "--json")
    assert report(result)["slots"] == slots
    assert db.value(XID_COUNT) <= slots
    assert_numbered(db)


def test_fewer_free_connections_than_streams_still_loads(db, load_text, role):
    db.execute(f"{KEYED_TABLE}; GRANT ALL ON t TO {role}; ALTER ROLE {role} CONNECTION LIMIT 2")
    loaded(load_text(numbered(), "--parallel", 8, conninfo=db.with_options(user=role)))
    assert_numbered(db)


def test_log_frequency_logs_a_streams_total(db, load_text):
    db.execute(NUMBERED_TABLE)
    result = loaded(load_text(numbered(), "--parallel", 1, "--log-frequency", 5000))
    assert len(re.findall(r"stream 1\b.* rows", result.stderr)) == 4


def test_each_trace_level_says_more_and_only_on_standard_error(db, load_text):
    db.execute(NUMBERED_TABLE)
    results = [load_text(numbered(5), "--json", "--trace-level", n) for n in (0, 1, 3, 5, 9)]
    assert [report(result)["rows_loaded"] for result in results] == [5] * 5
    counts = [result.stderr.count("trace:") for result in results]
    assert counts[0] == 0
    assert counts == sorted(set(counts))


def test_a_sound_port_range_is_taken(db, load_text):
    db.execute(NUMBERED_TABLE)
    loaded(load_text(numbered(1), "--port-range", "65535-65536"))


def test_timeout_gives_up_on_a_stalled_server_after_its_retries(db, load_text):
    db.execute(NUMBERED_TABLE)
    with Gate(db, 3):
        result = load_text(numbered(5), "--timeout", 0.5, "--retry-count", 1, "--json")
    assert report(refused(result, "--timeout"), 1)["retries"] == 1
    assert db.table() == []


def test_timeout_gives_up_on_a_locked_table(db, load_text):
    db.execute(NUMBERED_TABLE)
    with db.connect(autocommit=False) as other:
        other.execute("LOCK t")
        refused(load_text(numbered(5), "--timeout", 0.5, "--retry-count", 0))
    assert db.table() == []


@pytest.mark.parametrize(
    ("column", "setting", "method"),
    [("", "", "lz4"), ("COMPRESSION pglz", "", "pglz"), ("", "pglz", "pglz")],
)
def test_long_values_get_lz4_unless_a_method_was_chosen(load_text, db, column, setting, method):
    query = "SELECT FROM pg_settings WHERE 'lz4' = ANY(enumvals) AND name LIKE '%toast%'"
    if not db.rows(query):
        pytest.skip("this server has no lz4")
    db.execute(f"CREATE TABLE t (id int, body text {column})")
    if setting:
        db.execute(f"ALTER DATABASE {db.name} SET default_toast_compression = {setting}")
    loaded(load_text("id,body\n1," + "ab " * 3000 + "\n"))
    assert db.rows("SELECT pg_column_compression(body), body FROM t") == [(method, "ab " * 3000)]
