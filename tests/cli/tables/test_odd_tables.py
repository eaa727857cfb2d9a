"""Tables whose make-up could lead an upsert, a reject or a label astray."""

import json

import pytest

from support import numbered, refused

MANY = 60_000


def test_a_partition_as_the_target_keeps_its_keys_in_order(db, load):
    db.execute(
        "CREATE TABLE p (k int PRIMARY KEY, v int) PARTITION BY RANGE (k);"
        "CREATE TABLE t PARTITION OF p DEFAULT"
    )
    rows = "".join(f"{i % 100},{i}\n" for i in range(MANY))

    result = load("-", "--target", "t", "--upsert-key", "k", "--parallel", 4, stdin=rows)

    assert result.returncode == 0, result.stderr
    assert db.rows("SELECT k, v FROM t ORDER BY k") == [(k, MANY - 100 + k) for k in range(100)]


def test_a_default_that_updates_a_counter_does_not_clash_with_itself(db, load):
    db.execute(
        "CREATE TABLE counter AS SELECT 0 AS n;"
        "CREATE FUNCTION next() RETURNS int AS 'UPDATE counter SET n = n + 1 RETURNING n'"
        " LANGUAGE sql; CREATE TABLE t (body text, n int DEFAULT next())"
    )

    result = load("-", "--target", "t", "--parallel", 2, stdin="body\n" + ("x" * 999 + "\n") * 900)

    assert result.returncode == 0, result.stderr
    assert db.rows("SELECT count(DISTINCT n), max(n) FROM t") == [(900, 900)]


@pytest.mark.parametrize(
    ("schema", "text", "flags", "row"),
    [
        (
            "CREATE TABLE t (k int PRIMARY KEY, v text NOT NULL);"
            "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1, 'child')",
            "k,v\n1,mine\n",
            ["--deduplicate-key", "k"],
            (1, "child"),
        ),
        (
            "CREATE TABLE t (k int PRIMARY KEY, v text, n int,"
            " g int NOT NULL GENERATED ALWAYS AS (n + 1) STORED); INSERT INTO t VALUES (1, 'a', 2)",
            "k,v\n1,b\n",
            ["--upsert-key", "k"],
            (1, "b", 2, 3),
        ),
    ],
)
def test_an_upsert_is_completed_from_the_right_row(schema, text, flags, row, db, load):
    db.execute(schema)

    result = load("-", "--target", "t", *flags, stdin=text)

    assert result.returncode == 0, result.stderr
    assert db.rows("SELECT * FROM t") == [row]


def test_a_merge_never_puts_a_stored_value_through_a_trigger_again(db, load):
    db.execute(
        "CREATE TABLE t (k int PRIMARY KEY, v int CHECK (v > 0), w text);"
        "CREATE FUNCTION f() RETURNS trigger AS 'BEGIN NEW.v := NEW.v * 100; RETURN NEW; END'"
        " LANGUAGE plpgsql; CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();"
        "INSERT INTO t VALUES (1, 5, 'a')"
    )

    load("-", "--target", "t", "--upsert-key", "k", "--on-conflict", "merge", stdin="k,v,w\n1,,b\n")

    assert db.rows("TABLE t") == [(1, 500, "b")]


@pytest.mark.parametrize(
    ("schema", "text", "lines"),
    [
        (
            "CREATE TABLE t (k int PRIMARY KEY, p int REFERENCES t, u text UNIQUE)",
            "k,p,u\n1,3,a\n2,,x\n3,,x\n",
            [2, 4],
        ),
        (
            "CREATE TABLE t (k int); CREATE FUNCTION f() RETURNS trigger AS 'BEGIN IF NEW.k = 2"
            " THEN RAISE insufficient_privilege; END IF; RETURN NEW; END' LANGUAGE plpgsql;"
            "CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
            "k\n1\n2\n3\n",
            [3],
        ),
    ],
)
def test_the_right_rows_are_rejected(schema, text, lines, db, load, tmp_path):
    db.execute(schema)
    rejects = tmp_path / "rejects"

    result = load("-", "--target", "t", "--max-errors", 5, "--reject-file", rejects, stdin=text)

    assert result.returncode == 3, result.stderr
    assert sorted(json.loads(line)["line"] for line in rejects.read_text().splitlines()) == lines


@pytest.mark.parametrize(
    ("header", "flags"),
    [("b,a", []), ("a,b", ["--null-as", "2"]), ("a,b", ["--timezone", "Asia/Tokyo"])],
)
def test_a_label_refuses_the_same_rows_read_in_another_way(header, flags, db, load):
    db.execute("CREATE TABLE t (a int, b int)")
    labelled = ["-", "--target", "t", "--label", "once"]
    assert load(*labelled, stdin="a,b\n1,2\n").returncode == 0

    result = load(*labelled, *flags, stdin=f"{header}\n1,2\n")

    assert result.returncode == 1
    assert "changed" in result.stderr
    assert db.rows("TABLE t") == [(1, 2)]


def test_a_label_loads_again_what_a_crash_took_from_an_unlogged_table(own_server, load, tmp_path):
    server = own_server({"synchronous_commit": "on"})
    server.db.execute("CREATE UNLOGGED TABLE t (a int CONSTRAINT small CHECK (a < 5))")
    path = tmp_path / "rows.csv"
    path.write_text("a\n1\n2\n3\n4\n5\n6\n")
    labelled = [path, "--target", "t", "--label", "once", "--commit-every", 2]
    assert load(*labelled, conninfo=server.conninfo).returncode == 1
    server.db.execute("ALTER TABLE t DROP CONSTRAINT small")
    server.restart("immediate")

    result = load(*labelled, conninfo=server.conninfo)

    assert result.returncode == 0, result.stderr
    assert server.db.value("SELECT array_agg(a ORDER BY a) FROM t") == [1, 2, 3, 4, 5, 6]


def test_a_key_twice_in_a_foreign_partition_does_not_hang(db, load_text):
    db.execute(f"""CREATE EXTENSION postgres_fdw; CREATE TABLE far (id int PRIMARY KEY, body text);
        CREATE SERVER same FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '127.0.0.1', port '{db.value("SHOW port")}', dbname '{db.name}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER same OPTIONS (user 'postgres');
        CREATE TABLE t (id int, body text) PARTITION BY RANGE (id);
        CREATE FOREIGN TABLE near PARTITION OF t DEFAULT SERVER same OPTIONS (table_name 'far')""")
    refused(load_text(numbered(5000, replace={3000: "1,again"}), "--parallel", 2), "far_pkey")
    assert db.table("far") == []
