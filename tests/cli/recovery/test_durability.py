"""A load that succeeds is as safe as the server's settings can make a commit."""

from support import NUMBERED_TABLE, loaded, numbered, refused, report, wait_until


def set_standbys(db, names):
    db.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
    db.execute("SELECT pg_reload_conf()")
    wait_until(lambda: db.value("SHOW synchronous_standby_names") == names, "the setting")
    # The checkpointer is who tells the backends.
    db.execute("CHECKPOINT")


def test_a_timeout_is_no_way_past_a_synchronous_standby(own_server, load_text):
    db = own_server({"synchronous_commit": "on"}).db
    db.execute(NUMBERED_TABLE)
    set_standbys(db, "absent")
    flags = "--timeout", 1, "--retry-count", 0, "--json"
    result = refused(load_text(numbered(3), *flags, conninfo=db.conninfo), "not yet replicated")
    assert (report(result, 1)["rows_loaded"], report(result, 1)["rows_unknown"]) == (0, 3)


def test_a_wait_that_someone_cancels_is_taken_up_again(own_server, start, write):
    db = own_server({"synchronous_commit": "on"}).db
    db.execute(NUMBERED_TABLE)
    set_standbys(db, "absent")
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    process = start(write(numbered(3)), "--target", "t", conninfo=db.conninfo)
    wait_until(lambda: db.rows(waiting), "the commit")
    db.execute("SELECT pg_cancel_backend(%s)", [first := db.value(waiting)])
    wait_until(lambda: db.rows(f"{waiting} AND pid <> {first}"), "a second wait")
    assert process.poll() is None
    set_standbys(db, "")
    loaded(process.result())
    assert db.value("SELECT count(*) FROM t") == 3


def test_a_commit_is_flushed_even_where_the_setting_is_off(db, load_text):
    db.execute("CREATE TABLE t (id int, mode text DEFAULT current_setting('synchronous_commit'))")
    loaded(load_text("id\n1\n", conninfo=db.with_options(options="-c synchronous_commit=off")))
    assert db.table() == [(1, "local")]
