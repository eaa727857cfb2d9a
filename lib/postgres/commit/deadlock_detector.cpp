#include "postgres/commit/deadlock_detector.hpp"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "base/strings.hpp"

namespace headrace::pg {
namespace {

constexpr std::chrono::milliseconds suspicious_wait{300};

bool mentions(std::string_view text, const std::string& number) {
    for (std::size_t at = text.find(number); at != std::string_view::npos; at = text.find(number, at + 1)) {
        const std::size_t end = at + number.size();
        if ((at == 0 || !is_digit(text[at - 1])) && (end == text.size() || !is_digit(text[end]))) return true;
    }
    return false;
}

}  // namespace

void DeadlockDetector::join(Connection& connection, std::int64_t pid, const void* sink) {
    const std::scoped_lock lock(mutex_);
    members_[&connection] = {.connection = &connection, .pid = pid, .sink = sink};
}

void DeadlockDetector::leave(const Connection& connection) {
    const std::scoped_lock lock(mutex_);
    members_.erase(&connection);
}

bool DeadlockDetector::any_stuck(const Connection& self) const {
    const std::scoped_lock lock(mutex_);
    return members_.contains(&self) && std::ranges::any_of(members_, [&](const auto& member) {
               return member.first != &self && member.first->watchdog().waiting() > suspicious_wait;
           });
}

void DeadlockDetector::release_waiters(Connection& self) {
    std::vector<std::string> pids;
    {
        const std::scoped_lock lock(mutex_);
        for (const auto& [connection, member] : members_) pids.push_back(std::to_string(member.pid));
    }
    // Locks on pages, and for extending a table, are given up at once.
    const std::vector<Record> waiters = self.query(R"(
        WITH RECURSIVE waits(waiter, blocker, direct) AS (
            SELECT pid, pg_catalog.unnest(pg_catalog.pg_blocking_pids(pid)), true FROM pg_catalog.unnest($1::int[]) pid
            UNION SELECT waiter, further, false FROM waits, pg_catalog.unnest(pg_catalog.pg_blocking_pids(blocker)) further)
        SELECT waiter, direct AND locktype = 'transactionid' AS conflict
        FROM waits JOIN pg_catalog.pg_locks ON pid = waiter AND NOT granted AND locktype NOT IN ('extend', 'page')
        WHERE blocker = pg_catalog.pg_backend_pid() ORDER BY conflict DESC LIMIT 1)",
                                                   {array_parameter(pids)});
    if (waiters.empty()) return;
    const std::scoped_lock lock(mutex_);
    for (auto& [connection, member] : members_) {
        if (member.pid != waiters[0].number(0)) continue;
        member.verdict = waiters[0].flag(1) ? Verdict::conflict : Verdict::queued;
        if (member.sink != members_.at(&self).sink) member.verdict = Verdict::other_sink;
        member.connection->watchdog().cancel_statement();
    }
}

DeadlockDetector::Verdict DeadlockDetector::verdict(const Connection& connection) const {
    const std::scoped_lock lock(mutex_);
    const auto member = members_.find(&connection);
    return member != members_.end() ? member->second.verdict : Verdict::none;
}

bool DeadlockDetector::is_among_own_slots(std::string_view detail) const {
    const std::scoped_lock lock(mutex_);
    // Each line names a waiter and its blocker.
    for (const auto each : std::views::split(detail, '\n')) {
        const std::string_view line(each.begin(), each.end());
        const auto is_named = [&](const auto& member) { return mentions(line, std::to_string(member.second.pid)); };
        if (std::ranges::count_if(members_, is_named) < 2) return false;
    }
    return !detail.empty();
}

}  // namespace headrace::pg
