-- One of each kind of object that a migration could get wrong.
CREATE EXTENSION citext;
CREATE EXTENSION ltree;
CREATE EXTENSION btree_gist;
CREATE EXTENSION postgres_fdw;
CREATE SCHEMA "Odd ""schema""";
CREATE SCHEMA empty;
CREATE TYPE mood AS ENUM ('NULL', 'NA', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE TYPE float_range AS RANGE (subtype = float8);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE COLLATION plain (locale = 'C');

CREATE TABLE every_type (
    id int PRIMARY KEY, flag bool, small int2, exact numeric, real4 float4, real8 float8, cash money, fixed char(4),
    words text COLLATE plain, bytes bytea, day date, clock timetz, stamp timestamp, instant timestamptz, span interval,
    doc json, docb jsonb, id128 uuid, net inet, bits varbit, spot point, search tsvector, during tstzrange, grid int[],
    feeling mood, feelings mood[], duo pair, part float_range, count positive, name citext, path ltree, rel regclass,
    rights aclitem[], fact xid);
INSERT INTO every_type VALUES
    (1, true, -32768, 1.500, 0.1, 1e-310, -1234.56, 'a', E'tab\t"é"\\\n\\N', '\x00ff', '0044-03-15 BC', '10:00+05:30',
     'infinity', '1890-01-01 00:00Z', '-1 mon +2 days -03:00', '{"a":  1, "a": 2}', '[1.0, null]', gen_random_uuid(),
     '10.0.0.1', '101', '(1.5,-2)', 'a:1 b', '[2026-01-01Z,)', '[0:1][2:3]={{1,NULL},{3,4}}', 'NULL', '{NA,"NULL",NULL}',
     '(1,"x, y")', '(0.1,0.2]', 7, 'NA', 'NA', 'every_type', ARRAY[makeaclitem(0, 10, 'SELECT', false)], '42');
INSERT INTO every_type (id, exact, real8, words, docb, name) VALUES (2, 'NaN', '-0', '', 'null', 'null');

CREATE TABLE "Odd ""schema"""."a;b
c" ("select" int PRIMARY KEY, "x y" text);
INSERT INTO "Odd ""schema"""."a;b
c" VALUES (1, 'one');

CREATE SEQUENCE free_numbers START 10 INCREMENT 5;
CREATE SEQUENCE unused;
CREATE TABLE parent (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ticket serial, number int DEFAULT nextval('free_numbers'),
    gone int, name text NOT NULL, upper_name text GENERATED ALWAYS AS (upper(name)) STORED, favourite int,
    changed int NOT NULL DEFAULT 0) WITH (fillfactor = 70);
ALTER TABLE parent DROP gone;
CREATE TABLE child (
    id bigserial PRIMARY KEY, parent int NOT NULL REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE,
    sibling int8 REFERENCES child, note text, during int4range, EXCLUDE USING gist (parent WITH =, during WITH &&));
ALTER TABLE child ALTER note SET STORAGE EXTERNAL;
ALTER TABLE parent ADD FOREIGN KEY (favourite) REFERENCES child DEFERRABLE;
CREATE UNIQUE INDEX ON parent (lower(name)) WHERE id > 0;
CREATE INDEX by_parent ON child (parent) INCLUDE (sibling);
ALTER TABLE child CLUSTER ON by_parent;
CREATE STATISTICS together ON parent, sibling FROM child;
CREATE FUNCTION count_change() RETURNS trigger LANGUAGE plpgsql AS $$
--
-- TOC entry 1 (class 1259 OID 1)
--
BEGIN NEW.changed = NEW.changed + 1; RETURN NEW; END $$;
CREATE TRIGGER counting BEFORE INSERT OR UPDATE ON parent FOR EACH ROW EXECUTE FUNCTION count_change();
INSERT INTO parent (name) SELECT 'p' || n FROM generate_series(1, 50) n;
INSERT INTO child (parent, note) SELECT n % 50 + 1, repeat(md5(n::text), n % 2 * 200) FROM generate_series(1, 200) n;
UPDATE parent SET favourite = 1 WHERE id = 2;
ALTER TABLE parent ADD CHECK (name <> 'p3') NOT VALID;

CREATE TABLE events (id int, day date, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE events_2025 PARTITION OF events FOR VALUES FROM ('2025-01-01') TO ('2026-01-01') PARTITION BY HASH (id);
CREATE TABLE events_2025_0 PARTITION OF events_2025 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE events_2025_1 PARTITION OF events_2025 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE events_2026 (note text, day date NOT NULL, id int NOT NULL);
ALTER TABLE events ATTACH PARTITION events_2026 FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');
CREATE INDEX ON events (note);
INSERT INTO events SELECT n, date '2025-01-01' + n, 'e' FROM generate_series(0, 700) n;
CREATE TABLE remarks (id int PRIMARY KEY, event int, day date, FOREIGN KEY (event, day) REFERENCES events);
INSERT INTO remarks VALUES (1, 0, '2025-01-01');

CREATE TABLE animal (id int PRIMARY KEY, name text);
CREATE TABLE dog (breed text, PRIMARY KEY (id)) INHERITS (animal);
INSERT INTO animal VALUES (1, 'any');
INSERT INTO dog VALUES (1, 'rex', 'pug');

CREATE TABLE keyless (n int, long text, doc json, twice int GENERATED ALWAYS AS (2 * n) STORED);
ALTER TABLE keyless ALTER long SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
INSERT INTO keyless VALUES (1, NULL, '{}'), (1, NULL, '{}'), (2, repeat('x', 9000), NULL);
CREATE TABLE shifting (id int PRIMARY KEY DEFERRABLE, name text);
ALTER TABLE shifting REPLICA IDENTITY FULL;
INSERT INTO shifting VALUES (1, 'a'), (2, 'b'), (3, 'c');
CREATE TABLE by_index (code text NOT NULL, amount int);
CREATE UNIQUE INDEX by_code ON by_index (code);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_code;
INSERT INTO by_index VALUES ('a', 1), ('b', 2);
CREATE UNLOGGED TABLE scratch (n int);
INSERT INTO scratch VALUES (1);
CREATE TABLE no_columns ();
INSERT INTO no_columns SELECT FROM generate_series(1, 3);
CREATE TABLE typed OF pair (PRIMARY KEY (a));
INSERT INTO typed VALUES (1, 'b');

CREATE VIEW families AS SELECT parent.id, parent.name, count(*) FROM parent JOIN child ON parent = parent.id GROUP BY 1;
CREATE MATERIALIZED VIEW sizes AS TABLE families;
CREATE UNIQUE INDEX ON sizes (id);
CREATE MATERIALIZED VIEW a_total AS SELECT sum(count) FROM sizes;
CREATE MATERIALIZED VIEW unfilled AS TABLE families WITH NO DATA;
CREATE RULE keep AS ON DELETE TO remarks WHERE old.id < 0 DO INSTEAD NOTHING;
ALTER TABLE remarks ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON remarks USING (id > 100);
CREATE PUBLICATION theirs FOR TABLE animal;
CREATE SERVER elsewhere FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '1');
CREATE USER MAPPING FOR PUBLIC SERVER elsewhere OPTIONS (password 'sesame');
CREATE FOREIGN TABLE far (n int) SERVER elsewhere;
GRANT SELECT (name), UPDATE ON parent TO PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA empty GRANT SELECT ON TABLES TO PUBLIC;
COMMENT ON COLUMN parent.name IS E'two\nlines';
COMMENT ON INDEX by_parent IS 'an index';

SELECT lo_from_bytea(1001, decode(repeat(md5('x'), 300000), 'hex')), lo_create(1002);
GRANT SELECT ON LARGE OBJECT 1001 TO PUBLIC;
COMMENT ON LARGE OBJECT 1002 IS 'empty';
