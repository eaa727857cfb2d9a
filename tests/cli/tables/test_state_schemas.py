"""No load goes into the schemas that hold headrace's own state."""

import pytest

from support import NUMBERED_TABLE, loaded, numbered, refused, report


@pytest.mark.parametrize("table", ["t", "labels"])
@pytest.mark.parametrize("how", ["--create", "--init-sql"])
def test_a_role_named_headrace_loads_once_and_into_its_own_table(
    own_server, load, write, table, how
):
    db = own_server().db
    db.execute("CREATE ROLE headrace LOGIN SUPERUSER")
    flags = ["--target", table, "--label", "l", how]
    flags += [f"CREATE TABLE {table} (id int, body text)"] if how == "--init-sql" else []
    for _ in range(2):
        loaded(load(write(numbered(3)), *flags, conninfo=db.with_options(user="headrace")))
    assert db.value(f"SELECT count(*) FROM public.{table}") == 3
    assert db.rows("SELECT target FROM headrace.labels") == [(f'"public"."{table}"',)]


def test_a_state_schema_is_no_target(db, load, load_text, write):
    loaded(load_text(numbered(3), "--create", "--label", "l"))
    for target in ("headrace.labels", "headrace.new", "matrixgate_internal.new"):
        refused(load(write("label,target\na,b\n"), "--target", target, "--create"), "own state")


def test_a_label_follows_a_table_that_init_sql_makes_further_down_the_path(db, load_text):
    db.execute("CREATE SCHEMA first")
    conninfo = db.with_options(options="-c search_path=first,public")
    sql = NUMBERED_TABLE.replace("TABLE t", "TABLE IF NOT EXISTS public.t")
    flags = "--label", "l", "--init-sql", sql, "--json"
    loaded(load_text(numbered(3), *flags, conninfo=conninfo))
    assert report(load_text(numbered(3), *flags, conninfo=conninfo))["already_loaded"]
