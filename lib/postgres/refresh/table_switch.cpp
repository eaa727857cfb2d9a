#include "postgres/refresh/table_switch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "headrace/backoff.hpp"
#include "postgres/refresh/catalog_query.hpp"
#include "postgres/refresh/definition.hpp"
#include "postgres/refresh/other_sessions.hpp"
#include "postgres/refresh/swap_obstacles.hpp"

namespace headrace::pg {
namespace {

/// Readers queue behind the switch while it waits, so this is for all of its locks together.
constexpr std::chrono::milliseconds switch_lock_budget{400};
constexpr Backoff between_switches{.first = std::chrono::milliseconds(200), .longest = std::chrono::seconds(3)};

bool is_lock_failure(const ServerError& error) {
    // A timeout that rings just as the lock is granted comes out as a cancellation.
    return error.sqlstate == "55P03" || error.sqlstate == "40P01" || error.sqlstate == "57014";
}

void check_foreign_keys(Connection& connection, const ShadowTables& shadows, const ShadowSql& sql) {
    // This lock holds only writers, and must be waited for long enough to make autovacuum give way.
    connection.defer("SET LOCAL lock_timeout = '2s'");
    if (!shadows.checks_rows()) execute_all(connection, sql.own_foreign_keys());
    try {
        execute_all(connection, sql.incoming_foreign_keys());
    } catch (const ServerError& error) {
        if (error.sqlstate != "23503") throw;
        const std::size_t name = error.message.find('"');
        const std::string table =
            name == std::string::npos ? "" : error.message.substr(name, error.message.find('"', name + 1) + 1 - name);
        throw Error(Failure{.code = ErrorCode::destination,
                            .message = printable(fmt::format("the table {} refers to rows that the input lacks: {}",
                                                             table, shadows.with_live_names(error.detail)),
                                                 1000),
                            .sqlstate = error.sqlstate});
    }
}

void lock_readers_out(Connection& connection, const ShadowSql::Statements& locks) {
    const Clock::time_point end = Clock::now() + switch_lock_budget;
    for (const std::string& lock : locks) {
        const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(end - Clock::now());
        connection.execute(
            fmt::format("SET LOCAL lock_timeout = {}; {}", std::max<std::int64_t>(left.count(), 1), lock));
    }
    connection.defer("SET LOCAL lock_timeout = 50");
}

/// Labels know their table by its oid, and go on knowing it, as they would after TRUNCATE.
std::string relabel_sql(Connection& connection, const Table& live) {
    const std::vector<std::string> sql = list_from_catalog(connection, fmt::format(R"(
        SELECT format('UPDATE headrace.labels SET relation = %L WHERE relation::oid = %s', {0}, {0}::regclass::oid) FROM pg_class
        WHERE relname = 'labels' AND relnamespace = to_regnamespace('headrace') AND has_schema_privilege(relnamespace, 'USAGE')
            AND has_table_privilege(oid, 'UPDATE') AND has_table_privilege(oid, 'SELECT'))",
                                                                                   quote_literal(live.sql_name)));
    return sql.empty() || live.partitioned ? "" : sql[0];
}

/// Whatever could have changed since the load began is looked at again here, under the lock.
std::string exchange_tables(Connection& connection, const Table& live, const ShadowTables& shadows, LoadMode mode) {
    const ShadowSql sql = shadows.sql(connection);
    execute_all(connection, sql.detach());
    execute_all(connection, sql.complete());
    execute_all(connection, sql.grant());
    const std::string relabel = relabel_sql(connection, live);
    // A transaction that has read the table, and writes to it while the switch waits, would be ended as a deadlock.
    const ShadowSql::Statements locks = sql.lock();
    (void)wait_for_lockers(connection, sql.locked_relations(), Clock::now() + switch_lock_budget);
    lock_readers_out(connection, locks);
    if (std::string obstacle = swap_obstacle(connection, live, mode, shadows.live_leaves()); !obstacle.empty())
        return obstacle;
    if (mode == LoadMode::append &&
        connection.query("SELECT pg_catalog.pg_relation_size($1)", {live.sql_name}).at(0).number(0) > 0)
        return "another session has put rows into the table";

    const std::vector<std::string> before = definition_of(connection, shadows.live_leaves());
    execute_all(connection, sql.exchange());
    const std::vector<std::string> after = definition_of(connection, shadows.live_leaves());
    if (before != after) {
        const auto [lost, made] = std::ranges::mismatch(before, after);
        return "a swap would have changed this part of the table's definition: " +
               printable(lost != before.end() ? *lost : *made, 300);
    }
    connection.execute(relabel + "; SET LOCAL lock_timeout TO DEFAULT");
    return {};
}

}  // namespace

std::string switch_tables(SinkState& sink, Connection& connection, const Table& live, const ShadowTables& shadows,
                          Clock::time_point deadline) {
    const ShadowSql sql = shadows.sql(connection);
    const auto& phase = sink.attempt().phase;
    connection.execute("SAVEPOINT headrace_switch");
    for (unsigned failures = 1;; ++failures) {
        std::string obstacle;
        bool has_checked_keys = false;
        try {
            phase("waiting for readers");
            obstacle = wait_for_lockers(connection, sql.locked_relations(), deadline);
            if (!obstacle.empty()) return obstacle;
            phase("checking foreign keys");
            check_foreign_keys(connection, shadows, sql);
            has_checked_keys = true;
            phase("switching");
            obstacle = exchange_tables(connection, live, shadows, sink.options().target.mode);
            if (obstacle.empty()) return {};
        } catch (const ServerError& error) {
            if (!is_lock_failure(error) &&
                (cause_of(error.sqlstate) == Cause::transient || cause_of(error.sqlstate) == Cause::server ||
                 (!has_checked_keys && error.blames_row())))
                throw;
            if (!is_lock_failure(error))
                obstacle = "the swap failed: " + printable(shadows.with_live_names(error.reason()), 500);
        }
        connection.execute("ROLLBACK TO headrace_switch");
        if (!obstacle.empty()) return obstacle;
        if (Clock::now() >= deadline) return "other sessions kept using the table";
        if (!between_switches.wait(failures, connection.endpoint().stop)) throw_cancelled();
    }
}

}  // namespace headrace::pg
