"""Init SQL that removes or changes rows commits with the load, and any other before it."""

import pytest

from commit_cutter import CommitCutter
from support import MANY, NUMBERED_TABLE, assert_numbered, loaded, numbered, refused, report

OLD = f"{NUMBERED_TABLE}; INSERT INTO t VALUES (-1, 'old'); CREATE TABLE other AS TABLE t"
BAD = numbered(replace={MANY: "x,y"})
REMOVALS = [
    "TRUNCATE t",
    "DELETE FROM t WHERE id < 0",
    "BEGIN; TRUNCATE t; COMMIT;",
    "BEGIN; TRUNCATE t; COMMIT; ANALYZE t",
    "start transaction; /* ; /* ' */ */ DELETE FROM t; -- it's done\nEND; SELECT E'\\';', $a$;COMMIT$a$",
    "DELETE FROM t; -- gone\rCOMMIT;",
    "DO $$ BEGIN EXECUTE 'DELETE FROM t'; END $$",
    f"DROP TABLE t; {NUMBERED_TABLE}",
    "DROP TABLE t",
    "ALTER TABLE t RENAME TO gone",
]
CHANGES = [
    "UPDATE t SET body = 'new'",
    "INSERT INTO t VALUES (0, 'new')",
    "TRUNCATE other",
    "ALTER TABLE other DROP body",
]


@pytest.mark.parametrize("label", [[], ["--label", "l"]])
@pytest.mark.parametrize("sql", REMOVALS + CHANGES)
def test_a_failed_load_leaves_every_row(db, load_text, sql, label):
    db.execute(OLD)
    flags = "--init-sql", sql, "--parallel", 4, "--create", *label
    refused(load_text(numbered() + "1,2,3\n", *flags), "Nothing was committed")
    assert db.table() == db.table("other") == [(-1, "old")]
    assert report(load_text(numbered(), *flags, "--json"))["slots"] == 1
    if sql in REMOVALS:
        assert_numbered(db)


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE more AS TABLE t; CREATE INDEX ON t (id)",
        "ALTER TABLE t ADD extra int DEFAULT 0",
        "DELETE FROM t WHERE id = 12345",
        "INSERT INTO other VALUES (0, 'begun')",
        "VACUUM t",
    ],
)
def test_any_other_keeps_the_streams_and_is_said_to_have_committed(db, load_text, sql):
    db.execute(OLD)
    result = refused(load_text(BAD, "--init-sql", sql, "--parallel", 4, "--json"), "--init-sql was")
    assert "Nothing was committed" not in result.stderr
    assert report(result, 1)["slots"] == 4


def test_a_commit_inside_a_body_or_a_string_stays(db, load_text):
    db.execute(OLD)
    sql = """CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN NULL; COMMIT; END $$; COMMIT;
        COMMENT ON TABLE t IS 'a;commit;'';end'"""
    if db.value("SELECT current_setting('server_version_num')::int") >= 140000:
        sql += (
            "; CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END"
        )
    loaded(load_text("id,body\n1,a\n", "--init-sql", sql))
    assert db.value("SELECT obj_description('t'::regclass)") == "a;commit;';end"
    assert "NULL; COMMIT; END" in db.value("SELECT prosrc FROM pg_proc WHERE proname = 'p'")


def test_a_script_cannot_leave_the_transaction_by_rolling_back(db, load_text):
    db.execute(OLD)
    result = load_text(BAD, "--init-sql", "ROLLBACK; TRUNCATE t")
    assert (result.returncode, "savepoint" in result.stderr) == (2, True)
    assert db.table() == [(-1, "old")]


def test_its_settings_do_not_reach_the_rows(db, load_text, role):
    db.execute("CREATE TABLE t (at timestamptz)")
    loaded(load_text("at\n2024-01-31 12:00\n"))
    wanted = db.table()
    sql = f"SET TIME ZONE 'Asia/Tokyo'; TRUNCATE t; SET ROLE {role}"
    loaded(load_text("at\n2024-01-31 12:00\n", "--init-sql", sql))
    assert db.table() == wanted


def test_a_table_that_it_drops_is_made_again_wide_enough(db, load_text):
    db.execute(OLD)
    text = numbered(90_000) + "x,y\n"
    loaded(load_text(text, "--init-sql", "DROP TABLE t", "--create"))
    assert db.rows("SELECT count(*), max(id) FROM t") == [(90_001, "x")]


@pytest.mark.parametrize("delivered", [False, True])
def test_a_retry_runs_it_again_only_if_it_was_rolled_back(db, load_text, delivered):
    db.execute(OLD)
    with CommitCutter(int(db.value("SHOW port"))) as proxy:
        proxy.arm(delivered=delivered)
        flags = "--init-sql", "TRUNCATE t", "--commit-every", 5000
        loaded(load_text(numbered(), *flags, conninfo=db.with_options(**proxy.options)))
    assert proxy.cuts == 1
    assert_numbered(db)
