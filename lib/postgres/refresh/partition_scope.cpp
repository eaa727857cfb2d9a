#include "postgres/refresh/partition_scope.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

namespace headrace::pg {
namespace {

/// Chunks, and the partitions of Greenplum 6, are heirs with a CHECK. A default partition has none.
constexpr const char* heirs_bounds_sql = R"(
    WITH RECURSIVE own AS (
        SELECT inhrelid, inhparent, (
            SELECT pg_catalog.string_agg(pg_catalog.pg_get_expr(conbin, conrelid), ' AND ') FROM pg_catalog.pg_constraint c
            WHERE conrelid = inhrelid AND contype = 'c'
                AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = inhparent AND conname = c.conname)) bound
        FROM pg_catalog.pg_inherits),
    tree (id, bound) AS (
        SELECT $1::regclass::oid, 'true'::text COLLATE "C"
        UNION ALL SELECT inhrelid, tree.bound || ' AND ' || coalesce(own.bound, others, 'true')
        FROM tree JOIN own ON inhparent = id LEFT JOIN (
            SELECT inhparent parent, '(' || pg_catalog.string_agg(bound, ' OR ') || ') IS NOT TRUE' others
            FROM own GROUP BY 1) siblings ON parent = id)
    SELECT bound FROM tree WHERE id <> $1::regclass AND id NOT IN (SELECT inhparent FROM pg_catalog.pg_inherits))";

std::vector<std::string> bounds_of_partitions(Connection& connection, const Table& table) {
    std::vector<std::string> bounds;
    for (const Record& row : connection.query(table.partitioned ? R"(
        SELECT coalesce(pg_catalog.pg_get_partition_constraintdef(relid), 'true')
        FROM pg_catalog.pg_partition_tree($1::regclass) WHERE isleaf)"
                                                                : heirs_bounds_sql,
                                              {table.sql_name}))
        bounds.push_back('(' + row.text(0) + ')');
    return bounds;
}

}  // namespace

void require_partitions(Connection& connection, const Table& table) {
    if (table.partitioned || table.traits.is_hypertable ||
        (connection.is_mpp() && !bounds_of_partitions(connection, table).empty()))
        return;
    throw Error(ErrorCode::destination, "the table has no partitions",
                "Use `replace` for all of it, or `sync` with `sync_where` for a part.");
}

std::string partition_scope(Connection& connection, const Table& table, const std::string& stage) {
    const std::vector<std::string> bounds = bounds_of_partitions(connection, table);
    if (bounds.empty()) return "false";
    std::string choice = "CASE";
    for (std::size_t i = 0; i < bounds.size(); ++i) choice += fmt::format(" WHEN {} THEN {}", bounds[i], i);
    choice += " END";
    // Only a few rows at a time are tried on every bound, and the others just on those that have been found.
    std::string scope = "false";
    for (std::string_view limit = " LIMIT 1000";;) {
        const std::vector<Record> found = connection.query(fmt::format(
            "SELECT DISTINCT {} FROM (SELECT * FROM {} WHERE ({}) IS NOT TRUE{}) sample", choice, stage, scope, limit));
        for (const Record& row : found) {
            if (!row.is_null(0)) scope += " OR " + bounds.at(static_cast<std::size_t>(row.number(0)));
        }
        if (found.empty() || limit.empty()) return '(' + scope + ')';
        // Rows that fit no partition would come up again and again.
        if (found.size() == 1 && found[0].is_null(0)) limit = {};
    }
}

}  // namespace headrace::pg
