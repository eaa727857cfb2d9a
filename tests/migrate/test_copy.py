"""headrace migrate, without following."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from earlier import since
from migrating import AWKWARD, LOGICAL, contents, definitions
from support import OWN_LOCKS, wait_until

SHOP = """
    CREATE SCHEMA shop; CREATE SCHEMA audit; CREATE TYPE audit.level AS ENUM ('low'); CREATE SEQUENCE numbers;
    CREATE TABLE shop.customer (id serial PRIMARY KEY, level audit.level);
    CREATE TABLE shop.sale (id int PRIMARY KEY DEFAULT nextval('numbers'), customer int REFERENCES shop.customer);
    CREATE INDEX ON shop.sale (customer); CREATE VIEW shop.both AS TABLE shop.sale UNION SELECT id, 0 FROM shop.customer;
    CREATE TABLE audit.log (line text); COMMENT ON TABLE shop.sale IS 'sales';
    INSERT INTO shop.customer (level) VALUES ('low'); INSERT INTO shop.sale (customer) VALUES (1);
    INSERT INTO audit.log VALUES ('a')"""
# A copy of `slow` waits at the target for as long as the test holds an advisory lock there.
GATED = """
    CREATE TABLE big AS SELECT n AS id, md5(n::text) FROM generate_series(1, 20000) n; ALTER TABLE big ADD PRIMARY KEY (id);
    CREATE TABLE slow (id int PRIMARY KEY REFERENCES big CHECK (pg_advisory_xact_lock_shared(1)::text = ''));
    INSERT INTO slow VALUES (1)"""


def relations(db):
    return db.value("""SELECT array_agg(c.oid::regclass::text ORDER BY 1) FROM pg_class c
                       WHERE relkind IN ('r', 'v') AND c.oid > 16383""")


@pytest.mark.parametrize("flags", [[], ["--range-bytes", "16kB", "--parallel", "3"]])
def test_every_kind_of_object_arrives(move, source, db, flags):
    source.execute(AWKWARD)
    report = move.run("migrate", "--json", *flags)
    move.assert_equal()
    assert definitions(db) == definitions(source)
    sizes = [table["bytes"] for table in report["tables"]]
    assert sizes == sorted(sizes, reverse=True)
    assert {table["table"]: table["rows_loaded"] for table in report["tables"]}[
        "public.child"
    ] == 200
    assert [what for what in report["not_copied"] if "public.far" in what]
    analyzed = db.value("SELECT array_agg(DISTINCT tablename::text) FROM pg_stats")
    assert {"events", "events_2026", "child", "sizes"} <= set(analyzed)


def test_into_the_newest_version(migration, source, own_server):
    """Under `scripts/test oldest`, the source is PostgreSQL 13."""
    source.execute(AWKWARD)
    target = own_server(bin_dir=Path(shutil.which("postgres")).parent)
    restored = own_server(bin_dir=target.bin_dir)
    move = migration(source, target.db)
    move.run("migrate")
    move.assert_equal()
    dump = subprocess.check_output(["pg_dump", "--schema-only", source.conninfo])
    subprocess.run(["psql", "-qX", "-o/dev/null", restored.conninfo], input=dump, check=True)
    assert definitions(target.db) == definitions(restored.db)


def test_an_extensions_table_brings_only_its_users_rows(move, source, db):
    """No bundled extension has such a table, so both databases get one by the catalog."""
    for side in source, db:
        side.execute("""CREATE EXTENSION citext; CREATE TABLE codes (name text, own bool);
            INSERT INTO codes VALUES ('built in', false); ALTER EXTENSION citext ADD TABLE codes;
            UPDATE pg_extension SET extconfig = ARRAY['codes'::regclass::oid], extcondition = '{WHERE own}'
            WHERE extname = 'citext'""")
    source.execute("INSERT INTO codes VALUES ('mine', true); CREATE TABLE t (n int)")
    move.run("migrate")
    assert db.table("codes") == [("built in", False), ("mine", True)]


@pytest.mark.parametrize(
    ("flags", "made", "lost"),
    [
        (["--schema", "shop"], ["shop.both", "shop.customer", "shop.sale"], None),
        (["--exclude-schema", "shop"], ["audit.log"], None),
        (["--table", "SALE"], ["shop.sale"], "fk constraint"),
        (
            ["--table", "shop.c*", "--table", "log"],
            ["audit.log", "shop.customer"],
            "fk constraint",
        ),
        (["--exclude-table", "shop.customer"], ["audit.log", "shop.sale"], "view shop.both"),
    ],
)
def test_filters(move, source, db, flags, made, lost):
    source.execute(SHOP)
    report = move.run("migrate", "--json", *flags)
    assert sorted(name.replace('"', "") for name in relations(db)) == made
    losses = [what for what in report["not_copied"] if "needs a table" in what]
    assert any(lost in what for what in losses) if lost else losses == []
    assert "No difference" in move.run("verify", *flags)
    if "shop.sale" in made:
        assert db.value("INSERT INTO shop.sale DEFAULT VALUES RETURNING id") == 2
        assert db.value("SELECT obj_description('shop.sale'::regclass)") == "sales"
        assert db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'sale'") == 2


def test_a_dry_run_changes_nothing(move, source, db):
    source.execute(SHOP + "; ALTER TABLE audit.log REPLICA IDENTITY FULL")
    before = definitions(db)
    assert "Would copy shop.sale" in move.run("migrate", "--dry-run", "--follow")
    assert (definitions(db), move.leftovers()) == (before, [])


def test_what_is_refused(move, migration, source, db, tmp_path):
    source.execute(SHOP)
    before = definitions(db)
    assert "no table matches" in move.run("migrate", "--table", "typo", status=1)
    assert "or later" in move.run("migrate", "--pg-bin", str(tmp_path), status=1)
    assert "same database" in migration(source, source).run("migrate", status=2)
    source.execute("CREATE ROLE only_here; ALTER TABLE shop.sale OWNER TO only_here")
    assert "--no-owner" in move.run("migrate", status=1)
    assert definitions(db) == before
    move.run("migrate", "--no-owner")
    assert "already has rows" in move.run("migrate", "--no-owner", status=1)
    db.execute("DROP SCHEMA shop CASCADE; TRUNCATE audit.log")
    assert "some of the tables" in move.run("migrate", "--no-owner", status=1)


def test_empty_tables_that_are_there_take_the_rows(move, source, db):
    source.execute(AWKWARD + "ALTER TABLE parent DROP CONSTRAINT parent_name_check")
    dump = subprocess.check_output(["pg_dump", "--schema-only", source.conninfo], text=True)
    db.execute(
        "\n".join(
            line for line in dump.splitlines() if not line.startswith(("\\", "SET transaction_t"))
        )
    )
    assert "has the tables already" in move.run("migrate")
    move.assert_equal()


def test_a_column_that_would_round_is_refused(move, source, db):
    source.execute("CREATE TABLE t AS SELECT 1.26::numeric(5, 2) AS n")
    db.execute("CREATE TABLE t (n numeric(5, 1))")
    assert "unchanged" in move.run("migrate", status=1)
    db.execute("ALTER TABLE t ALTER n TYPE numeric")
    move.run("migrate")
    move.assert_equal()


def test_a_password_stays_out_of_the_arguments_and_the_state(migration, own_server, db, tmp_path):
    server = own_server(hba="host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 md5")
    server.db.execute(
        "CREATE ROLE mover LOGIN SUPERUSER PASSWORD 'op''en sesame'; CREATE TABLE t AS SELECT 1 n"
    )
    source = type(db)(server.db.with_options(user="mover", password="op'en sesame"))
    (tmp_path / "pg_restore").symlink_to(shutil.which("pg_restore"))
    spy = tmp_path / "pg_dump"
    spy.write_text(
        f'#!/bin/sh\necho "$@" >>{tmp_path}/arguments\nexec {shutil.which("pg_dump")} "$@"\n'
    )
    spy.chmod(0o755)
    migration(source, db).run("migrate", "--no-owner", "--pg-bin", str(tmp_path))
    assert db.table() == [(1,)]
    assert "mover" in (tmp_path / "arguments").read_text()
    assert "sesame" not in (tmp_path / "arguments").read_text()


def wait_at_the_gate(db):
    waiters = f"SELECT 1 FROM {OWN_LOCKS} AND locktype = 'advisory' AND objid = 1 AND objsubid = 1 AND NOT granted"
    wait_until(lambda: db.rows(waiters), "the copy to reach the gate")


def test_writes_and_ddl_during_the_copy_do_not_show(move, source, db):
    source.execute(GATED + "; CREATE TABLE last (); INSERT INTO last DEFAULT VALUES")
    source.execute("ALTER TABLE slow ADD pad text; UPDATE slow SET pad = 'x'")
    before = contents(source)
    with db.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        copy = move.start("--parallel", "1")
        wait_at_the_gate(db)
        source.execute("INSERT INTO big VALUES (0); INSERT INTO last DEFAULT VALUES")
        truncating = subprocess.Popen(["psql", "-qXc", "TRUNCATE last", source.conninfo])
        wait_until(
            lambda: source.rows(f"SELECT 1 FROM {OWN_LOCKS} AND NOT granted"), "the TRUNCATE"
        )
    assert (copy.wait(60), truncating.wait(60)) == (0, 0), copy.output()
    assert contents(db) == before


@pytest.mark.parametrize("flags", [[], ["--follow"]])
def test_after_a_kill_all_rows_are_of_the_later_moment(move, source, db, flags):
    source.execute(GATED)
    with db.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        copy = move.start(*flags)
        wait_at_the_gate(db)
        wait_until(lambda: "big: 20000 rows" in copy.output(), "the first table")
        copy.kill()
    wait_until(lambda: not source.rows("TABLE pg_replication_slots"), "the slot to go")
    source.execute(
        "UPDATE big SET md5 = 'later'; INSERT INTO big VALUES (0); INSERT INTO slow VALUES (0)"
    )
    source.execute("CREATE TABLE unforeseen (id int PRIMARY KEY)")
    assert "have changed since" in move.run("migrate", *flags, status=1)
    source.execute("DROP TABLE unforeseen")
    if flags:
        move.follow()
    move.run("cutover" if flags else "migrate")
    move.assert_equal()
    assert definitions(db) == definitions(source)


def test_after_a_kill_among_the_last_steps_no_row_is_copied_again(move, source, db):
    source.execute(
        SHOP + "; CREATE MATERIALIZED VIEW gated AS SELECT pg_advisory_xact_lock_shared(1)::text"
    )
    before = contents(source)
    with db.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        copy = move.start()
        wait_at_the_gate(db)
        copy.kill()
    source.execute("DELETE FROM shop.sale")
    assert move.run("migrate", "--json")["rows_loaded"] == 0
    assert (contents(db), definitions(db)) == (before, definitions(source))


@since("0.2")
def test_an_earlier_releases_migration_is_completed(release, move, source, db):
    source.execute("""CREATE TABLE counted (id int PRIMARY KEY); INSERT INTO counted VALUES (1), (2);
        CREATE MATERIALIZED VIEW gated AS SELECT pg_advisory_xact_lock_shared(1)::text""")

    def store():
        with db.connect() as gate:
            gate.execute("SELECT pg_advisory_lock(1)")
            copy = move.start()
            wait_at_the_gate(db)
            copy.kill()
            db.execute(f"""SELECT pg_terminate_backend(pid, 5000) FROM {OWN_LOCKS}
                          AND locktype = 'advisory' AND NOT granted""")

    identity = source.value("""SELECT system_identifier || '/' || oid
        FROM pg_control_system(), pg_database WHERE datname = current_database()""")
    release.restore("migration", store, source=identity)
    assert move.run("migrate", "--json")["rows_loaded"] == 0
    move.assert_equal()


@pytest.mark.skipif(
    "HEADRACE_TEST_PAGILA" not in os.environ, reason="HEADRACE_TEST_PAGILA names no script"
)
def test_pagila(migration, source, own_server):
    script = os.environ["HEADRACE_TEST_PAGILA"]
    subprocess.run(
        ["psql", "-qX", "-o/dev/null", "-vON_ERROR_STOP=1", "-f", script, source.conninfo],
        check=True,
    )
    target = own_server(LOGICAL, bin_dir=Path(shutil.which("postgres")).parent)
    move = migration(source, target.db)
    assert move.run("migrate", "--json")["rows_loaded"] > 40_000
    move.assert_equal()
    restored = own_server(bin_dir=target.bin_dir)
    dump = subprocess.check_output(["pg_dump", "--schema-only", source.conninfo])
    subprocess.run(["psql", "-qX", "-o/dev/null", restored.conninfo], input=dump, check=True)
    assert definitions(target.db) == definitions(restored.db)
