"""A replace in place or a sync deletes a row only if the input lacks it, and then really does."""

import pytest

from refreshing import counts
from support import loaded, places, refused, report

CHILD = "CREATE TABLE child (id int REFERENCES t (id) ON DELETE CASCADE); INSERT INTO child SELECT id FROM t"
modes = pytest.mark.parametrize("mode", ["--replace", "--sync"])


def trigger(event, body):
    return f"""CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
               CREATE TRIGGER act BEFORE {event} ON t FOR EACH ROW EXECUTE FUNCTION act()"""


@modes
def test_a_row_with_another_identity_is_bad_and_keeps_its_children(db, load_rejecting, write, mode):
    db.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY); INSERT INTO t VALUES (1), (2); {CHILD}"
    )
    assert places(load_rejecting(write("id,n\n1,1\n2,77\n3,9\n"), mode)) == [(3, "n")]
    assert (db.table(), db.table("child")) == ([(1, 1), (2, 2), (3, 9)], [(1,), (2,)])


@modes
def test_a_rejected_row_keeps_its_children(db, load_rejecting, write, mode):
    db.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0)); INSERT INTO t VALUES (1, 1), (2, 1), (3, 1); {CHILD}"
    )
    assert len(load_rejecting(write("id,n\n1,x\n2,-1\n4,1\n"), mode)) == 2
    assert (db.table(), db.table("child")) == ([(1, 1), (2, 1), (4, 1)], [(1,), (2,)])


def test_a_null_in_the_key_matches_only_if_the_index_says_so(db, load_text):
    db.execute(
        f"CREATE TABLE t (id serial PRIMARY KEY, a int, b int, v text, UNIQUE (a, b)); INSERT INTO t VALUES (1, 1, NULL, 'x'); {CHILD}"
    )
    flags = ["--sync", "--upsert-key", "a,b", "--json"]
    refused(load_text("a,b,v\n1,,x\n", *flags), "line 2", "key is NULL")
    if int(db.value("SHOW server_version_num")) >= 150000:
        db.execute("ALTER TABLE t DROP CONSTRAINT t_a_b_key, ADD UNIQUE NULLS NOT DISTINCT (a, b)")
        assert counts(report(load_text("a,b,v\n1,,y\n", *flags))) == (0, 1, 0, 0)
        refused(load_text("a,b,v\n1,,y\n1,,z\n", *flags), "line 3", "duplicate key")
    assert db.table("child") == [(1,)]


def test_keys_are_compared_by_the_collation_of_their_index(db, load_text):
    if not db.rows("SELECT FROM pg_collation WHERE collprovider = 'i'"):
        pytest.skip("the server has no ICU")
    db.execute("""CREATE COLLATION any_case (provider = icu, locale = '@colStrength=secondary', deterministic = false);
                  CREATE TABLE t (id text, v int, own text); CREATE UNIQUE INDEX ON t (id COLLATE any_case);
                  INSERT INTO t VALUES ('a', 1, 'mine')""")
    assert counts(report(load_text("id,v\nA,2\n", "--upsert-key", "id", "--json"))) == (0, 1, 0, 0)
    assert counts(report(load_text("id,v\nA,2\n", "--sync", "--upsert-key", "id", "--json"))) == (
        0,
        1,
        0,
        0,
    )
    assert db.table() == [("A", 2, "mine")]


def test_children_stay_with_the_value_that_they_refer_to(db, load_text):
    db.execute(
        f"CREATE TABLE t (key int PRIMARY KEY, id int NOT NULL UNIQUE); INSERT INTO t VALUES (1, 7), (2, 8); {CHILD}"
    )
    refused(load_text("key,id\n10,7\n2,8\n", "--sync"), "child", "--upsert-key")
    loaded(load_text("key,id\n10,7\n2,8\n", "--replace"))
    assert (db.table(), db.table("child")) == ([(2, 8), (10, 7)], [(7,), (8,)])


def test_a_trigger_that_changes_keys_is_noticed(db, load_text):
    db.execute("CREATE TABLE t (id text PRIMARY KEY, own text); INSERT INTO t VALUES ('A', 'mine')")
    db.execute(trigger("INSERT", "NEW.id = upper(NEW.id); RETURN NEW"))
    refused(load_text("id\na\n", "--sync"), "trigger changes the keys")
    assert db.table() == [("A", "mine")]


@pytest.mark.parametrize("keeper", ["policy", "rule", "trigger"])
def test_rows_that_cannot_be_deleted_are_not_doubled(db, role, load_text, keeper):
    sql = {
        "policy": """ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY seen ON t FOR SELECT USING (true);
                     CREATE POLICY added ON t FOR INSERT WITH CHECK (true)""",
        "rule": "CREATE RULE kept AS ON DELETE TO t DO INSTEAD NOTHING",
        "trigger": trigger("DELETE", "RETURN NULL"),
    }
    db.execute(
        f"CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2); GRANT ALL ON t TO {role}; {sql[keeper]}"
    )
    as_role = db.with_options(user=role)
    refused(load_text("id\n1\n", "--replace", conninfo=as_role), "has kept 2")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    result = load_text("id\n1\n", "--sync", conninfo=as_role)
    assert ("has kept 1" in result.stderr, result.returncode) == (True, int(keeper == "policy"))
    assert db.table() == [(1,), (2,)]


def test_hidden_children_still_hold_their_parents(db, role, load_text):
    db.execute(f"""CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (3); GRANT CREATE ON SCHEMA public TO {role};
                   CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (3);
                   ALTER TABLE t OWNER TO {role}; ALTER TABLE child OWNER TO {role};
                   ALTER TABLE child ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    refused(load_text("id\n1\n", "--replace", conninfo=db.with_options(user=role)), "child")
    assert db.table() == [(1,), (3,)]


@modes
def test_a_good_row_is_no_duplicate_of_a_bad_one(db, load_rejecting, write, mode):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0)); CREATE PUBLICATION p FOR TABLE t"
    )
    assert places(load_rejecting(write("id,n\n1,-1\n1,5\n2,2\n1,6\n"), mode)) == [
        (2, "n"),
        (5, "id"),
    ]
    assert db.table() == [(1, 5), (2, 2)]


def test_a_trigger_that_drops_every_row_does_not_empty_the_table(db, load_text):
    db.execute(
        f"CREATE TABLE t (id int); INSERT INTO t VALUES (1); {trigger('INSERT', 'RETURN NULL')}"
    )
    refused(load_text("id\n2\n3\n", "--replace"), "no row")
    assert db.table() == [(1,)]


def test_a_view_is_synced_by_a_key_that_must_be_unique_in_it(db, load, write):
    db.execute(
        "CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (9, 'z'); CREATE VIEW low AS SELECT * FROM t WHERE id < 5"
    )
    flags = [write("id,v\n2,\n3,c\n"), "--target", "low", "--sync", "--upsert-key", "id"]
    loaded(load(*flags))
    assert db.table() == [(2, None), (3, "c"), (9, "z")]
    db.execute("INSERT INTO t VALUES (2, 'twice')")
    refused(load(*flags), "same key")
