"""Missing parents and taken keys are found by a query, with the verdicts that the server would give."""

import random

import psycopg
import pytest

from support import body, loaded

PARENTS = """CREATE TABLE p (id int PRIMARY KEY, code char(3), UNIQUE (code, id));
             INSERT INTO p SELECT i, 'a' FROM generate_series(1, 50) i;"""
COLUMNS = "id bigint, parent bigint, code char(3), amount numeric(6,1)"


def csv(rows):
    lines = (",".join("" if value is None else str(value) for value in row) for row in rows)
    return "id,parent,code,amount\n" + "\n".join(lines) + "\n"


def one_by_one(db, rows, conflict=""):
    """The table and the errors by line that single statements give. It leaves the table as it was."""
    errors = {}
    with db.connect() as connection, connection.transaction(force_rollback=True):
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for line, row in enumerate(rows, 2):
            try:
                with connection.transaction():
                    connection.execute(f"INSERT INTO t VALUES (%s, %s, %s, %s) {conflict}", row)
            except psycopg.IntegrityError as error:
                errors[line] = f"{error.diag.message_primary}: {error.diag.message_detail}"
        return connection.execute("SELECT * FROM t ORDER BY t::text").fetchall(), errors


def random_rows(count, keys):
    chance = random.Random(count)

    def sometimes(usual, *others):
        return chance.choice(others) if chance.random() < 0.05 else usual

    return [
        (
            chance.randrange(keys),
            sometimes(chance.randint(1, 50), None, 0, 1 << 40),
            sometimes("a", "a ", "b", None),
            sometimes(f"{chance.randrange(keys)}.0{chance.randrange(10)}", "-1", None),
        )
        for _ in range(count)
    ]


TABLES = {
    "a foreign key": "FOREIGN KEY (parent) REFERENCES p)",
    "a deferred one": "FOREIGN KEY (parent) REFERENCES p DEFERRABLE INITIALLY DEFERRED)",
    "one of two columns": "FOREIGN KEY (code, parent) REFERENCES p (code, id))",
    "match full": "FOREIGN KEY (code, parent) REFERENCES p (code, id) MATCH FULL)",
    "one that is off": "FOREIGN KEY (parent) REFERENCES p); ALTER TABLE t DISABLE TRIGGER ALL",
    "a primary key": "PRIMARY KEY (id) INCLUDE (code))",
    "a key that is rounded": "UNIQUE (amount))",
    "a partial index": "CHECK (true)); CREATE UNIQUE INDEX ON t (id) WHERE code = 'a'",
    "all together": """PRIMARY KEY (id), UNIQUE (amount), CHECK (amount >= 0),
                       FOREIGN KEY (parent) REFERENCES p)""",
    "keys with several spellings": "UNIQUE (code, id), UNIQUE (amount))",
    "one that no query tries": "UNIQUE (id)); CREATE UNIQUE INDEX ON t ((amount::int % 2000))",
    "partitions": """PRIMARY KEY (id), FOREIGN KEY (parent) REFERENCES p) PARTITION BY RANGE (id);
                     CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (900);
                     CREATE TABLE t2 PARTITION OF t DEFAULT""",
}


@pytest.mark.parametrize("table", TABLES)
def test_the_same_rows_are_rejected_as_one_by_one(load_rejecting, write, db, table):
    db.execute(f"{PARENTS} CREATE TABLE t ({COLUMNS}, {TABLES[table]}")
    db.execute("INSERT INTO t SELECT i, 1, 'a', i FROM generate_series(1, 200) i")
    rows = random_rows(1500, 3000)
    wanted, errors = one_by_one(db, rows)
    rejects = load_rejecting(write(csv(rows)))
    assert db.rows("SELECT * FROM t ORDER BY t::text") == wanted
    assert [reject["line"] for reject in rejects] == list(errors)
    # A row with several faults may be rejected for any of them.
    if table in list(TABLES)[:8]:
        assert [reject["error"] for reject in rejects] == list(errors.values())


UPSERTS = {
    "replace": "parent = excluded.parent, code = excluded.code, amount = excluded.amount",
    "merge": """parent = coalesce(excluded.parent, t.parent), code = coalesce(excluded.code, t.code),
                amount = coalesce(excluded.amount, t.amount)""",
    "deduplicate": """parent = coalesce(t.parent, excluded.parent),
                      code = coalesce(t.code, excluded.code), amount = coalesce(t.amount, excluded.amount)""",
}


@pytest.mark.parametrize(
    ("policy", "constraints"),
    [
        ("replace", "CHECK (amount >= 0), FOREIGN KEY (parent) REFERENCES p"),
        ("replace", "CHECK (amount < parent OR code = 'b')"),
        ("merge", "CHECK (amount >= 0), FOREIGN KEY (code, parent) REFERENCES p (code, id)"),
        ("deduplicate", "FOREIGN KEY (parent) REFERENCES p"),
    ],
)
def test_folding_a_hot_key_hides_no_refusal(load_rejecting, write, db, policy, constraints):
    db.execute(f"{PARENTS} CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id), {constraints})")
    rows = random_rows(800, 12)
    wanted, errors = one_by_one(db, rows, f"ON CONFLICT (id) DO UPDATE SET {UPSERTS[policy]}")
    rejects = load_rejecting(write(csv(rows)), "--upsert-key", "id", "--on-conflict", policy)
    assert db.rows("SELECT * FROM t ORDER BY t::text") == wanted
    assert [reject["line"] for reject in rejects] == list(errors)


def test_a_hot_key_is_written_a_few_times(load_text, db):
    db.execute(f"{PARENTS} CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id), CHECK (amount >= 0))")
    rows = [(1, 1, "a", n % 1000) for n in range(20_000)]
    result = loaded(load_text(csv(rows), "--upsert-key", "id", "--trace-level", 5))
    assert db.texts() == [("1", "1", "a  ", "999.0")]
    assert 0 < result.stderr.count("ON CONFLICT") < 30


@pytest.mark.parametrize("constraint", ["REFERENCES p", "UNIQUE"])
def test_bad_keys_leave_no_dead_rows(load_rejecting, write, db, constraint):
    db.execute(f"""
        CREATE TABLE p AS SELECT generate_series(1, 30000) id; ALTER TABLE p ADD PRIMARY KEY (id);
        CREATE TABLE t (id int {constraint}, body text); INSERT INTO t VALUES (1)""")
    bad = 0 if constraint == "REFERENCES p" else 1
    lines = (f"{n if n % 100 else bad},{body(n)}\n" for n in range(2, 30_001))
    assert len(load_rejecting(write("id,body\n" + "".join(lines)))) == 300
    size = db.value("SELECT pg_relation_size('t')")
    db.execute("VACUUM FULL t")
    assert size < 1.2 * db.value("SELECT pg_relation_size('t')")


@pytest.mark.parametrize(
    "rights",
    [
        "GRANT SELECT ON p TO {0}; ALTER TABLE p ENABLE ROW LEVEL SECURITY",
        "REVOKE ALL ON p FROM {0}",
    ],
    ids=["hidden rows", "no right to read"],
)
def test_parents_that_the_role_cannot_see_still_count(load_rejecting, write, db, role, rights):
    db.execute(f"""{PARENTS} CREATE TABLE t ({COLUMNS}, FOREIGN KEY (parent) REFERENCES p);
                   GRANT INSERT ON t TO {role}; {rights.format(role)}""")
    rows = [(n, n, None, None) for n in range(51)]
    rejects = load_rejecting(write(csv(rows)), conninfo=db.with_options(user=role))
    assert [reject["line"] for reject in rejects] == [2]
    assert len(db.table()) == 50
