#include "postgres/schema/constraints.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <utility>

namespace headrace::pg {
namespace {

/// A row for each column of each key, with whether the key is of use.
constexpr const char* row_keys_sql = R"(
    SELECT k.id, k.name, is_foreign, is_deferrable, is_validated, own.attname, other.attname, relname,
           pg_catalog.quote_ident(nspname) || '.' || pg_catalog.quote_ident(relname),
           is_plain AND (relkind = 'p' OR NOT relhassubclass) AND NOT pg_catalog.row_security_active(c.oid)
           AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')
           AND pg_catalog.has_column_privilege(c.oid, other.attnum, 'SELECT')
           AND (own.atttypid = other.atttypid OR ARRAY[own.atttypid, other.atttypid] <@ '{20,21,23}'
                OR ARRAY[own.atttypid, other.atttypid] <@ '{25,1043}')
    FROM (SELECT oid, conname, true, condeferrable, convalidated, confrelid, conkey, confkey,
                 confmatchtype = 's' AND confrelid <> conrelid
                 AND pg_catalog.current_setting('session_replication_role') <> 'replica'
                 AND EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgconstraint = k.oid)
                 AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgenabled NOT IN ('O', 'A') AND tgisinternal
                                 AND tgrelid IN (SELECT conrelid UNION ALL
                                                 SELECT relid FROM pg_catalog.pg_partition_tree(conrelid)))
                 AND NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indexrelid = conindid AND indisexclusion)
          FROM pg_catalog.pg_constraint k WHERE conrelid = $1::regclass AND contype = 'f'
              AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE oid = k.conparentid AND conrelid = k.conrelid)
          UNION ALL
          SELECT indexrelid, relname, false, NOT indimmediate, true, indrelid, (indkey::int2[])[0:indnkeyatts - 1],
                 (indkey::int2[])[0:indnkeyatts - 1],
                 NOT EXISTS (SELECT FROM pg_catalog.generate_series(0, indnkeyatts - 1) i
                             JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = indkey[i]
                             WHERE indclass[i] >= 16384 OR indcollation[i] <> attcollation)
          FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
          WHERE indrelid = $1::regclass AND indisunique AND indisvalid AND NOT indisexclusion
              AND indexprs IS NULL AND indpred IS NULL)
         k (id, name, is_foreign, is_deferrable, is_validated, in_table, columns, in_columns, is_plain)
    JOIN pg_catalog.pg_class c ON c.oid = in_table JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    CROSS JOIN pg_catalog.generate_subscripts(columns, 1) i
    JOIN pg_catalog.pg_attribute own ON own.attrelid = $1::regclass AND own.attnum = columns[i]
    JOIN pg_catalog.pg_attribute other ON other.attrelid = in_table AND other.attnum = in_columns[i]
    ORDER BY is_foreign, k.id, i)";

/// The same for checks. A function that is not immutable may read the rows that come before.
constexpr const char* row_checks_sql = R"(
    SELECT k.oid, pg_catalog.pg_get_expr(conbin, conrelid), convalidated, attname,
           (SELECT pg_catalog.quote_ident(nspname) || '.' || pg_catalog.quote_ident(collname)
            FROM pg_catalog.pg_collation l JOIN pg_catalog.pg_namespace n ON n.oid = collnamespace
            WHERE l.oid = attcollation AND collname <> 'default'),
           attnum > 0 AND NOT EXISTS (
               SELECT FROM pg_catalog.pg_depend JOIN pg_catalog.pg_proc p ON p.tableoid = refclassid AND p.oid = refobjid
               WHERE classid = k.tableoid AND objid = k.oid AND provolatile <> 'i')
    FROM pg_catalog.pg_constraint k LEFT JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey)
    WHERE conrelid = $1::regclass AND contype = 'c' ORDER BY k.oid)";

constexpr const char* partitions_own_sql = R"(
    SELECT FROM pg_catalog.pg_partition_tree($1::regclass) JOIN pg_catalog.pg_constraint ON conrelid = relid
    WHERE level > 0 AND ((contype = 'c' AND conislocal) OR (contype = 'f' AND conparentid = 0)) LIMIT 1)";

/// Calls `use` with each run of records that have the same first field.
template <class Use>
void each_constraint(std::span<const Record> records, Use use) {
    while (!records.empty()) {
        std::size_t size = 1;
        while (size < records.size() && records[size].text(0) == records[0].text(0)) ++size;
        use(records.first(size));
        records = records.subspan(size);
    }
}

}  // namespace

std::string KeyConstraint::is_found(const std::vector<std::string>& values) const {
    std::vector<std::string> equal;
    equal.reserve(values.size());
    for (std::size_t i = 0; i < values.size(); ++i)
        equal.push_back(
            fmt::format("headrace_stored.{} OPERATOR(pg_catalog.=) {}", quote_name(in_columns[i]), values[i]));
    // The offset keeps the planner from a join, which might read the whole table for each few rows.
    return fmt::format("EXISTS (SELECT FROM {} headrace_stored WHERE {} OFFSET 0)", in_sql_name,
                       fmt::join(equal, " AND "));
}

bool stores_rows_as_sent(const Connection& server, const Table& table) {
    const TableTraits& traits = table.traits;
    return server.server_version() >= 120000 && traits.sharding == Sharding::none && !traits.needs_insert &&
           !traits.opaque && !traits.has_triggers && !traits.has_scripted_defaults && !traits.has_heirs;
}

Constraints read_row_constraints(Connection& connection, const Table& table) {
    const std::vector<std::vector<Record>> answers = connection.query_all(
        std::array{with_parameter(row_keys_sql, table.sql_name), with_parameter(row_checks_sql, table.sql_name),
                   with_parameter(partitions_own_sql, table.sql_name)});
    Constraints constraints{.is_complete = answers[2].empty()};
    each_constraint(answers[0], [&](std::span<const Record> rows) {
        KeyConstraint key{.name = rows[0].text(1),
                          .is_foreign = rows[0].flag(2),
                          .is_deferrable = rows[0].flag(3),
                          .is_validated = rows[0].flag(4),
                          .in_table = rows[0].text(7),
                          .in_sql_name = rows[0].text(8)};
        bool is_of_use = !key.is_foreign || table.traits.self_references.empty();
        for (const Record& row : rows) {
            key.columns.push_back(row.text(5));
            key.in_columns.push_back(row.text(6));
            is_of_use = is_of_use && row.flag(9);
        }
        constraints.is_complete = constraints.is_complete && (is_of_use || !key.is_foreign);
        if (is_of_use) constraints.keys.push_back(std::move(key));
    });
    each_constraint(answers[1], [&](std::span<const Record> rows) {
        CheckConstraint check{.sql = rows[0].text(1), .is_validated = rows[0].flag(2)};
        bool is_of_use = true;
        for (const Record& row : rows) {
            check.columns.push_back(row.text(3));
            if (!row.is_null(4)) constraints.collations[row.text(3)] = row.text(4);
            is_of_use = is_of_use && row.flag(5);
        }
        constraints.is_complete = constraints.is_complete && is_of_use;
        if (is_of_use) constraints.checks.push_back(std::move(check));
    });
    return constraints;
}

}  // namespace headrace::pg
