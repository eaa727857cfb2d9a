#include "postgres/refresh/swap_obstacles.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "postgres/refresh/catalog_query.hpp"

namespace headrace::pg {
namespace {

/// A shadow is made for each, before it is known which have rows.
constexpr std::size_t most_shadowed_partitions = 1000;

// Whatever depends on the table and is not named here as something that the switch moves is an obstacle, so an
// object of a kind that comes with a later server or an extension is never lost.
constexpr const char* obstacles_sql = R"(
    WITH tree AS (
        SELECT c.*, c.oid::regclass AS id FROM pg_class c
        WHERE oid = {table}::regclass OR oid IN (SELECT relid FROM pg_partition_tree({table}::regclass) WHERE {chosen})),
    family AS (SELECT id FROM tree UNION SELECT relid FROM pg_partition_ancestors({table}::regclass)),
    leaves AS (SELECT * FROM tree WHERE relkind <> 'p'),
    parts AS (
        SELECT objid AS id FROM pg_depend JOIN pg_class c ON c.oid = objid
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid IN (SELECT id FROM leaves)
            AND (relkind = 'i' OR (relkind = 'S' AND deptype = 'i'))),
    children AS (
        SELECT conrelid::regclass AS id, k.* FROM pg_constraint k
        WHERE contype = 'f' AND confrelid IN (TABLE family) AND conparentid = 0),
    dependants AS (
        SELECT d.*, ev_class FROM pg_depend d LEFT JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid
        WHERE refclassid = 'pg_class'::regclass AND refobjid IN (SELECT id FROM leaves UNION ALL TABLE parts))
    SELECT reason FROM (
        SELECT 1, format('%s is not an ordinary table', id) FROM tree
        WHERE relkind NOT IN ('r', 'p') OR reloftype <> 0 OR relpersistence = 't'
        UNION ALL SELECT 2, format('this role does not own %s', c.oid::regclass) FROM pg_class c
        WHERE c.oid IN (TABLE family UNION ALL SELECT id FROM children) AND NOT pg_has_role(relowner, 'USAGE')
        UNION ALL SELECT 3, format('%s inherits from %s', inhrelid::regclass, inhparent::regclass)
        FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
        WHERE NOT relispartition AND (inhrelid IN (TABLE family) OR inhparent IN (TABLE family))
        UNION ALL SELECT 4, format('the trigger %I would not see the change', tgname) FROM pg_trigger
        WHERE tgrelid IN (TABLE family) AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 126 <> 18
        UNION ALL SELECT 5, format('the rule %I would not see the change', rulename) FROM pg_rewrite WHERE ev_class IN (TABLE family)
        UNION ALL SELECT 6, format('the subscribers of the publication %I would not see the change', pubname) FROM pg_publication p
        WHERE puballtables OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid IN (TABLE family)) {schemas}
        UNION ALL SELECT 7, format('the replication slot %I would not see the change', slot_name) FROM pg_replication_slots
        WHERE database = current_database() AND plugin <> 'pgoutput'
        UNION ALL SELECT 8, 'a subscription writes to it' FROM pg_subscription_rel WHERE srrelid IN (TABLE family)
        UNION ALL SELECT 9, format('the foreign key %I of %s acts on the rows that refer to a deleted one', conname, id)
        FROM children WHERE confdeltype NOT IN ('a', 'r') AND conrelid <> confrelid
        UNION ALL SELECT 10, format('the foreign key %I links a partitioned table', conname)
        FROM pg_constraint JOIN pg_class parent ON parent.oid = confrelid JOIN pg_class child ON child.oid = conrelid
        WHERE (confrelid IN (TABLE family) AND (child.relkind = 'p' OR child.relispartition))
            OR ((confrelid IN (TABLE family) OR conrelid IN (TABLE family)) AND (parent.relkind = 'p' OR parent.relispartition))
        UNION ALL SELECT 11, format('the writers of %s would wait while all of its rows are checked', id) FROM children
        WHERE pg_relation_size(id) > greatest(64 << 20, 4 * pg_relation_size(confrelid))
        UNION ALL SELECT 12, format('this role may not make a foreign key to %s', confrelid::regclass) FROM pg_constraint
        WHERE contype = 'f' AND conrelid IN (TABLE family) AND NOT has_table_privilege(confrelid, 'REFERENCES')
        UNION ALL SELECT 13, format('the constraint %I is not valid, or not enforced', conname) FROM pg_constraint k
        WHERE (conrelid IN (TABLE family) OR confrelid IN (TABLE family))
            AND (NOT convalidated OR EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = k.oid AND tgisinternal AND tgenabled <> 'O'))
        UNION ALL SELECT 14, format('the index %s is not valid', indexrelid::regclass) FROM pg_index
        WHERE indrelid IN (TABLE family) AND NOT indisvalid
        UNION ALL SELECT 15, CASE WHEN relkind = 'm' THEN format('the materialized view %s would lose its table', v.oid::regclass)
                                  ELSE format('this role cannot redefine %s', v.oid::regclass) END
        FROM dependants JOIN pg_class v ON v.oid = ev_class
        WHERE relkind <> 'v' OR relpersistence = 't' OR NOT pg_has_role(relowner, 'USAGE')
            OR NOT has_schema_privilege(relnamespace, 'CREATE')
        UNION ALL SELECT 16, format('%s depends on it', pg_describe_object(classid, objid, 0)) FROM dependants d
        WHERE NOT (refobjid IN (SELECT id FROM leaves) AND (
            deptype IN ('i', 'S') OR (classid = 'pg_class'::regclass AND (deptype = 'a' OR objid = refobjid))
            OR (classid = 'pg_statistic_ext'::regclass)
            OR (classid, objid) IN (
                SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = d.ev_class AND ev_type = '1'
                UNION ALL SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = refobjid
                UNION ALL SELECT tableoid, oid FROM pg_trigger WHERE tgrelid = refobjid
                UNION ALL SELECT tableoid, oid FROM pg_policy WHERE polrelid = refobjid
                UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = refobjid OR confrelid = refobjid)))
            AND NOT (refobjid IN (TABLE parts) AND (classid = 'pg_constraint'::regclass OR deptype = 'i'))
        UNION ALL SELECT 17, format('%s uses its row type', pg_describe_object(classid, objid, objsubid))
        FROM pg_depend, pg_type t WHERE typrelid IN (SELECT id FROM leaves) AND refclassid = t.tableoid
            AND refobjid IN (t.oid, typarray) AND deptype <> 'i'
        UNION ALL SELECT 18, format('%s belongs to an extension', objid::regclass) FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND deptype IN ('e', 'x')
            AND objid IN (TABLE family UNION ALL TABLE parts UNION ALL SELECT ev_class FROM dependants)
        UNION ALL SELECT 19, 'it has a security label' FROM pg_seclabel
        WHERE classoid = 'pg_class'::regclass AND objoid IN (TABLE family UNION ALL TABLE parts)
        UNION ALL SELECT 20, format('%s has granted privileges on it', grantor::regrole)
        FROM leaves, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = id) acls (acl), aclexplode(acl)
        WHERE grantor <> relowner
        UNION ALL SELECT 21, format('the switch would have to read the default partition %s', partdefid::regclass)
        FROM pg_partitioned_table WHERE partrelid IN (TABLE family) AND partdefid <> 0
            AND (SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(partdefid)) > 1 << 20
        UNION ALL SELECT 22, 'it has more than {most} partitions' FROM leaves HAVING count(*) > {most}
        UNION ALL SELECT 23, format('the event trigger %I would fire', evtname) FROM pg_event_trigger WHERE {appends} AND evtenabled <> 'D'
        UNION ALL SELECT 24, format('row-level security would hide rows of %s from the check of its foreign key', id) FROM children
        WHERE row_security_active(id)
        UNION ALL SELECT 25, 'its row type has a comment or privileges' FROM leaves JOIN pg_type t ON t.oid = reltype
        WHERE typacl IS NOT NULL OR obj_description(t.oid, 'pg_type') IS NOT NULL
        UNION ALL SELECT 26, format('the constraint %I uses the oid of the table', conname) FROM pg_constraint
        WHERE conrelid IN (SELECT id FROM leaves) AND 0 > ANY(conkey)
    ) reasons (rank, reason) ORDER BY rank, reason LIMIT 1)";

/// A Hudi sync knows its tables by their oids, which a swap would change.
bool is_named_in_state(Connection& connection, const Table& table) {
    for (const Record& row : ask_catalog(connection, R"(
        SELECT attrelid::regclass, quote_ident(attname) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = to_regnamespace('headrace') AND relkind = 'r' AND relname <> 'labels' AND atttypid = 'regclass'::regtype
            AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))")) {
        const std::string sql = fmt::format("SELECT FROM {} WHERE {} = $1::regclass", row.text(0), row.text(1));
        if (!connection.query(sql, {table.sql_name}).empty()) return true;
    }
    return false;
}

}  // namespace

std::string swap_obstacle(Connection& connection, const Table& table, LoadMode mode,
                          const std::vector<std::string>& partitions) {
    if (table.traits.sharding != Sharding::none) return "the table is spread over a cluster";
    if (table.traits.is_hypertable) return "it is a hypertable";
    const std::string_view schemas = connection.since(150000, R"(
        OR EXISTS (SELECT FROM pg_publication_namespace JOIN pg_class c ON relnamespace = pnnspid
                   WHERE pnpubid = p.oid AND c.oid IN (TABLE family)))",
                                                      "");
    const std::string chosen = partitions.empty() ? "true"
                                                  : fmt::format("NOT isleaf OR relid = ANY({}::regclass[])",
                                                                quote_literal(array_parameter(partitions)));
    const std::size_t most = mode == LoadMode::replace_partitions ? most_shadowed_partitions : most_swapped_partitions;
    const std::vector<Record> found = ask_catalog(
        connection, fmt::format(fmt::runtime(obstacles_sql), fmt::arg("table", quote_literal(table.sql_name)),
                                fmt::arg("schemas", schemas), fmt::arg("chosen", chosen), fmt::arg("most", most),
                                fmt::arg("appends", mode == LoadMode::append)));
    if (!found.empty()) return printable(found[0].text(0), 500);
    if (table.traits.needs_insert) return "row-level security applies to this role";
    return is_named_in_state(connection, table) ? "a Hudi sync knows the table by its oid" : "";
}

}  // namespace headrace::pg
