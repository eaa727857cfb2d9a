#include "postgres/schema/table_storage.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace::pg {

TableStorage table_storage(Connection& connection, const std::string& sql_name) {
    const std::vector<Record> found = connection.query(R"(
        SELECT oid, relkind IN ('r', 'p') AND pg_catalog.has_any_column_privilege(oid, 'SELECT')
        FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass($1))",
                                                       {sql_name});
    if (found.empty()) return {.is_empty = true};
    const std::string id = found[0].text(0);
    TableStorage storage{.id = std::stoull(id)};
    for (const Record& column : connection.query(R"(
        SELECT atttypid || ' ' || atttypmod FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attnum > 0
        ORDER BY attnum)",
                                                 {id}))
        storage.types.push_back(hash_bytes(column.text(0)));

    bool can_be_read = found[0].flag(1);
    const std::string sql = fmt::format(R"(
        WITH RECURSIVE
            links (upper, lower, is_view) AS (
                SELECT inhparent, inhrelid, false FROM pg_catalog.pg_inherits
                UNION ALL
                SELECT ev_class, refobjid, true FROM pg_catalog.pg_rewrite r
                JOIN pg_catalog.pg_class v ON v.oid = ev_class AND relkind = 'v' AND ev_type = '1'
                JOIN pg_catalog.pg_depend ON classid = 'pg_catalog.pg_rewrite'::regclass AND objid = r.oid
                WHERE refclassid = 'pg_catalog.pg_class'::regclass AND refobjid <> ev_class),
            below (id, is_part) AS (
                SELECT $1::oid, true UNION SELECT lower, is_part AND NOT is_view FROM links JOIN below ON upper = id),
            above (id) AS (SELECT id FROM below UNION SELECT upper FROM links JOIN above ON lower = id)
        SELECT is_part IS NOT NULL, is_part IS TRUE, nspname, relname, relfilenode, relkind = 'f', {}, id IN (
            SELECT relation FROM pg_catalog.pg_locks
            WHERE pid = pg_catalog.pg_backend_pid() AND mode IN ('RowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock'))
        FROM above LEFT JOIN below USING (id)
        JOIN pg_catalog.pg_class c ON c.oid = id JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace)",
                                        connection.since(90500, "pg_catalog.row_security_active(id)", "false"));
    for (const Record& table : connection.query(sql, {id})) {
        (table.flag(1) ? storage.partitions : storage.overlapping)
            .push_back(connection.in_database(quote_name(table.text(2)) + '.' + quote_name(table.text(3))));
        if (!table.flag(0)) continue;
        storage.files.push_back(std::stoull(table.text(4)));
        // A foreign partition could take long to answer.
        can_be_read &= !table.flag(5);
        storage.hides_rows |= table.flag(6);
        storage.has_uncommitted_changes |= table.flag(7);
    }
    std::erase(storage.files, 0);
    std::ranges::sort(storage.files);
    storage.is_empty = can_be_read && !storage.hides_rows && is_empty(connection, sql_name);
    return storage;
}

}  // namespace headrace::pg
