#include "postgres/client/long_waits.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/strings.hpp"

namespace headrace::pg {

void log_long_wait(Endpoint endpoint, std::int64_t pid, std::chrono::seconds waited) noexcept {
    constexpr std::chrono::seconds limit{2};
    try {
        const Log log = std::exchange(endpoint.log, {});
        Connection connection(std::move(endpoint), limit);
        // Another session's statement is not shown, since it may hold secrets.
        for (const Record& row : connection.query(R"(
            SELECT wait_event = 'SyncRep', (
                SELECT pg_catalog.string_agg(CASE WHEN blocker = 0 THEN 'a prepared transaction' ELSE pg_catalog.format(
                    'process %s (%s)', blocker, pg_catalog.concat_ws(', ', nullif(b.application_name, ''), b.usename, b.state)) END, ', ')
                FROM (SELECT DISTINCT pg_catalog.unnest(pg_catalog.pg_blocking_pids(a.pid))) blockers (blocker)
                LEFT JOIN pg_catalog.pg_stat_activity b ON b.pid = blocker)
            FROM pg_catalog.pg_stat_activity a WHERE pid = $1)",
                                                  {std::to_string(pid)})) {
            if (!row.flag(0) && row.text(1).empty()) continue;
            log(LogLevel::warning,
                fmt::format("backend {} has waited {} s for {}", pid, waited.count(),
                            row.flag(0) ? "a synchronous standby" : "a lock, behind " + printable(row.text(1), 500)));
        }
    } catch (...) {  // NOLINT(bugprone-empty-catch): the wait itself is none the worse for it
    }
}

}  // namespace headrace::pg
