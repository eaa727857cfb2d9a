"""What the tests of replacing and syncing share."""

import csv
import io
import re

from support import succeeds

# Each is SQL for the table of ITEMS, and whether a swap can keep what it makes.
ITEMS = """
    CREATE TABLE kinds (id int PRIMARY KEY);
    INSERT INTO kinds SELECT generate_series(0, 9);
    CREATE TABLE t (id int NOT NULL, kind int, code varchar(20) NOT NULL, price numeric(10, 2));
    CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'
"""
PRIMARY_KEY = "ALTER TABLE t ADD CONSTRAINT the_key PRIMARY KEY (id)"
DEPENDANTS = {
    "views": (
        """CREATE VIEW v WITH (security_barrier) AS SELECT * FROM t WHERE code IN ('a', 'b') OR id > 0
               WITH LOCAL CHECK OPTION;
           CREATE VIEW on_v AS SELECT v.id, kinds.id AS kind FROM v JOIN kinds ON kinds.id = kind;
           CREATE VIEW grouped AS SELECT id, code, count(*) FROM t GROUP BY id;
           COMMENT ON VIEW v IS 'a view'; GRANT SELECT ON v TO PUBLIC""",
        True,
    ),
    "grants": (
        """GRANT SELECT, INSERT ON t TO {role} WITH GRANT OPTION; GRANT SELECT (id), UPDATE (code) ON t TO PUBLIC;
           ALTER DEFAULT PRIVILEGES GRANT DELETE ON TABLES TO PUBLIC;
           ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO PUBLIC""",
        True,
    ),
    "owner": ("ALTER TABLE t OWNER TO {role}", True),
    "comments": (
        """COMMENT ON TABLE t IS 'it''s 100%'; COMMENT ON COLUMN t.code IS E'a\\\\b';
           COMMENT ON CONSTRAINT the_key ON t IS 'key'; COMMENT ON INDEX the_key IS 'index'""",
        True,
    ),
    "indexes": (
        """CREATE INDEX "Odd ""Name"" " ON t (kind DESC NULLS LAST) INCLUDE (price) WITH (fillfactor = 70);
           CREATE UNIQUE INDEX by_code ON t (lower(code)) WHERE code NOT IN ('x', 'y') OR code IN ('p', 'q');
           ALTER INDEX by_code ALTER 1 SET STATISTICS 50;
           CREATE INDEX ON t USING hash (code); CREATE INDEX ON t USING brin (id);
           ALTER TABLE t CLUSTER ON the_key""",
        True,
    ),
    "constraints": (
        """ALTER TABLE t ADD CONSTRAINT positive CHECK (price >= 0), ADD CHECK (code NOT IN ('x', 'y')),
               ADD CONSTRAINT later UNIQUE (id, code) DEFERRABLE INITIALLY DEFERRED,
               ADD CONSTRAINT apart EXCLUDE USING btree (id WITH =) WHERE (id > 0);
           COMMENT ON CONSTRAINT positive ON t IS 'check'""",
        True,
    ),
    "foreign key": (
        """ALTER TABLE t ADD CONSTRAINT to_kinds FOREIGN KEY (kind) REFERENCES kinds ON DELETE SET NULL DEFERRABLE;
           COMMENT ON CONSTRAINT to_kinds ON t IS 'out'""",
        True,
    ),
    "referenced": (
        """CREATE TABLE orders (item int CONSTRAINT to_t REFERENCES t ON UPDATE CASCADE); INSERT INTO orders VALUES (5);
           COMMENT ON CONSTRAINT to_t ON orders IS 'in'""",
        True,
    ),
    "self reference": ("ALTER TABLE t ADD parent int DEFAULT 5 REFERENCES t", True),
    "update triggers": (
        """CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW WHEN (old.id > 0) EXECUTE FUNCTION pass();
           CREATE TRIGGER off AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION pass();
           ALTER TABLE t DISABLE TRIGGER off, ENABLE ALWAYS TRIGGER touch; COMMENT ON TRIGGER off ON t IS 'off'""",
        True,
    ),
    "policies": (
        """ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY seen ON t FOR SELECT TO {role} USING (kind IN (SELECT id FROM kinds));
           CREATE POLICY kept ON t AS RESTRICTIVE USING (id > (SELECT min(id) FROM t)) WITH CHECK (price > 0);
           COMMENT ON POLICY seen ON t IS 'policy'""",
        True,
    ),
    "sequences": (
        """ALTER TABLE t ADD counted bigserial, ADD made smallint GENERATED ALWAYS AS IDENTITY
               (SEQUENCE NAME makes START 7 MINVALUE 3 CYCLE);
           GRANT USAGE ON makes TO {role}; COMMENT ON SEQUENCE makes IS 'identity'""",
        True,
    ),
    "statistics": (
        """CREATE STATISTICS together (ndistinct) ON kind, code FROM t; ALTER STATISTICS together SET STATISTICS 20;
           COMMENT ON STATISTICS together IS 'both'; CREATE STATISTICS every ON id, kind FROM t""",
        True,
    ),
    "storage": (
        """ALTER TABLE t ADD gone int, ADD note text COLLATE "C" DEFAULT 'none', ADD twice int GENERATED ALWAYS AS (2 * id) STORED;
           ALTER TABLE t DROP gone, ALTER code SET STORAGE MAIN, ALTER kind SET STATISTICS 17, ALTER kind SET (n_distinct = 10);
           ALTER TABLE t SET (fillfactor = 80, autovacuum_enabled = off, toast.autovacuum_enabled = off)""",
        True,
    ),
    "replica identity": ("ALTER TABLE t REPLICA IDENTITY USING INDEX the_key", True),
    "materialized view": ("CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM t", False),
    "publication": ("CREATE PUBLICATION p FOR TABLE t", False),
    "trigger": (
        "CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION pass()",
        False,
    ),
    "rule": ("CREATE RULE told AS ON DELETE TO t DO ALSO NOTIFY gone", False),
    "cascade": (
        "CREATE TABLE parts (item int REFERENCES t ON DELETE CASCADE); INSERT INTO parts VALUES (5)",
        False,
    ),
    "row type": ("CREATE FUNCTION all_of_t() RETURNS SETOF t LANGUAGE sql AS 'TABLE t'", False),
    "other policy": ("CREATE POLICY used ON kinds USING (id IN (SELECT kind FROM t))", False),
    "not valid": ("ALTER TABLE t ADD CHECK (id < 1000000) NOT VALID", False),
    "type comment": ("COMMENT ON TYPE t IS 'a row'", False),
    "oid check": ("ALTER TABLE t ADD CHECK (tableoid <> 0)", False),
    "heir": ("CREATE TABLE heir () INHERITS (t)", False),
}


def items(ids, price=1):
    """Rows for the table of ITEMS, as the server prints them."""
    return [(str(i), str(i % 10), f"code {i}", f"{price}.50") for i in ids]


def as_csv(rows, header="id,kind,code,price"):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return f"{header}\n{text.getvalue()}"


def fill(db, rows):
    with (
        db.connect() as connection,
        connection.cursor().copy("COPY t (id, kind, code, price) FROM STDIN") as copy,
    ):
        for row in rows:
            copy.write_row(row)


def stored_items(db):
    return db.texts("(SELECT id, kind, code, price FROM t)")


def schema_of(db):
    dump = succeeds("pg_dump", "--schema-only", "--exclude-schema=headrace", db.conninfo)
    return re.sub(r"^\\(un)?restrict .*", "", dump, flags=re.M)


def oid_of(db, name="t"):
    return db.value("SELECT %s::regclass::oid", [name])


def shadows(db):
    return db.rows("SELECT relname FROM pg_class WHERE relname LIKE 'headrace\\_new%'")


def counts(summary):
    return tuple(
        summary[f"rows_{name}"] for name in ("inserted", "updated", "unchanged", "deleted")
    )


def versions(db, name="t"):
    """Where each row is stored, and which transactions have written and locked it."""
    return {
        row[0]: row[1:]
        for row in db.rows(f"SELECT id, ctid::text, xmin::text, xmax::text FROM {name}")
    }
