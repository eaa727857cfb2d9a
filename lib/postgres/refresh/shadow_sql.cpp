#include "postgres/refresh/shadow_sql.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "postgres/refresh/catalog_query.hpp"

namespace headrace::pg {
namespace {

// Each query may use these. `live` and `shadow` are an object's two SQL names, and `spare` is the shadow's own part.
constexpr const char* shadowed_objects_sql = R"(
    WITH relations AS NOT MATERIALIZED (
        SELECT c.*, c.oid AS id, format('%I.%I', nspname, relname) live, format('%I.%I', nspname, '{prefix}' || c.oid) shadow,
            '{prefix}' || c.oid spare, format('SET LOCAL default_tablespace = %L',
                coalesce((SELECT spcname FROM pg_tablespace WHERE oid = reltablespace), '')) set_tablespace
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace),
    tables AS (SELECT * FROM unnest('{{{tables}}}'::oid[]) WITH ORDINALITY given (id, place) JOIN relations USING (id)),
    leaves AS (SELECT * FROM tables WHERE relkind = 'r'),
    indexes AS (
        SELECT i.*, x.*, t.live table_live, t.shadow table_shadow, k.oid constraint_id, contype, condeferrable, condeferred
        FROM leaves t JOIN pg_index x ON indrelid = t.id JOIN relations i ON i.id = indexrelid
        LEFT JOIN pg_constraint k ON conrelid = t.id AND conindid = i.id AND contype IN ('p', 'u', 'x')),
    sequences AS (
        SELECT s.*, t.shadow table_shadow, t.live table_live, attname, attidentity, deptype = 'i' is_identity
        FROM leaves t JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = t.id AND classid = refclassid
        JOIN relations s ON s.id = objid AND s.relkind = 'S' JOIN pg_attribute ON attrelid = t.id AND attnum = refobjsubid),
    statistics AS (
        SELECT x.*, t.live table_live, t.shadow table_shadow, format('%I.%I', nspname, stxname) live,
            format('%I.%I', nspname, '{prefix}' || x.oid) shadow
        FROM leaves t JOIN pg_statistic_ext x ON stxrelid = t.id JOIN pg_namespace n ON n.oid = stxnamespace),
    foreign_keys AS (
        SELECT k.*, child.shadow child_shadow, '{prefix}' || k.oid spare,
            CASE WHEN parent.id IS NULL THEN pg_get_constraintdef(k.oid) ELSE
                replace(pg_get_constraintdef(k.oid), ') REFERENCES ' || parent.live || '(', ') REFERENCES ' || parent.shadow || '(')
            END definition
        FROM pg_constraint k LEFT JOIN leaves child ON child.id = conrelid LEFT JOIN leaves parent ON parent.id = confrelid
        WHERE contype = 'f' AND (child.id IS NOT NULL OR parent.id IS NOT NULL)),
    views AS (
        SELECT * FROM relations WHERE relkind = 'v' AND id IN (
            SELECT ev_class FROM pg_depend JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid
            WHERE refclassid = 'pg_class'::regclass AND refobjid IN (SELECT id FROM leaves))),
    links AS (
        SELECT id FROM tables UNION SELECT inhparent FROM pg_inherits WHERE inhrelid IN (SELECT id FROM leaves)
        UNION SELECT partdefid FROM pg_partitioned_table JOIN pg_inherits ON inhparent = partrelid
        WHERE inhrelid IN (SELECT id FROM leaves) AND partdefid <> 0
        UNION SELECT unnest(ARRAY[conrelid, confrelid]) FROM foreign_keys) )";

/// An array of options as a list for WITH, or NULL.
std::string option_list(std::string_view array, std::string_view prefix = {}) {
    return fmt::format(
        "(SELECT string_agg(format('{}%I = %L', option_name, option_value), ', ') FROM pg_options_to_table({}))",
        prefix, array);
}

/// The server prints an IN list on a varchar with a cast that it would, on reading it back, move to each element.
std::string reparsable(std::string_view definition) {
    return fmt::format("replace({}, '::character varying])::text[]', '::character varying])')", definition);
}

constexpr std::string_view grantee_sql = "CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END";

}  // namespace

ShadowSql::ShadowSql(Connection& connection, std::int32_t load, std::vector<std::string> tables)
    : connection_(&connection), prefix_(fmt::format("{}{}_", shadow_prefix, load)), tables_(std::move(tables)) {}

std::vector<Record> ShadowSql::ask(std::string_view sql) const {
    return ask_catalog(*connection_, fmt::format(fmt::runtime(shadowed_objects_sql), fmt::arg("prefix", prefix_),
                                                 fmt::arg("tables", fmt::join(tables_, ","))) +
                                         std::string(sql));
}

ShadowSql::Statements ShadowSql::list(std::string_view sql) const {
    Statements statements;
    for (const Record& row : ask(fmt::format(
             "SELECT statement FROM ({}) steps (step, statement) WHERE statement IS NOT NULL ORDER BY step", sql)))
        statements.push_back(row.text(0));
    return statements;
}

ShadowSql::Statements ShadowSql::create() const {
    // Until the switch, an identity draws from the live table's sequence.
    return list(fmt::format(R"(
        SELECT 1, format('%s; CREATE %sTABLE %s (LIKE %s INCLUDING ALL EXCLUDING INDEXES EXCLUDING IDENTITY EXCLUDING STATISTICS)%s%s',
            CASE WHEN relkind = 'p' THEN format('SET LOCAL default_tablespace = %L', '') ELSE set_tablespace END,
            CASE WHEN relpersistence = 'u' AND relkind = 'r' THEN 'UNLOGGED ' END, shadow, live,
            coalesce(' PARTITION BY ' || pg_get_partkeydef(id), (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = relam)),
            ' WITH (' || nullif(concat_ws(', ', {0}, {1}), '') || ')') FROM tables t
        UNION ALL SELECT 2, format('ALTER TABLE %s OWNER TO %s', shadow, relowner::regrole) FROM tables
        UNION ALL SELECT 3, format('ALTER TABLE %s ADD CONSTRAINT {2} CHECK (', shadow) || pg_get_partition_constraintdef(id) || ')' FROM leaves
        UNION ALL SELECT 4, format('ALTER TABLE %s ATTACH PARTITION %s %s', parent.shadow, t.shadow, pg_get_expr(t.relpartbound, t.id))
        FROM tables t JOIN pg_inherits ON inhrelid = t.id JOIN tables parent ON parent.id = inhparent
        UNION ALL SELECT 5, format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT pg_catalog.nextval(%L)', shadow, attname, coalesce(
            pg_get_serial_sequence(live, attname), pg_get_serial_sequence(pg_partition_root(id)::text, attname)))
        FROM tables JOIN pg_attribute ON attrelid = id WHERE place = 1 AND attidentity <> '' AND NOT attisdropped
        UNION ALL SELECT 5, format('ALTER TABLE %s ALTER %I SET ', shadow, attname) || setting
        FROM leaves JOIN pg_attribute ON attrelid = id AND attnum > 0 AND NOT attisdropped,
            unnest(ARRAY['STATISTICS ' || nullif(attstattarget, -1), '(' || {3} || ')']) setting)",
                            option_list("reloptions"),
                            option_list("(SELECT reloptions FROM pg_class WHERE oid = t.reltoastrelid)", "toast."),
                            bound_constraint, option_list("attoptions")));
}

ShadowSql::Statements ShadowSql::revoke_defaults() const {
    return list(fmt::format(R"(
        SELECT DISTINCT 1, format('REVOKE ALL ON %s FROM %s', shadow, {})
        FROM tables JOIN pg_class made ON made.oid = shadow::regclass, aclexplode(made.relacl) WHERE grantee <> made.relowner)",
                            grantee_sql));
}

std::vector<ShadowSql::Index> ShadowSql::indexes() const {
    std::vector<Index> indexes;
    for (const Record& row :
         ask(fmt::format(R"(
        SELECT CASE WHEN NOT indisexclusion THEN format('%s; CREATE %sINDEX %I ON %s', set_tablespace, kind, spare, table_shadow)
                    || substr({0}, length(format('CREATE %sINDEX %I ON %s', kind, relname, table_live)) + 1) END,
            CASE WHEN indisexclusion THEN format('%s; ALTER TABLE %s ADD CONSTRAINT %I %s', set_tablespace, table_shadow, spare, {1})
                 WHEN contype IS NOT NULL THEN format('ALTER TABLE %s ADD %s USING INDEX %I%s%s', table_shadow,
                    CASE WHEN contype = 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, spare,
                    CASE WHEN condeferrable THEN ' DEFERRABLE' END, CASE WHEN condeferred THEN ' INITIALLY DEFERRED' END) END,
            indisunique OR indisexclusion OR indexprs IS NOT NULL OR indpred IS NOT NULL
                OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY(indkey) AND attlen < 0)
        FROM indexes, LATERAL (SELECT CASE WHEN indisunique THEN 'UNIQUE ' END) named (kind)
        ORDER BY relpages DESC, indnatts DESC, id)",
                         reparsable("pg_get_indexdef(id)"), reparsable("pg_get_constraintdef(constraint_id)"))))
        indexes.push_back({.build = row.text(0), .constraint = row.text(1), .may_refuse = row.flag(2)});
    return indexes;
}

ShadowSql::Statements ShadowSql::own_foreign_keys() const {
    return list(R"(
        SELECT oid, format('ALTER TABLE %s ADD CONSTRAINT %I %s', child_shadow, conname, definition)
        FROM foreign_keys WHERE child_shadow IS NOT NULL)");
}

ShadowSql::Statements ShadowSql::analyze() const {
    return list(R"(
        SELECT 1, format('CREATE STATISTICS %s%s FROM %s; ALTER STATISTICS %1$s OWNER TO %4$s; ALTER STATISTICS %1$s SET STATISTICS %5$s', shadow,
            left(substr(pg_get_statisticsobjdef(oid), length('CREATE STATISTICS ' || live) + 1), -length(' FROM ' || table_live)),
            table_shadow, stxowner::regrole, coalesce(stxstattarget, -1)) FROM statistics
        UNION ALL SELECT 1, format('ALTER INDEX %s ALTER %s SET STATISTICS %s', shadow, attnum, attstattarget)
        FROM indexes JOIN pg_attribute ON attrelid = id WHERE attstattarget >= 0
        UNION ALL SELECT 2, 'ANALYZE ' || shadow FROM leaves)");
}

ShadowSql::Statements ShadowSql::incoming_foreign_keys() const {
    return list(R"(
        SELECT oid, format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, spare, definition)
        FROM foreign_keys WHERE child_shadow IS NULL)");
}

ShadowSql::Statements ShadowSql::detach() const {
    return list(R"(
        SELECT 1, format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, shadow)
        FROM leaves JOIN pg_inherits ON inhrelid = shadow::regclass
        UNION ALL SELECT 2, 'DROP TABLE ' || shadow FROM tables WHERE place = 1 AND relkind = 'p')");
}

ShadowSql::Statements ShadowSql::complete() const {
    return list(R"(
        SELECT 1, format('ALTER TABLE %s ALTER %I DROP DEFAULT', shadow, attname)
        FROM leaves JOIN pg_attribute ON attrelid = id WHERE attidentity <> '' AND NOT attisdropped
        UNION ALL SELECT 2, format('ALTER TABLE %s ALTER %I ADD GENERATED %s AS IDENTITY '
            '(SEQUENCE NAME %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE)', table_shadow, attname,
            CASE WHEN attidentity = 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, shadow, seqincrement, seqmin, seqmax, seqstart,
            seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END)
        FROM sequences JOIN pg_sequence ON seqrelid = id WHERE is_identity
        UNION ALL SELECT 3, format('ALTER TABLE %s CLUSTER ON %I', table_shadow, spare) FROM indexes WHERE indisclustered
        UNION ALL SELECT 3, format('ALTER TABLE %s REPLICA IDENTITY ', shadow) || CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING'
            ELSE (SELECT format('USING INDEX %I', spare) FROM indexes WHERE indrelid = t.id AND indisreplident) END
        FROM leaves t WHERE relreplident <> 'd'
        UNION ALL SELECT 3, format('COMMENT ON %s IS %L', object, description) FROM (
            SELECT 'pg_class'::regclass, id, 'TABLE ' || shadow FROM leaves
            UNION ALL SELECT 'pg_class'::regclass, id, 'INDEX ' || shadow FROM indexes
            UNION ALL SELECT 'pg_class'::regclass, id, 'SEQUENCE ' || shadow FROM sequences WHERE is_identity
            UNION ALL SELECT 'pg_statistic_ext'::regclass, oid, 'STATISTICS ' || shadow FROM statistics
            UNION ALL SELECT 'pg_constraint'::regclass, k.oid, format('CONSTRAINT %I ON %s', coalesce(i.spare, conname), t.shadow)
            FROM leaves t JOIN pg_constraint k ON conrelid = t.id AND contype <> 't' LEFT JOIN indexes i ON constraint_id = k.oid
            UNION ALL SELECT 'pg_constraint'::regclass, oid, format('CONSTRAINT %I ON %s', spare, conrelid::regclass)
            FROM foreign_keys WHERE child_shadow IS NULL
        ) objects (class, id, object) JOIN pg_description ON classoid = class AND objoid = id AND objsubid = 0)");
}

ShadowSql::Statements ShadowSql::grant() const {
    return list(fmt::format(R"(
        WITH pairs AS (
            SELECT shadow, coalesce(live.relacl, initial) wanted, coalesce(made.relacl, initial) present
            FROM (SELECT shadow, relacl, acldefault('r', relowner) FROM leaves
                  UNION ALL SELECT shadow, relacl, acldefault('s', relowner) FROM sequences WHERE is_identity) live (shadow, relacl, initial)
            JOIN pg_class made ON made.oid = shadow::regclass)
        SELECT DISTINCT 0::bigint, format('REVOKE ALL ON %s FROM %s', shadow, {0}) FROM pairs, aclexplode(present) WHERE wanted::text <> present::text
        UNION ALL SELECT ordinality, format('GRANT %s%s ON %s TO %s%s', privilege_type, columns, shadow, {0},
                                            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM (SELECT shadow, NULL, wanted FROM pairs WHERE wanted::text <> present::text AND cardinality(wanted) > 0
              UNION ALL SELECT shadow, format(' (%I)', attname), attacl FROM leaves JOIN pg_attribute ON attrelid = id
              WHERE NOT attisdropped AND cardinality(attacl) > 0) acls (shadow, columns, acl), aclexplode(acl) WITH ORDINALITY)",
                            grantee_sql));
}

std::vector<std::string> ShadowSql::locked_relations() const {
    return list("SELECT 1, id FROM links UNION SELECT 1, id FROM views UNION SELECT 1, id FROM sequences");
}

ShadowSql::Statements ShadowSql::lock() const {
    // The order is that of readers: views, parents, partitions. LOCK on a view would take all of its tables too.
    return list(R"(
        SELECT 0::bigint, format('ALTER VIEW %s OWNER TO %s', live, relowner::regrole) FROM views
        UNION ALL SELECT CASE WHEN relkind = 'p' THEN 1 ELSE 2 END, format('LOCK TABLE ONLY %s', live) FROM links JOIN relations USING (id)
        WHERE has_table_privilege(id, 'UPDATE, DELETE, TRUNCATE')
        UNION ALL SELECT 3, format('ALTER SEQUENCE %s OWNER TO %s', live, relowner::regrole) FROM sequences)");
}

ShadowSql::Statements ShadowSql::exchange() const {
    return list(fmt::format(R"(
        SELECT 1, format('ALTER TABLE %s RENAME TO %I; ALTER TABLE %s RENAME TO %I', live, spare || '_old', shadow, relname) FROM leaves
        UNION ALL SELECT 2, format('CREATE OR REPLACE VIEW %s%s AS %s', live, ' WITH (' || {options} || ')', rtrim({view}, ';')) FROM views
        UNION ALL SELECT 2, format('ALTER TABLE %1$s DROP CONSTRAINT %2$I; ALTER TABLE %1$s RENAME CONSTRAINT %3$I TO %2$I',
                                   conrelid::regclass, conname, spare) FROM foreign_keys WHERE child_shadow IS NULL
        UNION ALL SELECT 2, CASE WHEN is_identity THEN format('SELECT pg_catalog.setval(%L, last_value, is_called) FROM %s', shadow, live)
                                 ELSE format('ALTER SEQUENCE %s OWNED BY %s.%I', live, table_live, attname) END FROM sequences
        UNION ALL SELECT 3, 'DROP TABLE ' || string_agg(shadow || '_old', ', ') FROM leaves
        UNION ALL SELECT 4, format('ALTER INDEX %s RENAME TO %I', shadow, relname) FROM indexes
        UNION ALL SELECT 4, format('ALTER SEQUENCE %s RENAME TO %I', shadow, relname) FROM sequences WHERE is_identity
        UNION ALL SELECT 4, format('ALTER STATISTICS %s RENAME TO %I', shadow, stxname) FROM statistics
        UNION ALL SELECT CASE WHEN bound = 'DEFAULT' THEN 6 ELSE 5 END, format('ALTER TABLE %1$s ATTACH PARTITION %2$s %3$s; '
            'ALTER TABLE %2$s DROP CONSTRAINT IF EXISTS {bound}', inhparent::regclass, live, bound)
        FROM leaves JOIN pg_inherits ON inhrelid = id, pg_get_expr(relpartbound, id) bound
        UNION ALL SELECT 7, {trigger} FROM leaves JOIN pg_trigger g ON tgrelid = id WHERE NOT tgisinternal AND tgparentid = 0
        UNION ALL SELECT 7, format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, live,
            CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            (SELECT string_agg({grantee}, ', ') FROM unnest(polroles) grantee), ' USING (' || {using} || ')', ' WITH CHECK (' || {check} || ')')
        FROM leaves JOIN pg_policy ON polrelid = id
        UNION ALL SELECT 8, format('ALTER TABLE %s %s TRIGGER %I', live,
            CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, tgname)
        FROM leaves JOIN pg_trigger ON tgrelid = id WHERE tgenabled <> 'O'
        UNION ALL SELECT 8, format('ALTER TABLE %s %s ROW LEVEL SECURITY', live, word)
        FROM leaves, unnest(ARRAY[CASE WHEN relrowsecurity THEN 'ENABLE' END, CASE WHEN relforcerowsecurity THEN 'FORCE' END]) word
        WHERE word IS NOT NULL
        UNION ALL SELECT 8, format('COMMENT ON %s %I ON %s IS %L', kind, name, live, description) FROM (
            SELECT tableoid, oid, tgrelid, 'TRIGGER', tgname FROM pg_trigger
            UNION ALL SELECT tableoid, oid, polrelid, 'POLICY', polname FROM pg_policy
        ) objects (class, object, id, kind, name) JOIN leaves USING (id) JOIN pg_description ON classoid = class AND objoid = object)",
                            fmt::arg("options", option_list("reloptions")),
                            fmt::arg("view", reparsable("pg_get_viewdef(id)")), fmt::arg("bound", bound_constraint),
                            fmt::arg("trigger", reparsable("pg_get_triggerdef(g.oid)")),
                            fmt::arg("grantee", grantee_sql), fmt::arg("using", reparsable("pg_get_expr(polqual, id)")),
                            fmt::arg("check", reparsable("pg_get_expr(polwithcheck, id)"))));
}

}  // namespace headrace::pg
