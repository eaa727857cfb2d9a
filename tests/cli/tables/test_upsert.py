"""Upserts give what applying the rows one by one would, at any parallelism."""

import csv
import datetime
import io
import random
import uuid

import psycopg
import pytest

from support import KEYED_TABLE, assert_same_rows, loaded, numbered, places, refused, report

POLICIES = {
    "replace": ["--upsert-key", "id"],
    "merge": ["--upsert-key", "id", "--on-conflict", "merge"],
    "deduplicate": ["--deduplicate-key", "id"],
}


@pytest.mark.parametrize(
    ("policy", "rows"),
    [
        ("replace", [(1, None, "new", "kept"), (2, "y", None, "usual")]),
        ("merge", [(1, "old", "new", "kept"), (2, "y", "x", "usual")]),
        ("deduplicate", [(1, "old", "new", "kept"), (2, "x", "x", "usual")]),
    ],
)
def test_each_policy_touches_only_the_files_columns(db, load_text, policy, rows):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, a text, b text, c text DEFAULT 'usual');
                  INSERT INTO t VALUES (1, 'old', NULL, 'kept')""")
    found = report(load_text("id,a,b\n1,,new\n2,x,x\n2,y,\n", *POLICIES[policy], "--json"))
    assert found["rows_loaded"] + found["rows_skipped"] == 3
    assert db.table() == rows


@pytest.mark.parametrize("policy", POLICIES)
def test_a_file_of_keys_alone_adds_the_missing_ones(db, load_text, policy):
    db.execute(f"{KEYED_TABLE}; INSERT INTO t VALUES (1, 'kept')")
    loaded(load_text("id\n1\n2\n2\n", *POLICIES[policy]))
    assert db.table() == [(1, "kept"), (2, None)]


def test_an_update_needs_no_field_for_a_not_null_column(db, load_rejecting, write):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL, n int);
                  INSERT INTO t VALUES (1, 'kept', 0)""")
    assert places(load_rejecting(write("id,n\n1,5\n2,6\n"), "--upsert-key", "id")) == [(3, "name")]
    assert db.table() == [(1, "kept", 5)]


@pytest.mark.parametrize("key", ["body", "typo"])
def test_a_key_without_an_index_is_refused(db, load_text, key):
    db.execute(KEYED_TABLE)
    refused(load_text(numbered(3), "--upsert-key", key), key)
    assert db.table() == []


@pytest.mark.parametrize("policy", POLICIES)
def test_a_bad_row_fails_the_load_even_if_a_later_one_replaces_it(db, load_text, policy):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0))")
    refused(load_text("id,n\n1,-1\n1,1\n", *POLICIES[policy]), "line 2")
    assert db.table() == []


def test_a_long_value_is_refused_and_not_cut(db, load_text):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v varchar(3), w varchar(3)[])")
    refused(load_text("id,v,w\n1,abcd,\n", "--upsert-key", "id"), "too long")
    refused(load_text("id,v,w\n1,,{abcd}\n", "--upsert-key", "id"), "too long")
    assert db.table() == []


def test_later_files_win(db, load, write):
    db.execute(KEYED_TABLE)
    files = write(numbered(), "a.csv"), write('{"body":"last","id":19999}\n', "b.jsonl")
    loaded(load(*files, "--target", "t", "--upsert-key", "id", "--parallel", 4))
    assert db.rows("SELECT * FROM t WHERE length(body) <> 100") == [(19999, "last")]


def test_partitions_identity_and_generated_columns_take_upserts(db, load_text):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED,
                        serial int GENERATED ALWAYS AS IDENTITY) PARTITION BY HASH (id);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO t VALUES (1, 1)""")
    loaded(load_text("id,n\n1,5\n3,6\n3,7\n", "--upsert-key", "id"))
    assert db.rows("SELECT id, n, twice, serial = 1 FROM t ORDER BY 1") == [
        (1, 5, 10, True),
        (3, 7, 14, False),
    ]


def test_an_identity_column_can_be_the_key(db, load_text):
    db.execute("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text)")
    loaded(load_text("id,body\n7,a\n", "--upsert-key", "id"))
    loaded(load_text("id,body\n7,b\n", "--upsert-key", "id"))
    assert db.table() == [(7, "b")]


def uuid_spellings(n):
    text = str(uuid.UUID(int=n * 0xABCDEF0123456789ABCDEF))
    return [text, text.upper(), f"{{{text}}}", text.replace("-", "")]


def date_spellings(n):
    day = datetime.date(2020, 1, 1) + datetime.timedelta(n)
    return [f"{day}", f"{day}", f"{day:%Y%m%d}", f"{day:%d %b %Y}", f"{day} 23:00"]


def time_spellings(n):
    clock = f"{n // 60:02}:{n % 60:02}"
    return [
        f"2024-01-02 10:{clock}+00",
        f"2024-01-02T12:{clock}+02:00",
        f"2024-01-02 10:{clock}.0001",
        f"Jan 2 2024 05:{clock} EST",
    ]


# For each column of the key, its type and the ways to write its nth value.
KEYS = {
    "int": [("int", lambda n: [f"{n}", f"{n}", f" {n} ", f"+{n}", f"00{n}"])],
    "numeric": [("numeric(7,1)", lambda n: [f"{n}", f"{n}.00", f"{n}0e-1", f"{n}.04"])],
    "float": [("float8", lambda n: [f"{n}", f"{n}.0", f"{n}e0", hex(n), f"{n or '-0'}"])],
    "text": [("varchar(4)", lambda n: [f"{n:4}", f"{n:4}  "])],
    "char": [("char(6)", lambda n: [f"{n}", f"{n} "])],
    "uuid": [("uuid", uuid_spellings)],
    "timestamp": [("timestamptz(3)", time_spellings)],
    "date": [("date", date_spellings)],
    "inet": [("inet", lambda n: [f"::{n:x}", f"0::{n:04X}", f"::{n:x}/128"])],
    "composite": [
        ("text", lambda n: [f"é{n % 7}"]),
        ("bigint", lambda n: [f"{n // 7}", f"0{n // 7}"]),
    ],
}
VALUES = {"must": "int NOT NULL", "n": "int CHECK (n >= 0)", "short": "varchar(3)"}
VALUES |= {"list": "int[]", "code": "int", "pad": "text"}
UPDATES = {
    "replace": "%({0})s",
    "merge": "coalesce(%({0})s::{1}, {0})",
    "deduplicate": "coalesce({0}, %({0})s::{1})",
}


def random_row(rng, key, faults):
    def pick(good, bad):
        return rng.choice(bad if rng.random() < faults else good)

    number = rng.randrange(5) if rng.random() < 0.3 else rng.randrange(900)
    return {f"k{i}": rng.choice(spell(number)) for i, (_, spell) in enumerate(key)} | {
        "must": pick([str(rng.randrange(99))], [None, "x"]),
        "n": pick([None, str(rng.randrange(99))], ["-1"]),
        "short": pick([None, "", "a", "abc  "], ["abcd"]),
        "list": pick([None, "{}", "{1,NULL}", "{{1},{2}}", "[0:0]={5}"], ["{x}"]),
        "code": rng.choice([None, str(rng.randrange(8000))]),
        "pad": "x" * rng.randint(1, 800),
    }


def replay(db, rows, keys, policy):
    """Applies the rows to `model` one at a time, and returns the lines that failed."""
    types = {name: kind.split()[0].replace("varchar(3)", "text") for name, kind in VALUES.items()}
    changes = ", ".join(f"{name} = {UPDATES[policy].format(name, types[name])}" for name in VALUES)
    match = " AND ".join(f"{name} = %({name})s::{kind}" for name, kind in keys.items())
    insert = f"INSERT INTO model VALUES ({', '.join(f'%({name})s' for name in rows[0])})"
    bad = []
    with db.connect() as connection:
        for line, row in enumerate(rows, 2):
            try:
                if not connection.execute(
                    f"UPDATE model SET {changes} WHERE {match}", row
                ).rowcount:
                    connection.execute(insert, row)
            except (psycopg.DataError, psycopg.IntegrityError):
                bad.append(line)
    return bad


@pytest.mark.parametrize(
    ("key", "policy", "faults", "index"),
    [
        *((key, [*POLICIES][i % 3], 0, "") for i, key in enumerate(KEYS)),
        *(("int", policy, 0.02, "") for policy in POLICIES),
        *(("composite", policy, 0.01, ", UNIQUE (code)") for policy in POLICIES),
    ],
)
def test_the_result_is_that_of_a_replay(
    db, load, load_rejecting, write, key, policy, faults, index
):
    rng = random.Random(f"{key} {policy} {faults}")
    keys = {f"k{i}": kind for i, (kind, _) in enumerate(KEYS[key])}
    columns = ", ".join(f"{name} {kind}" for name, kind in (keys | VALUES).items())
    db.execute(f"CREATE TABLE model ({columns}, PRIMARY KEY ({', '.join(keys)}) {index})")
    db.execute("CREATE TABLE t (LIKE model INCLUDING ALL)")
    replay(db, [random_row(rng, KEYS[key], 0) for _ in range(200)], keys, policy)
    db.execute("CREATE TABLE before AS TABLE model")
    rows = [random_row(rng, KEYS[key], faults) for _ in range(2200)]
    bad = replay(db, rows, keys, policy)
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NOTNULL).writerows([rows[0], *(r.values() for r in rows)])
    path = write(text.getvalue())
    flags = ["--on-conflict", policy, *(f"--upsert-key={name}" for name in keys)]

    for parallel in (1, 2, 5):
        db.execute("TRUNCATE t; INSERT INTO t TABLE before")
        if faults:
            rejects = load_rejecting(path, *flags, "--parallel", parallel)
            assert_same_rows([reject["line"] for reject in rejects], bad)
        else:
            loaded(load(path, "--target", "t", *flags, "--parallel", parallel))
        assert_same_rows(db.texts(), db.texts("model"))


def test_a_partitions_inherited_trigger_sees_every_row(db, load, write):
    db.execute("""CREATE TABLE whole (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
        CREATE TABLE t PARTITION OF whole DEFAULT; CREATE TABLE audit (body text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO audit VALUES (NEW.body); RETURN NEW; END';
        CREATE TRIGGER note AFTER INSERT OR UPDATE ON whole FOR EACH ROW EXECUTE FUNCTION note()""")
    loaded(load(write("id,body\n1,a\n1,b\n"), "--target", "t", "--upsert-key", "id"))
    assert db.table("audit") == [("a",), ("b",)]


def test_a_value_with_a_syntax_error_is_a_bad_row(db, load_rejecting, write):
    db.execute("CREATE EXTENSION ltree; CREATE TABLE t (id int PRIMARY KEY, path ltree)")
    rejects = load_rejecting(write("id,path\n1,a.b\n2,a..b\n3,c\n"), "--upsert-key", "id")
    assert ([reject["line"] for reject in rejects], db.table()) == ([3], [(1, "a.b"), (3, "c")])


def test_a_partial_row_is_found_by_its_types_own_equality(db, load_text):
    db.execute("""CREATE SCHEMA hidden; CREATE EXTENSION citext SCHEMA hidden;
        CREATE TABLE t (name hidden.citext PRIMARY KEY, v int, w int NOT NULL);
        INSERT INTO t VALUES ('bob', 1, 1)""")
    loaded(load_text("name,v\nBOB,2\n", "--upsert-key", "name"))
    assert db.table() == [("bob", 2, 1)]


def test_a_partial_row_is_found_by_a_null_that_is_not_distinct(db, load_text):
    if int(db.value("SHOW server_version_num")) < 150000:
        pytest.skip("NULLS NOT DISTINCT needs PostgreSQL 15")
    db.execute("""CREATE TABLE t (a int, b int, v int, w int NOT NULL, UNIQUE NULLS NOT DISTINCT (a, b));
        INSERT INTO t VALUES (1, NULL, 1, 1)""")
    loaded(load_text("a,b,v\n1,,2\n1,,3\n", "--upsert-key", "a,b"))
    assert db.table() == [(1, None, 3, 1)]


def test_a_key_without_overlaps_is_refused_by_name(db, load_text):
    if int(db.value("SHOW server_version_num")) < 180000:
        pytest.skip("WITHOUT OVERLAPS needs PostgreSQL 18")
    db.execute(
        "CREATE TABLE t (id int4range, days daterange, PRIMARY KEY (id, days WITHOUT OVERLAPS))"
    )
    refused(load_text("id,days\n", "--upsert-key", "id,days"), "WITHOUT OVERLAPS")


def test_a_fault_in_a_triggers_code_is_no_bad_row(db, load_text):
    db.execute(f"""{KEYED_TABLE};
        CREATE FUNCTION broken() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SELECT 1; RETURN NEW; END';
        CREATE TRIGGER broken BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION broken()""")
    for flags in ([], ["--upsert-key", "id"]):
        refused(load_text(numbered(3), "--max-errors", "unlimited", *flags), "no destination")
