"""Skipping stored keys, keeping the newest version, and upserts on other kinds of index."""

import random

import pytest

from refreshing import as_csv, counts, versions
from support import KEYED_TABLE, loaded, refused, report

FILLED = f"{KEYED_TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b')"


@pytest.mark.parametrize("key", [[], ["--upsert-key", "id"]])
def test_skip_inserts_only_new_keys(db, load_text, key):
    db.execute(FILLED)
    before = versions(db)
    summary = report(load_text("id,body\n1,x\n3,c\n3,y\n", "--on-conflict", "skip", *key, "--json"))
    assert (counts(summary), summary["rows_loaded"], summary["rows_skipped"]) == (
        (1, 0, 0, 0),
        1,
        2,
    )
    assert (db.table(), versions(db)[1]) == ([(1, "a"), (2, "b"), (3, "c")], before[1])


@pytest.mark.parametrize("kind", ["int", "numeric", "int CHECK (version < 99)"])
@pytest.mark.parametrize("policy", ["replace", "merge"])
def test_the_newest_version_wins_and_of_equal_ones_the_last(db, load_text, kind, policy):
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, version {kind}, body text)")
    rng, wanted = random.Random(3), {}
    for night in range(3):
        rows = [
            (
                rng.randrange(40),
                rng.choice([None, *range(-3, 4)]),
                rng.choice([None, f"{night} {i}"]),
            )
            for i in range(150)
        ]
        for key, version, body in rows:
            _, stored, old_body = wanted.get(key, (key, None, None))
            if stored is None or (version is not None and version >= stored):
                wanted[key] = key, version, old_body if policy == "merge" and body is None else body
        summary = report(
            load_text(
                as_csv(rows, "id,version,body"),
                "--newest-by",
                "version",
                "--on-conflict",
                policy,
                "--json",
            )
        )
        assert db.table() == sorted(wanted.values())
        assert summary["rows_loaded"] + summary["rows_skipped"] == len(rows)


def test_newest_by_needs_its_column(db, load_text):
    db.execute(FILLED)
    refused(load_text("id,body\n1,x\n", "--newest-by", "version"), "--newest-by", "not a column")
    refused(load_text("id\n1\n", "--newest-by", "body"), "no field", "body")


@pytest.mark.parametrize(
    "flags", [["--upsert-key", "id"], ["--upsert-key", "id", "--on-conflict", "merge"]]
)
def test_an_upsert_leaves_identical_rows_alone(db, load_text, flags):
    db.execute(FILLED)
    before = versions(db)
    assert counts(report(load_text("id,body\n1,a\n2,B\n3,c\n", *flags, "--json"))) == (1, 1, 1, 0)
    assert (db.table(), versions(db)[1]) == ([(1, "a"), (2, "B"), (3, "c")], before[1])


def test_but_not_where_a_trigger_would_notice(db, load_text):
    db.execute(f"""{FILLED}; ALTER TABLE t ADD touched int DEFAULT 0;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.touched = OLD.touched + 1; RETURN NEW; END';
        CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch()""")
    assert counts(report(load_text("id,body\n1,a\n", "--upsert-key", "id", "--json"))) == (
        0,
        1,
        0,
        0,
    )
    assert db.table() == [(1, "a", 1), (2, "b", 0)]


def test_a_later_row_that_repeats_the_stored_one_still_wins(db, load_text):
    db.execute("CREATE TABLE t (id numeric PRIMARY KEY, body text); INSERT INTO t VALUES (1, 'a')")
    loaded(load_text("id,body\n1.0,x\n1.00,a\n", "--upsert-key", "id"))
    assert db.table() == [(1, "a")]


def test_a_partial_index_matches_only_the_rows_that_it_covers(db, load_text):
    db.execute("""CREATE TABLE t (id int, body text, gone boolean DEFAULT false, needed int NOT NULL DEFAULT 0 CHECK (needed >= 0));
                  CREATE UNIQUE INDEX ON t (id) WHERE NOT gone;
                  INSERT INTO t VALUES (1, 'a', true, 1), (1, 'b', false, 2), (2, 'c', true, 3)""")
    assert counts(report(load_text("id,body\n1,a\n2,c\n", "--upsert-key", "id", "--json"))) == (
        1,
        1,
        0,
        0,
    )
    assert counts(
        report(load_text("id,body,gone\n1,a,t\n1,a,t\n2,c,f\n", "--upsert-key", "id", "--json"))
    ) == (2, 0, 1, 0)
    assert db.rows("SELECT id, body, needed FROM t WHERE NOT gone ORDER BY 1") == [
        (1, "a", 2),
        (2, "c", 0),
    ]
    assert db.value("SELECT count(*) FROM t") == 6


@pytest.mark.parametrize("key", ["email", "lower(email)"])
def test_an_index_on_an_expression_matches_by_it(db, load_text, key):
    db.execute("""CREATE TABLE t (email varchar(20), body text); CREATE UNIQUE INDEX ON t (lower(email));
                  INSERT INTO t VALUES ('a@x', 'a'), ('b@x', 'b'), ('c@x', 'c')""")
    loaded(load_text("email,body\nA@x,a\nB@X,other\nb@x,b\nD@x,1\nd@x,2\n", "--upsert-key", key))
    assert sorted(db.table()) == [("A@x", "a"), ("b@x", "b"), ("c@x", "c"), ("d@x", "2")]


@pytest.mark.parametrize("when", ["IMMEDIATE", "DEFERRED"])
@pytest.mark.parametrize(
    ("policy", "wanted"), [("replace", ["y", "b", "d"]), ("skip", ["a", "b", "c"])]
)
def test_a_deferrable_key_works_too(db, load_text, when, policy, wanted):
    db.execute(FILLED.replace("PRIMARY KEY", f"PRIMARY KEY DEFERRABLE INITIALLY {when}"))
    loaded(
        load_text(
            "id,body\n1,x\n2,b\n3,c\n3,d\n1,y\n", "--upsert-key", "id", "--on-conflict", policy
        )
    )
    assert [body for _, body in db.table()] == wanted


@pytest.mark.parametrize("key", ["id,region", "id,coalesce(region, '')"])
def test_an_expression_can_make_a_key_of_null(db, load_text, key):
    db.execute("""CREATE TABLE t (id int, region text, body text); CREATE UNIQUE INDEX ON t (id, coalesce(region, ''));
                  INSERT INTO t VALUES (1, NULL, 'a')""")
    assert counts(report(load_text("id,region,body\n1,,b\n", "--upsert-key", key, "--json"))) == (
        0,
        1,
        0,
        0,
    )
    assert db.table() == [(1, None, "b")]
