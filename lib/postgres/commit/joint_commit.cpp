#include "postgres/commit/joint_commit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <ranges>
#include <thread>

#include "base/waiting.hpp"

namespace headrace::pg {
namespace {

constexpr std::chrono::seconds arrival_limit{10};
/// A message may still arrive when its connection has just broken.
constexpr std::chrono::milliseconds late_arrival{100};
constexpr std::chrono::microseconds arrival_poll{200};

}  // namespace

void JointCommit::reset(bool holds_readers) {
    end();
    const std::scoped_lock lock(mutex_);
    holds_readers_ = holds_readers;
    is_armed_ = false;
    unsent_.clear();
    followers_.clear();
}

void JointCommit::expect(const Connection& connection, const std::set<std::string>& tables) {
    const std::scoped_lock lock(mutex_);
    if (holds_readers_ && !barrier_ && !tables.empty()) barrier_.emplace(connection.endpoint(), *tables.begin());
}

void JointCommit::join(Connection& connection, Member member) {
    const std::scoped_lock lock(mutex_);
    members_[&connection] = std::move(member);
}

void JointCommit::leave(Connection& connection) {
    const std::scoped_lock lock(mutex_);
    members_.erase(&connection);
    unsent_.erase(&connection);
    // The barrier's lock would be in the way of a next attempt that alters the table.
    if (!is_armed_) barrier_.reset();
}

bool JointCommit::is_armed() const {
    const std::scoped_lock lock(mutex_);
    return is_armed_;
}

void JointCommit::arm() {
    const std::scoped_lock lock(mutex_);
    if (members_.size() < 2) return;
    is_armed_ = true;
    for (Connection* connection : members_ | std::views::keys) unsent_.insert(connection);
    // An MPP database cannot tell a transaction's fate, and one server knows nothing of another's.
    const auto can_chain = [](const Connection* each) { return !each->is_mpp() && each->endpoint().host.empty(); };
    if (!std::ranges::all_of(unsent_, can_chain)) return hold_readers_off();
    chain_to_leader();
    std::future<void> arrival = std::async(std::launch::async, [this] { await_followers(); });
    hold_readers_off();
    arrival.get();
}

void JointCommit::chain_to_leader() {
    const Member& leading = members_.begin()->second;
    const std::string key = fmt::format("pg_catalog.hashtext('headrace commit'), {}", leading.pid);
    for (Connection* follower : members_ | std::views::keys | std::views::drop(1)) {
        // A follower must neither give up waiting, nor notice that its client has gone.
        follower->defer(fmt::format("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0{}",
                                    follower->since(140000, "; SET LOCAL client_connection_check_interval = 0", "")));
        follower->defer(
            fmt::format("SELECT pg_catalog.pg_advisory_xact_lock_shared({}); "
                        "SELECT 1 / (pg_catalog.txid_status({}) = 'committed')::int",
                        key, leading.transaction));
        follower->send_commit();
        unsent_.erase(follower);
        followers_.insert(follower);
    }
}

void JointCommit::await_followers() {
    Connection* const leader = members_.begin()->first;
    std::vector<std::string> pids;
    for (const Member& member : members_ | std::views::values | std::views::drop(1)) pids.push_back(member.pid);
    for (Clock::time_point deadline = Clock::now() + arrival_limit;; std::this_thread::sleep_for(arrival_poll)) {
        const Record waiting =
            leader
                ->query("SELECT count(*) FROM pg_catalog.pg_locks WHERE pid = ANY($1::int[]) AND NOT granted",
                        {array_parameter(pids)})
                .at(0);
        if (std::cmp_equal(waiting.number(0), pids.size())) return;
        if (!std::ranges::all_of(followers_, &Connection::is_quiet))
            deadline = std::min(deadline, Clock::now() + late_arrival);
        if (Clock::now() > deadline)
            throw Error(ErrorCode::transient, "a connection was lost at COMMIT, so all were rolled back");
    }
}

void JointCommit::hold_readers_off() {
    if (!barrier_) return;
    std::set<std::string> tables;
    for (const Member& member : members_ | std::views::values)
        tables.insert(member.tables.begin(), member.tables.end());
    try {
        with_errors([&] { barrier_->raise(tables); });
    } catch (const Error& error) {
        if (error.code() == ErrorCode::cancelled) throw;
        barrier_.reset();
        if (const Log& log = members_.begin()->first->endpoint().log)
            log(LogLevel::warning, "readers could not be held off during the commit: " + error.failure().message);
    }
}

void JointCommit::commit(Connection& connection) {
    std::unique_lock lock(mutex_);
    const bool is_joint = is_armed_ && members_.contains(&connection);
    const bool follows = followers_.contains(&connection);
    for (Connection* each : std::exchange(unsent_, {})) each->send_commit();
    lock.unlock();
    if (!is_joint) return connection.commit();
    try {
        connection.await_commit();
    } catch (const ServerError& error) {
        if (!follows) throw;
        throw Error(ErrorCode::transient, error.sqlstate == "22012"
                                              ? "a connection was lost at COMMIT, so all were rolled back"
                                              : "during COMMIT, " + error.to_error().failure().message);
    }
}

void JointCommit::end() {
    const std::scoped_lock lock(mutex_);
    barrier_.reset();
}

}  // namespace headrace::pg
