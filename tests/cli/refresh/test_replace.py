"""--replace leaves exactly the input's rows, and everything else as it was."""

import pytest

from refreshing import (
    DEPENDANTS,
    ITEMS,
    PRIMARY_KEY,
    as_csv,
    counts,
    fill,
    items,
    oid_of,
    schema_of,
    shadows,
    stored_items,
)
from support import KEYED_TABLE, MANY, assert_numbered, loaded, numbered, places, refused, report

OLD, NEW = items(range(1, 11)), items(range(4, 16), price=2)
# A trigger keeps a table from being swapped.
IN_PLACE = DEPENDANTS["trigger"][0]
ways = pytest.mark.parametrize("way", ["SELECT", IN_PLACE], ids=["swap", "in place"])


@pytest.fixture
def table(db):
    db.execute(f"{ITEMS}; {PRIMARY_KEY}")
    fill(db, OLD)


@pytest.mark.parametrize("name", DEPENDANTS)
def test_what_depends_on_the_table_survives(db, table, role, load_text, name):
    sql, is_swapped = DEPENDANTS[name]
    db.execute(sql.format(role=role))
    schema, oid = schema_of(db), oid_of(db)
    method = report(load_text(as_csv(NEW), "--replace", "--dry-run", "--json"))["method"]
    assert ("by a swap" if is_swapped else "in place, in one transaction, because") in method
    assert (stored_items(db), schema_of(db)) == (OLD, schema)
    result = loaded(load_text(as_csv(NEW), "--replace"))
    assert stored_items(db) == NEW
    assert schema_of(db) == schema
    assert (oid_of(db) != oid) == is_swapped, result.stderr
    assert is_swapped or method.partition("because")[2].rstrip(".") in result.stderr


def test_one_swap_keeps_all_of_them_together(db, table, role, load_text):
    for sql, is_swapped in DEPENDANTS.values():
        db.execute(sql.format(role=role) if is_swapped else "SELECT")
    schema, oid = schema_of(db), oid_of(db)
    for flags in ([], ["--max-errors", 1]):
        assert loaded(load_text(as_csv(NEW), "--replace", *flags)).stderr == ""
        assert (stored_items(db), schema_of(db)) == (NEW, schema)
    assert oid_of(db) != oid
    assert db.value("SELECT count(*) FROM on_v") == len(NEW)


def test_names_are_only_ever_names(db, load, write):
    name = '"a ""b"" %s $1"."x.y\'; --"'
    db.execute(
        f'CREATE SCHEMA "a ""b"" %s $1"; CREATE TABLE {name} ("i d" serial PRIMARY KEY, "%I" int REFERENCES {name})'
    )
    db.execute(f"CREATE VIEW v AS TABLE {name}")
    schema = schema_of(db)
    for mode, row in ("--replace", (1, 1)), ("--sync", (2, 2)):
        assert loaded(load(write(as_csv([row], "i d,%I")), "--target", name, mode)).stderr == ""
        assert (db.table("v"), schema_of(db)) == ([row], schema)


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_large_input_is_counted_and_analyzed(db, load_text, parallel):
    db.execute(f"{KEYED_TABLE}; INSERT INTO t VALUES (0, 'old'), (1, 'old')")
    summary = report(load_text(numbered(), "--replace", "--json", "--parallel", parallel))
    assert (counts(summary), summary["slots"]) == ((MANY, 0, 0, 2), parallel)
    assert_numbered(db)
    assert db.value("SELECT count(*) FROM pg_stats WHERE tablename = 't'") == 2


@ways
def test_columns_that_the_input_lacks_take_their_defaults(db, table, load_text, way):
    db.execute(
        f"ALTER TABLE t ADD note text DEFAULT 'none', ADD other int; UPDATE t SET note = 'old', other = 1; {way}"
    )
    loaded(load_text(as_csv(OLD), "--replace"))
    assert db.rows("SELECT DISTINCT note, other FROM t") == [("none", None)]


@ways
@pytest.mark.parametrize("column", ["serial", "int GENERATED ALWAYS AS IDENTITY"])
def test_sequences_go_on_past_old_and_new_values(db, load_text, way, column):
    db.execute(ITEMS.replace("id int NOT NULL", f"id {column} PRIMARY KEY") + f"; {way}")
    insert = "INSERT INTO t (code) VALUES ('next') RETURNING id"
    loaded(load_text(as_csv(NEW), "--replace"))
    assert db.value(insert) == 16
    loaded(load_text(as_csv(OLD), "--replace"))
    assert db.value(insert) == 17
    loaded(load_text("code\na\nb\n", "--replace"))
    assert (db.rows("SELECT id FROM t ORDER BY 1"), db.value(insert)) == ([(18,), (19,)], 20)


def test_triggers_see_the_change_and_shape_every_row(db, table, load_text):
    db.execute("""
        CREATE TABLE seen (what text);
        CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (TG_OP);
            IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
            NEW.code = upper(NEW.code); RETURN NEW; END $$;
        CREATE TRIGGER shout BEFORE INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION shout()""")
    loaded(load_text(as_csv(NEW), "--replace"))
    assert [row[2] for row in stored_items(db)] == [row[2].upper() for row in NEW]
    assert db.rows("SELECT what, count(*) FROM seen GROUP BY 1 ORDER BY 1") == [
        ("DELETE", 10),
        ("INSERT", 12),
    ]


def test_a_cascade_takes_only_the_children_of_rows_that_go(db, table, load_text):
    db.execute(
        "CREATE TABLE parts (item int REFERENCES t ON DELETE CASCADE); INSERT INTO parts VALUES (1), (5)"
    )
    loaded(load_text(as_csv(NEW), "--replace"))
    assert db.table("parts") == [(5,)]
    db.execute("CREATE SEQUENCE ids START 100; ALTER TABLE t ALTER id SET DEFAULT nextval('ids')")
    refused(load_text("code\na\n", "--replace"), "unique key", "parts")
    assert (db.table("parts"), stored_items(db)) == ([(5,)], NEW)


@ways
def test_a_row_that_others_refer_to_cannot_go(db, table, load_text, way):
    db.execute(f"CREATE TABLE orders (item int REFERENCES t); INSERT INTO orders VALUES (2); {way}")
    schema = schema_of(db)
    result = refused(
        load_text(as_csv(NEW), "--replace", "--max-errors", 9),
        "orders",
        "=(2)",
        "input lacks",
        "Nothing was committed",
    )
    assert "headrace_new" not in result.stderr
    assert (stored_items(db), schema_of(db)) == (OLD, schema)


@pytest.mark.parametrize("privileges", ["SELECT, INSERT, DELETE", "ALL"])
def test_a_role_that_does_not_own_the_table_replaces_in_place(
    db, table, role, load_text, privileges
):
    db.execute(f"GRANT {privileges} ON t TO {role}")
    result = loaded(load_text(as_csv(NEW), "--replace", conninfo=db.with_options(user=role)))
    assert "does not own" in result.stderr
    assert stored_items(db) == NEW


@pytest.mark.parametrize("may_create", [True, False])
def test_an_owner_needs_only_the_right_to_make_tables_for_a_swap(
    db, table, role, load_text, may_create
):
    db.execute(f"ALTER TABLE t OWNER TO {role}; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {role}" if may_create else "SELECT")
    oid = oid_of(db)
    loaded(load_text(as_csv(NEW), "--replace", conninfo=db.with_options(user=role)))
    assert (stored_items(db), oid_of(db) != oid) == (NEW, may_create)


def test_a_view_can_be_the_target(db, table, load, write):
    db.execute("CREATE VIEW low AS SELECT * FROM t WHERE id < 5")
    loaded(load(write(as_csv(items([0]))), "--target", "low", "--replace"))
    assert stored_items(db) == items([0, *range(5, 11)])


BAD_ROWS = {
    "duplicate key": (("4", "1", "again", "1.50"), "the_key|duplicate key", "id"),
    "foreign key": (("99", "77", "lost", "1.50"), "t_kind_fkey", "kind"),
    "other index": (("99", "1", "code 4", "1.50"), "t_code_key", "code"),
    "check": (("99", "1", "cheap", "-1"), "t_price_check", "price"),
    "value": (("99", "1", "odd", "much"), "numeric", "price"),
}


@ways
@pytest.mark.parametrize("from_pipe", [False, True])
@pytest.mark.parametrize("fault", BAD_ROWS)
def test_a_bad_row_has_its_line_and_can_be_set_aside(
    db, table, load, load_rejecting, write, way, from_pipe, fault
):
    db.execute(
        f"ALTER TABLE t ADD FOREIGN KEY (kind) REFERENCES kinds, ADD UNIQUE (code), ADD CHECK (price > 0); {way}"
    )
    schema = schema_of(db)
    row, words, column = BAD_ROWS[fault]
    text = as_csv([*NEW[:5], row, *NEW[5:]])
    source, options = ("-", {"stdin": text}) if from_pipe else (write(text), {})
    result = refused(
        load(source, "--target", "t", "--replace", **options), "line 7:", "Nothing was committed"
    )
    assert any(word in result.stderr for word in words.split("|"))
    assert "headrace_new" not in result.stderr
    assert (stored_items(db), schema_of(db)) == (OLD, schema)
    rejects = load_rejecting(source, "--replace", **options)
    assert (places(rejects), rejects[0]["raw"]) == ([(7, column)], ",".join(row))
    assert "headrace_new" not in rejects[0]["error"]
    assert (stored_items(db), schema_of(db)) == (NEW, schema)


@ways
def test_the_old_version_of_a_rejected_row_goes_too(db, table, load_rejecting, write, way):
    db.execute(f"ALTER TABLE t ADD CHECK (price > 0); {way}")
    assert (
        len(load_rejecting(write(as_csv([("4", "4", "code 4", "-1"), *NEW[1:]])), "--replace")) == 1
    )
    assert stored_items(db) == NEW[1:]


def test_rejects_of_the_first_pass_are_not_counted_twice(db, load_rejecting, write):
    db.execute(KEYED_TABLE)
    text = numbered(replace={10: "x,bad", MANY: "1,again"})
    assert [each["line"] for each in load_rejecting(write(text), "--replace", "--parallel", 4)] == [
        11,
        MANY + 1,
    ]
    assert_numbered(db, without=[10, MANY])


@pytest.mark.parametrize("mode", ["--replace", "--sync"])
@pytest.mark.parametrize("text", ["", "id,kind,code,price\n", "id,kind,code,price\nx,1,bad,1\n"])
def test_an_input_with_no_rows_empties_the_table_only_if_asked(db, table, load_text, mode, text):
    refused(load_text(text, mode, "--max-errors", 5), "no row", "--min-rows 0")
    assert (stored_items(db), shadows(db)) == (OLD, [])
    assert load_text(text, mode, "--max-errors", 5, "--min-rows", 0).returncode in (0, 3)
    assert stored_items(db) == []


@pytest.mark.parametrize("mode", [["--replace"], ["--sync"], ["--upsert-key", "id"]])
def test_min_rows_refuses_a_short_input(db, table, load_text, mode):
    refused(load_text(as_csv(NEW), *mode, "--min-rows", 13), "12 rows", "13")
    assert stored_items(db) == OLD
    loaded(load_text(as_csv(NEW), *mode, "--min-rows", 12))


@pytest.mark.parametrize(
    "flags",
    [
        ["--commit-every", 5],
        ["--sync"],
        ["--on-conflict", "skip"],
        ["--newest-by", "price"],
        ["--sync-where", "true"],
    ],
)
def test_flags_that_cannot_go_with_it_are_refused(db, table, load_text, flags):
    refused(load_text(as_csv(NEW), "--replace", *flags), flags[0], status=2)
    assert stored_items(db) == OLD


@pytest.mark.parametrize("mode", ["--replace", "--sync"])
def test_the_first_night_creates_the_table(db, load_text, mode):
    flags = [mode, "--create", "--upsert-key", "id"]
    loaded(load_text(numbered(replace={MANY: "1.5,wide"}), *flags))
    assert (db.types(), db.value("SELECT count(*) FROM t")) == (["numeric", "text"], MANY)
    loaded(load_text("id,body\n1,one\n", *flags))
    assert db.table() == [(1, "one")]


@ways
def test_a_label_replaces_once_and_outlives_later_swaps(db, table, load_text, way):
    db.execute(way)
    loaded(load_text(as_csv(NEW), "--replace", "--label", "monday"))
    loaded(load_text(as_csv(OLD), "--replace"))
    assert report(load_text(as_csv(NEW), "--replace", "--label", "monday", "--json"))[
        "already_loaded"
    ]
    assert stored_items(db) == OLD


@pytest.mark.parametrize("mode", ["--replace", "--sync"])
def test_a_label_whose_rows_are_all_in_does_not_take_their_absence_for_the_input(
    db, table, load_text, mode
):
    loaded(load_text(as_csv(OLD), mode, "--label", "first"))
    db.execute("ALTER TABLE headrace.labels ADD CHECK (NOT complete) NOT VALID")
    for _ in range(2):
        loaded(load_text(as_csv(NEW), mode, "--label", "second", "--min-rows", 0))
        assert stored_items(db) == NEW


def test_init_and_finalize_sql_run_around_it(db, table, load_text):
    flags = [
        "--init-sql",
        "DELETE FROM kinds WHERE id = 9",
        "--finalize-sql",
        "CREATE TABLE done AS TABLE t",
    ]
    refused(load_text(as_csv([("x", 1, "a", 1)]), "--replace", *flags))
    assert db.value("SELECT count(*) FROM kinds") == 10
    loaded(load_text(as_csv(NEW), "--replace", *flags))
    assert (db.value("SELECT count(*) FROM kinds"), db.texts("done")) == (9, NEW)


@pytest.mark.parametrize("pgbouncer", [1, 2, 8], indirect=True)
@pytest.mark.parametrize("mode", ["--replace", "--sync"])
def test_a_pooler_of_any_size_will_do(db, pgbouncer, load_text, mode):
    db.execute(f"{KEYED_TABLE}; CREATE INDEX ON t (body); INSERT INTO t VALUES (0, 'old')")
    loaded(load_text(numbered(), mode, conninfo=pgbouncer))
    assert_numbered(db)


@pytest.mark.parametrize("bad", ["1,6,99", "1,7,0"], ids=["by a check", "as a duplicate"])
def test_a_rejected_rows_stored_version_keeps_no_other_row_out(load_rejecting, write, db, bad):
    db.execute("""CREATE TABLE t (k int PRIMARY KEY, u int UNIQUE, w int);
                  INSERT INTO t VALUES (1, 5, 0); ALTER TABLE t ADD CHECK (w < 15) NOT VALID""")
    rejects = load_rejecting(write(f"k,u,w\n3,7,0\n2,5,0\n{bad}\n"), "--replace")
    assert [reject["line"] for reject in rejects] == [4]
    assert db.table() == [(2, 5, 0), (3, 7, 0)]
