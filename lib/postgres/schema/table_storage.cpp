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

    // A foreign partition could take long to answer, and a policy could hide rows.
    bool shows_all_rows = found[0].flag(1);
    for (const Record& table :
         connection.query(fmt::format(R"(
        WITH RECURSIVE
            below (id) AS (SELECT $1::oid UNION ALL SELECT inhrelid FROM pg_catalog.pg_inherits JOIN below ON inhparent = id),
            above (id) AS (SELECT $1::oid UNION ALL SELECT inhparent FROM pg_catalog.pg_inherits JOIN above ON inhrelid = id)
        SELECT is_below, nspname, relname, relfilenode, relkind = 'f' OR {}, id IN (
            SELECT relation FROM pg_catalog.pg_locks
            WHERE pid = pg_catalog.pg_backend_pid() AND mode IN ('RowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock'))
        FROM (SELECT id, true FROM below UNION SELECT id, false FROM above WHERE id <> $1) related (id, is_below)
        JOIN pg_catalog.pg_class c ON c.oid = id JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace)",
                                      connection.since(90500, "pg_catalog.row_security_active(id)", "false")),
                          {id})) {
        const bool is_below = table.flag(0);
        (is_below ? storage.partitions : storage.parents)
            .push_back(connection.in_database(quote_name(table.text(1)) + '.' + quote_name(table.text(2))));
        if (!is_below) continue;
        storage.files.push_back(std::stoull(table.text(3)));
        shows_all_rows &= !table.flag(4);
        storage.has_uncommitted_changes |= table.flag(5);
    }
    std::erase(storage.files, 0);
    std::ranges::sort(storage.files);
    storage.is_empty = shows_all_rows && is_empty(connection, sql_name);
    return storage;
}

}  // namespace headrace::pg
