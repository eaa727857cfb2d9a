#include "postgres/refresh/definition.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "postgres/refresh/catalog_query.hpp"

namespace headrace::pg {

std::vector<std::string> definition_of(Connection& connection, const std::vector<std::string>& tables) {
    std::vector<std::string> lines = list_from_catalog(
        connection, fmt::format(R"(
        WITH tables AS (SELECT unnest({tables}::regclass[])::oid id),
        relations AS (
            TABLE tables UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE tables)
            UNION SELECT coalesce(ev_class, c.oid) FROM pg_depend LEFT JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid
            LEFT JOIN pg_class c ON classid = c.tableoid AND objid = c.oid AND relkind = 'S'
            WHERE refclassid = 'pg_class'::regclass AND refobjid IN (TABLE tables))
        SELECT format('%s %s', id::regclass, ROW(relkind, relpersistence, relam, reltablespace, relowner, reloptions,
            (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid), relreplident, relrowsecurity, relforcerowsecurity,
            ARRAY(SELECT unnest(coalesce(relacl, acldefault(CASE WHEN relkind = 'S' THEN 's' ELSE 'r' END::"char", relowner)))::text ORDER BY 1),
            obj_description(id, 'pg_class'), pg_get_expr(relpartbound, id), (SELECT min(inhparent) FROM pg_inherits WHERE inhrelid = id),
            CASE relkind WHEN 'v' THEN pg_get_viewdef(id) WHEN 'i' THEN pg_get_indexdef(id) END,
            (SELECT ROW(indisclustered, indisreplident, indisvalid, ARRAY(
                 SELECT attstattarget FROM pg_attribute WHERE attrelid = id ORDER BY attnum))::text FROM pg_index WHERE indexrelid = id),
            (SELECT ROW(seqtypid, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)::text FROM pg_sequence WHERE seqrelid = id)))
        FROM relations JOIN pg_class c ON c.oid = id
        UNION ALL SELECT format('column %s.%I %s', id::regclass, attname, ROW(row_number() OVER (PARTITION BY id ORDER BY attnum),
            atttypid, atttypmod, attcollation, attnotnull, attidentity, attgenerated, attstorage, {compression}, attstattarget, attoptions,
            attislocal, ARRAY(SELECT unnest(attacl)::text ORDER BY 1), col_description(id, attnum),
            (SELECT pg_get_expr(adbin, id) FROM pg_attrdef WHERE adrelid = id AND adnum = attnum)))
        FROM tables JOIN pg_attribute ON attrelid = id WHERE attnum > 0 AND NOT attisdropped
        UNION ALL SELECT format('constraint %I of %s %s', conname, conrelid::regclass,
            ROW(pg_get_constraintdef(oid), conislocal, conparentid, obj_description(oid, 'pg_constraint')))
        FROM pg_constraint WHERE conrelid IN (TABLE tables) OR confrelid IN (TABLE tables)
        UNION ALL SELECT format('trigger %I %s', tgname, ROW(pg_get_triggerdef(oid), tgenabled, obj_description(oid, 'pg_trigger')))
        FROM pg_trigger WHERE tgrelid IN (TABLE tables) AND NOT tgisinternal
        UNION ALL SELECT format('policy %I of %s %s', polname, polrelid::regclass, ROW(polcmd, polpermissive, polroles,
            pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid), obj_description(oid, 'pg_policy')))
        FROM pg_policy WHERE polrelid IN (TABLE tables)
        UNION ALL SELECT format('statistics %I %s', stxname, ROW(pg_get_statisticsobjdef(oid), stxowner, stxstattarget, obj_description(oid, 'pg_statistic_ext')))
        FROM pg_statistic_ext WHERE stxrelid IN (TABLE tables))",
                                fmt::arg("tables", quote_literal(array_parameter(tables))),
                                fmt::arg("compression", connection.since(140000, "attcompression", "''"))));
    std::ranges::sort(lines);
    return lines;
}

}  // namespace headrace::pg
