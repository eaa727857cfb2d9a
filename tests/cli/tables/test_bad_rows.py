"""With --max-errors, just the rows that cannot load are set aside."""

import random

import psycopg
import pytest

from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    assert_numbered,
    assert_same_rows,
    body,
    numbered,
    places,
    refused,
)

PARENTS = "CREATE TABLE p (k text PRIMARY KEY); INSERT INTO p VALUES ('a'), ('b');"
PICKY = """
    CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.v = 'z' THEN RAISE 'no z, please'; END IF; RETURN NEW; END $$;
    CREATE TABLE t (id int, v text);"""
# The table, a bad row to go between `1,a` and `3,b`, its column, and part of its error.
FAULTS = {
    "too few fields": ("(id int, v text)", "2", "v", "field"),
    "too many fields": ("(id int, v text)", "2,z,z", None, "field"),
    "type": ("(id int, v text)", "two,z", "id", "integer"),
    "range": ("(id smallint, v text)", "40000,z", "id", "out of range"),
    "length": ("(id int, v varchar(1))", '2,"z\nz"', "v", "too long"),
    "nul": ("(id int, v text)", "2,z\0", "v", "0x00"),
    "not null": ("(id int, v text NOT NULL)", "2,", "v", "null"),
    "check": ("(id int, v text CHECK (v < 'z'))", "2,z", "v", "t_v_check"),
    "check of two": ("(id int, v text, CHECK (id < 0 OR v < 'z'))", "2,z", "id, v", "t_check"),
    "unique": ("(id int, v text UNIQUE)", "2,a", "v", "duplicate"),
    "deferred unique": ("(id int, v text UNIQUE INITIALLY DEFERRED)", "2,a", "v", "duplicate"),
    "exclusion": ("(id int, v text, EXCLUDE (v WITH =))", "2,a", "v", "exclusion"),
    "foreign key": ("(id int, v text REFERENCES p)", "2,z", "v", "foreign key"),
    "deferred key": ("(id int, v text REFERENCES p INITIALLY DEFERRED)", "2,z", "v", "foreign key"),
    "no partition": (
        "(id int, v text) PARTITION BY LIST (v);"
        "CREATE TABLE ab PARTITION OF t FOR VALUES IN ('a', 'b')",
        "2,z",
        "v",
        "no partition",
    ),
}
TRIGGERS = {
    "before": "CREATE TRIGGER picky BEFORE INSERT ON t",
    "after": "CREATE TRIGGER picky AFTER INSERT ON t",
    "deferred": "CREATE CONSTRAINT TRIGGER picky AFTER INSERT ON t INITIALLY DEFERRED",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_row_fails_the_load_or_is_set_aside(db, load_text, load_rejecting, write, fault):
    table, raw, column, error = FAULTS[fault]
    db.execute(f"{PARENTS} CREATE TABLE t {table}")
    text = f"id,v\n1,a\n{raw}\n3,b\n"

    refused(load_text(text), error)
    assert db.table() == []

    [reject] = load_rejecting(write(text))
    assert (reject["line"], reject["column"], reject["raw"]) == (3, column, raw)
    assert error in reject["error"]
    assert db.table() == [(1, "a"), (3, "b")]


@pytest.mark.parametrize("fault", ["unique", "foreign key", "deferred key", "no partition"])
def test_a_constraint_that_fails_the_load_names_the_line(db, load_text, fault):
    table, raw, _, _ = FAULTS[fault]
    db.execute(f"{PARENTS} CREATE TABLE t {table}")
    refused(load_text(f"id,v\n1,a\n{raw}\n3,b\n"), "line 3")


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_row_that_a_trigger_refuses_is_set_aside(db, load_rejecting, write, when):
    db.execute(f"{PICKY} {TRIGGERS[when]} FOR EACH ROW EXECUTE FUNCTION picky()")
    [reject] = load_rejecting(write("id,v\n1,a\n2,z\n3,b\n"))
    assert (reject["line"], reject["raw"]) == (3, "2,z")
    assert "no z, please" in reject["error"]
    assert db.table() == [(1, "a"), (3, "b")]


def test_a_deferred_triggers_refusal_fails_the_whole_load(db, load_text):
    db.execute(f"{PICKY} {TRIGGERS['deferred']} FOR EACH ROW EXECUTE FUNCTION picky()")
    refused(load_text("id,v\n1,a\n2,z\n", "--max-errors", 5), "no z, please")
    assert db.table() == []


def test_bytes_that_are_not_utf8_are_kept_in_hex(db, load_rejecting, write):
    db.execute(NUMBERED_TABLE)
    [reject] = load_rejecting(write(b"id,body\n1,a\n2,\xe9\n"))
    assert (reject["line"], reject["column"], reject["raw_hex"]) == (3, "body", "322ce9")
    assert "--encoding" in reject["remedy"]
    assert db.table() == [(1, "a")]


def test_the_column_is_the_one_at_fault_when_two_hold_the_same_text(db, load_rejecting, write):
    db.execute("CREATE TABLE t (wide bigint, narrow smallint, at inet)")
    rejects = load_rejecting(write("wide,narrow,at\n70000,70000,::1\n300,300,300\n"))
    assert places(rejects) == [(2, "narrow"), (3, "at")]


@pytest.mark.parametrize("parallel", [1, 4])
def test_the_limit_is_exact_across_streams(db, load_text, parallel):
    db.execute(NUMBERED_TABLE)
    bad = range(1000, MANY, 2000)
    text = numbered(replace=dict.fromkeys(bad, "x,y"))
    refused(load_text(text, "--parallel", parallel, "--max-errors", len(bad) - 1), "--max-errors")
    assert db.table() == []
    refused(load_text(text, "--parallel", parallel, "--max-errors", len(bad)), status=3)
    assert_numbered(db, without=bad)


def test_a_file_of_nothing_but_bad_rows_is_rejected_whole(db, load_rejecting, write):
    db.execute("CREATE TABLE t (id int CHECK (id < 0), body text)")
    assert [reject["line"] for reject in load_rejecting(write(numbered(500)))] == [*range(2, 502)]
    assert db.table() == []


@pytest.mark.parametrize("deferrable", ["", "DEFERRABLE", "INITIALLY DEFERRED"])
def test_a_duplicate_in_another_stream_fails_without_hanging(db, load_text, deferrable):
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY {deferrable}, body text)")
    twins = {i: f"{i - 2500},twin" for i in range(3000, MANY, 5000)}
    refused(load_text(numbered(replace=twins), "--parallel", 4), "duplicate key")
    assert db.table() == []


def test_children_may_come_first_and_only_orphans_are_rejected(db, load_rejecting, write):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t, body text)")
    half = MANY // 2
    parents = {i: i + half if i <= half else "" for i in range(1, MANY + 1)}
    # An orphan with a child and a grandchild, a parent that is bad itself, and a cycle.
    parents |= {5: 6, 6: 7, 7: -1, half + 9: "bad", 20: 21, 21: 20}
    text = "id,parent,body\n" + "".join(f"{i},{p},{body(i)}\n" for i, p in parents.items())
    lost = [5, 6, 7, 9, half + 9]
    assert places(load_rejecting(write(text), "--parallel", 4)) == [(i + 1, "parent") for i in lost]
    assert_numbered(db, without=lost)


def test_a_fault_of_the_table_is_not_blamed_on_the_rows(db, load_text):
    db.execute("""
        CREATE TABLE t (id int, body text);
        CREATE FUNCTION broken() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN INSERT INTO gone VALUES (1); RETURN NEW; END $$;
        CREATE TRIGGER broken BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION broken()""")
    refused(load_text(numbered(50), "--max-errors", "unlimited"), "gone")


@pytest.mark.parametrize("path", ["/dev/full", "no/such/folder"])
def test_rejects_that_cannot_be_kept_fail_the_load(db, load_text, tmp_path, path):
    db.execute(NUMBERED_TABLE)
    flags = ["--max-errors", 5, "--reject-file", tmp_path / path]
    refused(load_text("id,body\n1,a\nx,b\n", *flags), path)
    assert db.table() == []


def test_the_reject_file_never_overwrites_an_input(db, load, write):
    db.execute(KEYED_TABLE)
    path = write(numbered(3))
    refused(load(path, "--target", "t", "--reject-file", path), "--reject-file", status=2)
    assert path.read_text() == numbered(3)


KEYS = {
    "none": "",
    "one": ", PRIMARY KEY (id)",
    "two": ", PRIMARY KEY (id), UNIQUE (code)",
    "deferred": ", UNIQUE (id) INITIALLY DEFERRED",
    "exclusion": ", EXCLUDE USING gist (int4range(id, id + 2) WITH &&)",
}


def random_row(rng, number):
    def seldom(usual, *others):
        return rng.choice(others) if rng.random() < 0.015 else usual

    earlier = rng.randint(0, number) * 2
    return [
        seldom(str(number * 2), str(earlier), f" +0{earlier}", str(earlier + 1), "x", None),
        seldom(f"c{number}", f"c{earlier // 2}", "far too long", None),
        seldom(f"{rng.random() * 99:.3f}", "-1", "1e9", "1e1", "NaN", "1..2", None),
        seldom("2024-02-29", "2023-02-29", "Jan 5 2020", "infinity", None),
        seldom(rng.choice("ab"), "z", None),
        "x" * rng.randint(1, 800),
    ]


@pytest.mark.parametrize("keys", KEYS)
def test_rejects_are_those_of_one_insert_a_row(db, load_rejecting, write, keys):
    rng = random.Random(keys)
    rows = [random_row(rng, number) for number in range(3000)]
    columns = f"""(id int NOT NULL, code varchar(8), amount numeric(5,2) CHECK (amount >= 0),
                   day date NOT NULL, k text REFERENCES p, pad text {KEYS[keys]})"""
    db.execute(f"{PARENTS} CREATE TABLE t {columns}; CREATE TABLE model {columns}")
    bad = []
    with db.connect() as connection:
        for line, row in enumerate(rows, 2):
            try:
                connection.execute("INSERT INTO model VALUES (%s, %s, %s, %s, %s, %s)", row)
            except (psycopg.DataError, psycopg.IntegrityError):
                bad.append(line)
    lines = ["id,code,amount,day,k,pad", *(",".join(cell or "" for cell in row) for row in rows)]
    path = write("\n".join(lines))

    for parallel in (1, 2, 5):
        db.execute("TRUNCATE t")
        rejects = load_rejecting(path, "--parallel", parallel)
        assert_same_rows([(r["line"], r["raw"]) for r in rejects], [(n, lines[n - 1]) for n in bad])
        assert_same_rows(db.texts(), db.texts("model"))
