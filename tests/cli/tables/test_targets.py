"""Tables as they are in production."""

import pytest
from psycopg.conninfo import make_conninfo

from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    assert_numbered,
    body,
    loaded,
    numbered,
    places,
    refused,
    report,
)


def trigger(when, action, table="t"):
    return f"""CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action} END $$;
               CREATE TRIGGER act {when.format(table)} EXECUTE FUNCTION act();"""


@pytest.fixture
def load_many(load_text):
    def run(*flags, replace=None, **options):
        return load_text(numbered(replace=replace), "--parallel", 4, "--json", *flags, **options)

    return run


def test_rows_reach_partitions_whose_columns_lie_differently(db, load_many):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
        CREATE TABLE low (body text, gone int, id int NOT NULL);
        ALTER TABLE low DROP gone;
        ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (1) TO (101);
        CREATE TABLE rest PARTITION OF t DEFAULT""")
    loaded(load_many())
    assert_numbered(db)
    assert_numbered(db, 100, table="low")


def test_a_partitions_own_unique_index_rejects_the_later_row(db, load_rejecting, write):
    db.execute("""CREATE TABLE t (id int, body text) PARTITION BY RANGE (id);
                  CREATE TABLE rest PARTITION OF t (UNIQUE (id)) DEFAULT""")
    twins = {i: f"{i - 2500},twin" for i in range(3000, MANY, 5000)}
    rejects = load_rejecting(write(numbered(replace=twins)), "--parallel", 4)
    assert places(rejects) == [(i + 1, "id") for i in twins]
    assert_numbered(db, without=twins)


def test_identity_generated_dropped_and_default_columns_fill_themselves(db, load_many):
    db.execute("""
        CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, id int,
            twice int GENERATED ALWAYS AS (2 * id) STORED, body text, tag text DEFAULT 'x');
        ALTER TABLE t DROP gone""")
    loaded(load_many())
    assert_numbered(db)
    assert db.value("SELECT count(DISTINCT n) FROM t WHERE twice = 2 * id AND tag = 'x'") == MANY


def test_an_export_with_identity_and_generated_columns_loads_back(db, load_text):
    db.execute("""CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY,
                                  twice int GENERATED ALWAYS AS (2 * id) STORED)""")
    assert "twice" in loaded(load_text("id,twice\n7,0\n")).stderr
    assert db.table() == [(7, 14)]


def test_a_row_trigger_sees_the_rows_in_input_order(db, load_many):
    db.execute("CREATE TABLE t (id int, body text, n serial, seen int NOT NULL)")
    db.execute(trigger("BEFORE INSERT ON {} FOR EACH ROW", "NEW.seen = NEW.n; RETURN NEW;"))
    loaded(load_many())
    assert db.value("SELECT count(*) FROM t WHERE seen = id") == MANY


def test_rows_that_a_trigger_drops_are_counted_as_skipped(db, load_many):
    db.execute(NUMBERED_TABLE)
    action = "IF NEW.id % 4 = 0 THEN RETURN NULL; END IF; RETURN NEW;"
    db.execute(trigger("BEFORE INSERT ON {} FOR EACH ROW", action))
    found = report(load_many())
    assert (found["rows_loaded"], found["rows_skipped"]) == (15_000, 5000)
    assert_numbered(db, without=range(4, MANY + 1, 4))


@pytest.mark.parametrize("flags", [[], ["--label", "l"]])
def test_a_statement_trigger_fires_once(db, load_many, flags):
    db.execute(f"{NUMBERED_TABLE}; CREATE TABLE calls (size bigint)")
    when = "AFTER INSERT ON {} REFERENCING NEW TABLE AS fresh FOR EACH STATEMENT"
    db.execute(trigger(when, "INSERT INTO calls SELECT count(*) FROM fresh; RETURN NULL;"))
    # Only the server reads this spelling.
    loaded(load_many(*flags, replace={9000: f"\v9000,{body(9000)}"}))
    assert db.table("calls") == [(MANY,)]
    assert_numbered(db)


def test_a_row_trigger_leaves_one_trace_a_row_despite_rejects(db, load_many):
    db.execute("CREATE TABLE t (id int CHECK (id % 3000 > 0), body text)")
    db.execute("CREATE TABLE audit (LIKE t)")
    action = "INSERT INTO audit SELECT NEW.*; RETURN NEW;"
    db.execute(trigger("BEFORE INSERT ON {} FOR EACH ROW", action))
    report(load_many("--max-errors", 9), 3)
    assert_numbered(db, without=range(3000, MANY, 3000), table="audit")


@pytest.mark.parametrize("flags", [[], ["--label", "l"], ["--upsert-key", "id"]])
def test_children_may_come_long_before_their_parents(db, load_text, flags):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text, parent int REFERENCES t)")
    rows = "".join(f"{i},{body(i)},{MANY + 1 - i}\n" for i in range(1, MANY + 1))
    loaded(load_text("id,body,parent\n" + rows, "--parallel", 4, *flags))
    assert_numbered(db)


def test_row_level_security_is_obeyed(db, load_many, load_rejecting, write, role):
    db.execute(f"""{NUMBERED_TABLE}; GRANT INSERT ON t TO {role};
                   ALTER TABLE t ENABLE ROW LEVEL SECURITY;
                   CREATE POLICY most ON t FOR INSERT WITH CHECK (id <> 9000)""")
    conninfo = db.with_options(user=role)
    refused(load_many(conninfo=conninfo), "row-level security")
    assert db.table() == []
    assert [r["line"] for r in load_rejecting(write(numbered()), conninfo=conninfo)] == [9001]
    assert_numbered(db, without=[9000])


def test_a_view_passes_rows_on_and_applies_its_check_option(db, load_rejecting, write):
    db.execute("""CREATE TABLE base (n serial, key int, words text);
                  CREATE VIEW t AS SELECT key AS id, words AS body, key + 1 AS next FROM base
                      WHERE key <> 9000 WITH CHECK OPTION""")
    assert [reject["line"] for reject in load_rejecting(write(numbered()))] == [9001]
    assert_numbered(db, without=[9000])


def test_a_missing_json_key_takes_the_default_behind_a_view(db, load_text):
    db.execute("CREATE TABLE base (id int, body text DEFAULT 'usual'); CREATE VIEW t AS TABLE base")
    loaded(load_text('{"id":1}\n{"id":2,"body":"b"}\n', name="a.jsonl"))
    assert db.table() == [(1, "usual"), (2, "b")]


def test_a_view_with_an_instead_of_trigger_loads(db, load_many):
    db.execute(
        "CREATE TABLE base (id int, body text); CREATE VIEW t AS SELECT DISTINCT * FROM base"
    )
    action = "INSERT INTO base SELECT NEW.*; RETURN NEW;"
    db.execute(trigger("INSTEAD OF INSERT ON {} FOR EACH ROW", action))
    assert report(load_many())["rows_loaded"] == MANY
    assert_numbered(db, table="base")


@pytest.mark.parametrize(
    "definition",
    ["VIEW t AS SELECT 1 AS id", "MATERIALIZED VIEW t AS SELECT 1 AS id", "SEQUENCE t"],
)
def test_what_cannot_take_rows_is_refused(db, load_text, definition):
    db.execute(f"CREATE {definition}")
    refused(load_text("id\n1\n", "--max-errors", 5), "cannot")


def test_rules_are_applied(db, load_many):
    db.execute(f"""{NUMBERED_TABLE}; CREATE TABLE low (LIKE t);
        CREATE RULE low AS ON INSERT TO t WHERE NEW.id <= 100
            DO INSTEAD INSERT INTO low VALUES (NEW.*)""")
    found = report(load_many())
    assert (found["rows_loaded"], found["rows_skipped"]) == (MANY - 100, 100)
    assert_numbered(db, 100, table="low")
    assert_numbered(db, without=range(1, 101))


@pytest.mark.parametrize("flags", [[], ["--upsert-key", "select", "--label", "it's \\ odd"]])
@pytest.mark.parametrize(
    ("target", "sql_name"),
    [
        ('"Sales $1"."a.b ""c"" {}"', '"Sales $1"."a.b ""c"" {}"'),
        ("Order Lines", '"Order Lines"'),
        ("MixedCase", '"MixedCase"'),
        ("order", '"order"'),
        ("größe'\\", '"größe\'\\"'),
    ],
)
def test_odd_identifiers_load(db, load, write, target, sql_name, flags):
    db.execute(f"""CREATE SCHEMA "Sales $1";
        CREATE TABLE {sql_name} ("select" int PRIMARY KEY, "a"",b" int, "x" int, "X" int)""")
    loaded(load(write('X,x,"a"",b",select\n4,3,2,1\n'), "--target", target, *flags))
    assert db.table(sql_name) == [(1, 2, 3, 4)]


@pytest.mark.parametrize("flags", [[], ["--upsert-key", "c0"], ["--max-errors", 1]])
def test_1600_columns_load(db, load_text, flags):
    names = [f"c{i}" for i in range(1600)]
    db.execute(f"CREATE TABLE t ({' smallint, '.join(names)} smallint, PRIMARY KEY (c0))")
    rows = [tuple(range(start, start + 1600)) for start in range(100)]
    loaded(load_text("".join(",".join(map(str, row)) + "\n" for row in [names, *rows]), *flags))
    assert db.table() == rows


@pytest.mark.parametrize("grant", ["INSERT", "INSERT (id, body)"])
@pytest.mark.parametrize("extra", ["secret int", "parent int REFERENCES t"])
def test_insert_is_the_only_privilege_needed(db, load_many, role, grant, extra):
    database = db.value("SELECT current_database()")
    db.execute(f"""{KEYED_TABLE}; ALTER TABLE t ADD {extra}; GRANT {grant} ON t TO {role};
        REVOKE TEMP ON DATABASE {database} FROM PUBLIC;
        REVOKE CREATE ON SCHEMA public FROM PUBLIC""")
    conninfo = db.with_options(user=role)
    loaded(load_many(conninfo=conninfo))
    assert_numbered(db)
    db.execute("TRUNCATE t")
    report(load_many("--max-errors", 2, replace={5: "x,y", 9000: "1,twin"}, conninfo=conninfo), 3)
    assert_numbered(db, without=[5, 9000])


def test_a_column_without_the_privilege_is_named(db, load_many, role):
    db.execute(f"{NUMBERED_TABLE}; GRANT INSERT (id) ON t TO {role}")
    refused(load_many(conninfo=db.with_options(user=role)), "permission denied", "body")


@pytest.mark.parametrize("flags", [[], ["--upsert-key", "größe"]])
def test_a_latin1_database_takes_what_it_can_hold(db, load_rejecting, write, flags):
    name = db.value("SELECT current_database()") + "_l1"
    db.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    latin1 = type(db)(make_conninfo(db.conninfo, dbname=name))
    try:
        latin1.execute("CREATE TABLE t (größe int PRIMARY KEY, v varchar(3))")
        path = write("größe,v\n1,éèê\n2,€\n3,c\n")
        [reject] = load_rejecting(path, *flags, conninfo=latin1.conninfo)
        assert (reject["line"], reject["sqlstate"]) == (3, "22P05")
        assert latin1.table() == [(1, "éèê"), (3, "c")]
    finally:
        db.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize(
    "setting",
    [
        "default_transaction_isolation=serializable",
        "standard_conforming_strings=off",
        "array_nulls=off",
        "DateStyle=German",
        "client_encoding=LATIN1",
    ],
)
def test_unusual_session_settings_change_nothing(db, load_text, setting):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text, at inet)")
    conninfo = db.with_options(options=f"-c {setting}")
    flags = ["--upsert-key", "id", "--label", "a\\'b"]
    loaded(load_text("id,body,at\n1,é\\,\n2,,\n", *flags, conninfo=conninfo))
    assert db.table() == [(1, "é\\", None), (2, None, None)]
