#include "postgres/refresh/other_sessions.hpp"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "headrace/backoff.hpp"
#include "postgres/refresh/catalog_query.hpp"

namespace headrace::pg {
namespace {

constexpr Backoff between_looks{.first = std::chrono::milliseconds(2), .longest = std::chrono::milliseconds(200)};

/// `sql` selects a mark and a process id for each thing in the way. Those that turn up later are not waited for.
std::string outlast(Connection& connection, const std::string& sql, std::string_view doing,
                    Clock::time_point deadline) {
    std::set<std::string> marks;
    for (unsigned look = 1;; ++look) {
        connection.defer("SELECT pg_catalog.pg_stat_clear_snapshot()");
        const std::set<std::string> earlier = std::exchange(marks, {});
        std::string blocker;
        for (const Record& row : ask_catalog(
                 connection,
                 fmt::format(
                     "SELECT mark, pid, pg_backend_pid() = ANY(pg_blocking_pids(pid)) FROM ({}) others (mark, pid)",
                     sql))) {
            if (look > 1 && !earlier.contains(row.text(0))) continue;
            marks.insert(row.text(0));
            blocker = row.is_null(1) ? "a prepared transaction" : "process " + row.text(1);
            if (row.flag(2)) return fmt::format("{} {}, and waits for the load", blocker, doing);
        }
        if (blocker.empty()) return {};
        if (Clock::now() >= deadline) return fmt::format("{} still {}", blocker, doing);
        if (!between_looks.wait(look, connection.endpoint().stop)) throw_cancelled();
    }
}

}  // namespace

std::string wait_for_snapshots(Connection& connection, Clock::time_point deadline) {
    // A standby's sender is the one that has no database.
    if (!ask_catalog(connection,
                     "SELECT FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datid IS NULL")
             .empty())
        return "a standby may have an older snapshot";
    // Autovacuum has no user.
    const std::string sql = R"(
        SELECT virtualtransaction, pid FROM pg_stat_activity JOIN pg_locks USING (pid)
        WHERE locktype = 'virtualxid' AND virtualxid = virtualtransaction AND backend_xmin IS NOT NULL AND pid <> pg_backend_pid()
            AND datname = current_database() AND usesysid IS NOT NULL)";
    // A snapshot may be handed to another session before it ends, so there are two rounds.
    const std::string first = outlast(connection, sql, "has an older snapshot", deadline);
    return first.empty() ? outlast(connection, sql, "has an older snapshot", deadline) : first;
}

std::string wait_for_lockers(Connection& connection, const std::vector<std::string>& relations,
                             Clock::time_point deadline) {
    // Autovacuum gives way by itself.
    return outlast(connection,
                   fmt::format(R"(
        SELECT DISTINCT virtualtransaction, pid FROM pg_locks
        WHERE relation = ANY({}::oid[]) AND granted AND mode <> 'SIReadLock' AND pid IS DISTINCT FROM pg_backend_pid()
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = pg_locks.pid AND usesysid IS NULL))",
                               quote_literal(array_parameter(relations))),
                   "uses the table or one that is linked to it", deadline);
}

}  // namespace headrace::pg
