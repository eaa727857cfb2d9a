#include "postgres/refresh/aftercare.hpp"

#include <fmt/format.h>

#include "postgres/schema/sequences.hpp"

namespace headrace::pg {

void advance_before_commit(SinkState& sink, Connection& connection, const Table& table) {
    for (const auto& [target, column] : sink.loaded_serials()) {
        // A failure would spoil the transaction, and a rollback leaves a sequence where it is. It is tried once
        // more after the commit, with a warning.
        connection.execute("SAVEPOINT headrace");
        (void)advance_sequence(connection, table.sql_name, *table.find(column.name));
        connection.execute("ROLLBACK TO headrace; RELEASE headrace");
    }
}

bool may_need_analyze(std::uint64_t changed_rows) {
    constexpr std::uint64_t fewest = 1000;
    return changed_rows >= fewest;
}

void analyze_if_changed(SinkState& sink, Connection& connection, const std::string& sql_name,
                        std::uint64_t changed_rows) {
    const std::vector<Record> due = connection.query(R"(
        WITH RECURSIVE tree (id) AS (
            SELECT pg_catalog.to_regclass($1)::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = id)
        SELECT true FROM tree JOIN pg_catalog.pg_class ON oid = id
        HAVING pg_catalog.bool_and(relkind IN ('r', 'p')) AND sum(CASE WHEN relkind = 'r' THEN reltuples ELSE 0 END) <= 10 * $2::float8)",
                                                     {sql_name, std::to_string(changed_rows)});
    if (due.empty()) return;
    sink.attempt().phase("analyzing");
    // A role that may not analyze the table only gets a notice.
    try {
        connection.execute(fmt::format("BEGIN; SET LOCAL lock_timeout = '200ms'; ANALYZE {}; COMMIT", sql_name));
    } catch (const ServerError& error) {
        if (error.sqlstate != "55P03" || !connection.roll_back()) throw;
    }
}

}  // namespace headrace::pg
