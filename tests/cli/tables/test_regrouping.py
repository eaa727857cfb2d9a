"""Rows are regrouped by partition or by key, where that changes nothing but their place."""

import hashlib
import random
import uuid

import pytest

from support import body, loaded, places, refused

ROWS = 80_000
TWO = "--parallel", 2


def digest(number):
    return uuid.UUID(hashlib.md5(str(number).encode()).hexdigest())


KEYS = {
    "int": lambda n: n - 500,
    "bigint": lambda n: (n - 500) << 31,
    "date": lambda n: f"{1970 + n % 50}-{1 + n // 100:02}-01",
    "uuid": digest,
    "text": lambda n: str(n) * (n % 13),
}


def rows(key=KEYS["int"], replace=None):
    chance, replace = random.Random(1), replace or {}
    lines = (f"{i},{key(chance.randrange(1000))},{body(i)}" for i in range(1, ROWS + 1))
    return "id,key,body\n" + "".join(f"{replace.get(i, it)}\n" for i, it in enumerate(lines, 1))


def partition(db, how="HASH", kind="int", more=""):
    bounds = {
        "HASH": lambda n: f"WITH (MODULUS 100, REMAINDER {n})",
        "RANGE": lambda n: f"FROM ({10 * n - 500}) TO ({10 * n - 490})",
        "LIST": lambda n: f"IN ({n})",
    }[how]
    table = f"CREATE TABLE t (id int, key {kind}, body text{more}) PARTITION BY {how} (key);"
    parts = (f"CREATE TABLE t{n} PARTITION OF t FOR VALUES {bounds(n)};" for n in range(100))
    db.execute(table + "".join(parts))


def assert_whole(db, count=ROWS):
    query = "SELECT count(*), count(DISTINCT id) FROM t WHERE body = repeat(lpad(id::text, 10, '0'), 10)"
    assert db.rows(query) == [(count, count)]


def partitions_at_a_time(db):
    """In a typical stretch of the rows, in the order in which one connection sent them."""
    return db.value("""
        SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY partitions)
        FROM (SELECT count(DISTINCT tableoid) partitions
              FROM (SELECT tableoid, row_number() OVER (ORDER BY xmin::text, arrival) FROM t) sent
              GROUP BY row_number / 500) stretches""")


@pytest.fixture
def arrival(db):
    """A column that shows the order of rows, behind a name that the loader takes for a constant."""
    db.execute("""CREATE SEQUENCE arrivals;
        CREATE FUNCTION arrive(int) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$SELECT nextval('arrivals')$$""")
    return ", arrival bigint GENERATED ALWAYS AS (arrive(id)) STORED"


@pytest.mark.parametrize(
    ("how", "kind"), [("RANGE", "int"), ("LIST", "int"), *(("HASH", kind) for kind in KEYS)]
)
def test_few_partitions_are_written_at_a_time(db, load_text, arrival, how, kind):
    partition(db, how, kind, arrival)
    loaded(load_text(rows((lambda n: n % 100) if how == "LIST" else KEYS[kind]), *TWO))
    assert_whole(db)
    assert partitions_at_a_time(db) <= 32


@pytest.mark.parametrize(("more", "flags"), [(", place serial", TWO), ("", ("--parallel", 1))])
def test_the_order_stays_where_someone_may_count_on_it(db, load_text, arrival, more, flags):
    partition(db, more=more + arrival)
    loaded(load_text(rows(), *flags))
    assert partitions_at_a_time(db) > 80


@pytest.mark.parametrize("bad", [1, 30_000, ROWS])
def test_a_refused_row_keeps_its_line(db, load_text, bad):
    partition(db, more=f" CHECK (id <> {bad})")
    refused(load_text(rows(), *TWO), f"line {bad + 1}:", f'"{bad}"')
    assert_whole(db, 0)


def test_rows_and_lines_stay_whole_through_many_windows(db, load, write):
    db.execute("CREATE TABLE t (id int, key uuid PRIMARY KEY, body text)")
    # A table that has no pages would get its index last.
    page = "INSERT INTO t VALUES (0, gen_random_uuid()); DELETE FROM t"
    db.execute(page)
    count = 100_000
    path = write("".join(f"{i},{digest(i)},{body(i) * 16}\n" for i in range(1, count + 1)))
    loaded(load(path, "--target", "t", *TWO))
    whole = "key = md5(id::text)::uuid AND body = repeat(lpad(id::text, 10, '0'), 160)"
    assert db.value(f"SELECT count(DISTINCT id) FROM t WHERE {whole}") == count
    # Each connection takes its rows in rising order, so it takes regrouping to step back often.
    steps = "SELECT id < lag(id) OVER () back FROM t"
    assert db.value(f"SELECT count(*) FROM ({steps}) s WHERE back") > count / 4

    db.execute(f"TRUNCATE t; {page}; ALTER TABLE t ADD CHECK (id <> 97531)")
    refused(load(path, "--target", "t", *TWO), "line 97531:")


def test_bad_rows_are_set_aside_with_their_lines(db, load_rejecting, write):
    partition(db, "RANGE", more=" CHECK (id % 25000 <> 0)")
    rejects = load_rejecting(write(rows(replace={70_000: "0,x,", 79_000: "1,,"})), *TWO)
    assert [line - 1 for line, _ in places(rejects)] == [25_000, 50_000, 70_000, 75_000, 79_000]
    assert_whole(db, ROWS - 5)


def test_random_keys_reach_their_index_in_order(db, load_text, load_rejecting, write):
    db.execute("CREATE TABLE t (id int, key uuid PRIMARY KEY, body text)")
    text = "".join(f"{i},{digest(i)},{body(i)}\n" for i in range(1, ROWS + 1))
    loaded(load_text(text, *TWO))
    assert_whole(db)
    jumps = "SELECT count(*) FROM (SELECT left(key::text, 2) < lag(left(key::text, 2)) OVER () jump FROM t) d WHERE jump"
    assert db.value(jumps) < ROWS / 8

    # Of two rows with one key, it is still the later that is set aside.
    db.execute("TRUNCATE t")
    assert places(load_rejecting(write(f"{text}0,{digest(9)},\n"), *TWO)) == [(ROWS + 1, "key")]


def with_odd_values(replace=None):
    """One key in 500 is spelt as only the server reads it."""
    odd = {n: f"{n},0{n % 7}.1.1.1,{body(n)}" for n in range(250, ROWS, 500)}
    return rows(lambda n: f"10.0.{n % 256}.1", odd | (replace or {}))


def test_a_few_odd_values_leave_the_other_rows_in_binary(load_text, db):
    db.execute("CREATE TABLE t (id int, key inet, body text); CREATE TABLE u (LIKE t)")
    text = with_odd_values()
    statements = loaded(load_text(text, *TWO, "--trace-level", 5)).stderr
    with db.connect() as server, server.cursor().copy("COPY u FROM STDIN CSV HEADER") as copy:
        copy.write(text)
    assert db.texts() == db.texts("u")
    assert 2 <= statements.count("(FORMAT binary)") <= statements.count("FROM STDIN") <= 14


@pytest.mark.parametrize("key", ["no address", "10.0.0.1"])
@pytest.mark.parametrize("number", [251, 40_000, ROWS])
def test_a_bad_row_among_odd_ones_has_its_own_line(load, load_rejecting, write, db, key, number):
    db.execute("CREATE TABLE t (id int, key inet, body text CHECK (body <> 'bad'))")
    path = write(with_odd_values({number: f"{number},{key},bad"}))
    refused(load(path, "--target", "t", *TWO), f"line {number + 1}:")
    assert [reject["line"] for reject in load_rejecting(path, *TWO)] == [number + 1]
    assert db.value("SELECT count(DISTINCT id) FROM t") == ROWS - 1
