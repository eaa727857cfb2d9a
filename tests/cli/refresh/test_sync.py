"""--sync writes only the differences."""

import json

import pytest

from refreshing import as_csv, counts, versions
from support import KEYED_TABLE, MANY, assert_numbered, loaded, numbered, places, refused, report

FILLED = f"{KEYED_TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')"


@pytest.fixture
def sync(load_text):
    return lambda text, *flags, **options: counts(
        report(load_text(text, "--sync", "--json", *flags, **options))
    )


def test_unchanged_rows_are_neither_rewritten_nor_locked(db, sync, load_text):
    db.execute(FILLED)
    before = versions(db)
    assert sync("id,body\n5,e\n2,B\n1,a\n4,\n") == (1, 2, 1, 1)
    assert db.table() == [(1, "a"), (2, "B"), (4, None), (5, "e")]
    assert versions(db)[1] == before[1]
    assert (
        "1 inserted, 0 updated, 0 unchanged, 4 deleted."
        in loaded(load_text("id,body\n9,z\n", "--sync")).stdout
    )


def test_a_table_that_is_read_on_several_connections(db, sync, load_text):
    db.execute(KEYED_TABLE + " WITH (fillfactor = 10)")
    loaded(load_text(numbered(first=101, replace={500: "500,other"})))
    assert sync(numbered(), "--parallel", 4) == (100, 1, MANY - 101, 100)
    assert_numbered(db)


# A type, a stored value, another spelling of it, and a value that differs as little as can be.
VALUES = [
    ("numeric(10,2)", "1.50", "1.5", "1.51"),
    ("numeric(10,2)", "0.00", "-0.001", "0.005"),
    ("numeric(12,4)", "10000", "1e4", "1"),
    ("numeric", "1.50", "+1.50", "1.5"),
    ("float8", "0", "0.0", "-0"),
    ("float4", "NaN", "nan", "Infinity"),
    ("int", "7", " 007", "8"),
    ("boolean", "true", "YES", "no"),
    ("text", "a", "a", "a "),
    ("char(4)", "ab", "ab  ", " ab"),
    ("bpchar", "ab", "ab", "ab "),
    (
        "timestamptz",
        "2024-01-01 12:00+00",
        "2024-01-01T13:00:00+01:00",
        "2024-01-01 12:00:00.000001+00",
    ),
    ("timestamp(0)", "2024-01-01 12:00", "2024-01-01 12:00:00.4", "2024-01-01 12:00:00.6"),
    ("interval", "1 day", "P1D", "24:00:00"),
    (
        "uuid",
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "A0EEBC999C0B4EF8BB6D6BB9BD380A11",
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12",
    ),
    ("jsonb", '{"a": 1, "b": 2}', '{"b":2,"a":1}', '{"a": 1.0, "b": 2}'),
    ("json", '{"a": 1}', '{"a": 1}', '{"a":1}'),
    ("int[]", "{1,NULL}", "{ 1, null }", "{1}"),
    ("inet", "10.0.0.1", "10.0.0.1/32", "10.0.0.1/31"),
    ("point", "(1,2)", "1,2", "(1,2.0000000001)"),
    ("int4range", "[1,3)", "[1,2]", "[1,3]"),
    ("bytea", "\\x61", "a", "\\x6100"),
    ("pair", "(,)", "(,)", ""),
]


@pytest.mark.parametrize("mode", [["--sync"], ["--upsert-key", "id"]], ids=["sync", "upsert"])
def test_another_spelling_is_equal_and_a_difference_is_never_missed(db, load_text, mode):
    db.execute("CREATE TYPE pair AS (a int, b int)")
    for kind, stored, same, other in VALUES:
        db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, value {kind})")
        db.execute(f"INSERT INTO t SELECT generate_series(1, 4), %s::text::{kind}", [stored])
        before = versions(db)
        text = as_csv([(1, stored), (2, same), (3, other), (4, None)], "id,value")
        assert counts(report(load_text(text, *mode, "--json", "--no-trim"))) == (0, 2, 2, 0), kind
        assert [key for key, version in versions(db).items() if version != before[key]] == [3, 4], (
            kind
        )
        wanted = db.value(f"SELECT format('%%s', nullif(%s, '')::{kind})", [other])
        assert db.value("SELECT format('%s', value) FROM t WHERE id = 3") == wanted


def test_a_value_that_is_too_long_does_not_pass_for_its_start(db, load_text):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, body varchar(2)); INSERT INTO t VALUES (1, 'ab')"
    )
    for mode in ["--sync"], ["--upsert-key", "id"]:
        refused(load_text("id,body\n1,abc\n", *mode), "line 2:", "too long")


def test_a_key_in_another_spelling_is_the_same_row(db, sync):
    db.execute("""CREATE TABLE t (id numeric PRIMARY KEY, body text); INSERT INTO t VALUES (1.0, 'a'), (2, 'b');
                  CREATE TABLE child (id numeric REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)""")
    assert sync("id,body\n1.00,a\n2,b\n") == (0, 1, 1, 0)
    assert (db.texts(), len(db.table("child"))) == ([("1.00", "a"), ("2", "b")], 1)


def test_other_columns_keep_their_values_and_no_sequence_is_used_up(db, sync):
    db.execute("""CREATE TABLE t (id serial PRIMARY KEY, sku text UNIQUE, body text, note text DEFAULT 'new');
                  INSERT INTO t (sku, body, note) VALUES ('a', 'a', 'mine'), ('b', 'b', 'mine'), (NULL, 'c', 'mine')""")
    assert sync("sku,body\na,a\nb,B\nd,d\n", "--upsert-key", "sku") == (1, 1, 1, 1)
    assert db.table() == [(1, "a", "a", "mine"), (2, "b", "B", "mine"), (4, "d", "d", "new")]


@pytest.mark.parametrize("from_pipe", [False, True])
def test_a_field_that_some_json_rows_lack_is_reset_and_one_that_all_lack_is_kept(
    db, load, write, from_pipe
):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, body text, flag boolean DEFAULT false, note text, late int);
                  INSERT INTO t SELECT generate_series(1, 30000), 'a', true, 'mine', 1""")
    rows = [{"id": i, "body": "a", "flag": True} for i in range(1, 30001)]
    rows[0], rows[-1] = {"id": 1}, rows[-1] | {"late": 2}
    text = "".join(json.dumps(row) + "\n" for row in rows)
    loaded(
        load("-" if from_pipe else write(text, "in.jsonl"), "--target", "t", "--sync", stdin=text)
    )
    assert db.rows(
        "SELECT body, flag, note, late, count(*) FROM t GROUP BY 1, 2, 3, 4 ORDER BY min(id)"
    ) == [
        (None, False, "mine", None, 1),
        ("a", True, "mine", None, 29998),
        ("a", True, "mine", 2, 1),
    ]


def test_a_condition_limits_the_deletes(db, sync, load_text):
    db.execute(FILLED)
    assert sync("id,body\n1,A\n3,c\n9,z\n", "--sync-where", "t.id >= 3 -- from March") == (
        1,
        1,
        1,
        1,
    )
    assert db.table() == [(1, "A"), (2, "b"), (3, "c"), (9, "z")]
    refused(
        load_text("id,body\n1,a\n", "--sync", "--sync-where", "month = 3"),
        "--sync-where",
        "month",
        status=2,
    )


@pytest.mark.parametrize("rows", ["1,a\n1,a", "1,a\n1,x", "1,x\n1,a", "7,x\n7,y"])
def test_the_later_of_two_rows_with_one_key_is_bad(db, load_text, load_rejecting, write, rows):
    db.execute(FILLED)
    text = f"id,body\n{rows}\n2,b\n"
    refused(load_text(text, "--sync"), "line 3:", "duplicate key")
    assert places(load_rejecting(write(text), "--sync")) == [(3, "id")]
    assert db.texts() == sorted([tuple(rows.split()[0].split(",")), ("2", "b")])


def test_a_rejected_row_keeps_its_stored_version(db, load_rejecting, write):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, amount int CHECK (amount > 0));
                  INSERT INTO t SELECT generate_series(1, 5), 1""")
    rejects = load_rejecting(write("id,amount\n1,many\n2,-1\nx,1\n4,2\n6,-1\n"), "--sync")
    assert places(rejects) == [(2, "amount"), (3, "amount"), (4, "id"), (6, "amount")]
    assert db.table() == [(1, 1), (2, 1), (4, 2)]


def test_a_row_that_cannot_be_read_holds_the_deletes_back(db, load_text):
    db.execute(FILLED)
    result = load_text("id,body\n1,A\n2,b,oops\n3,c\n", "--sync", "--max-errors", 1)
    assert (result.returncode, "no row is deleted" in result.stderr) == (3, True)
    assert db.table() == [(1, "A"), (2, "b"), (3, "c"), (4, "d")]


def test_rows_may_trade_unique_values(db, sync, load_rejecting, write):
    db.execute(f"""{FILLED}; ALTER TABLE t ADD UNIQUE (body), ADD note text, ADD CHECK (body <> 'bad'); UPDATE t SET note = id;
                   CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (1)""")
    assert sync("id,body\n1,b\n2,a\n3,d\n5,c\n") == (1, 3, 0, 1)
    assert db.table() == [(1, "b", "1"), (2, "a", "2"), (3, "d", "3"), (5, "c", None)]
    assert places(load_rejecting(write("id,body\n1,a\n3,bad\n2,b\n5,c\n"), "--sync")) == [
        (3, "body")
    ]
    assert [row[:2] for row in db.table()] == [(1, "a"), (2, "b"), (3, "d"), (5, "c")]


def test_trading_never_sets_off_a_cascade(db, load_text, sync):
    db.execute(f"""{FILLED}; ALTER TABLE t ADD UNIQUE (body);
                   CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)""")
    refused(load_text("id,body\n1,b\n2,a\n", "--sync"), "DEFERRABLE")
    assert sync("id,body\n1,b\n2,c\n3,d\n4,e\n") == (0, 4, 0, 0)
    assert db.table("child") == [(1,)]


@pytest.mark.parametrize("action", ["NO ACTION", "CASCADE", "SET NULL"])
def test_a_tree_may_change_its_shape(db, sync, load_text, action):
    db.execute(f"""CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE {action});
                   INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2)""")
    assert sync("id,parent\n2,5\n3,2\n5,4\n4,\n") == (2, 1, 1, 1)
    refused(load_text("id,parent\n3,2\n4,\n", "--sync"), "lacks")
    assert db.table() == [(2, 5), (3, 2), (4, None), (5, 4)]


def test_triggers_hear_only_of_the_differences(db, sync):
    db.execute(f"""{FILLED}; CREATE TABLE seen (what text, id int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN INSERT INTO seen VALUES (TG_OP, coalesce(NEW.id, OLD.id)); RETURN NULL; END $$;
        CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()""")
    assert sync("id,body\n1,a\n2,B\n3,c\n5,e\n") == (1, 1, 2, 1)
    assert db.table("seen") == [("DELETE", 4), ("INSERT", 5), ("UPDATE", 2)]


def test_it_needs_a_key(db, load_text):
    db.execute("CREATE TABLE t (id int, body text); INSERT INTO t VALUES (1, 'a')")
    refused(load_text("id,body\n2,b\n", "--sync"), "no primary key", "--upsert-key", "--replace")
    refused(load_text("id,body\n2,b\n", "--sync", "--upsert-key", "id"), "unique index")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    refused(load_text("body\nb\n", "--sync"), "key column")
    assert "match rows by (id)" in loaded(load_text("id,body\n2,b\n", "--sync", "--dry-run")).stdout
    assert db.table() == [(1, "a")]
