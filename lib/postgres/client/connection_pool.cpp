#include "postgres/client/connection_pool.hpp"

#include <algorithm>
#include <utility>

namespace headrace::pg {
namespace {

constexpr std::chrono::seconds brief_limit{5};
constexpr std::chrono::seconds server_full_period{10};

}  // namespace

ConnectionPool::Lease ConnectionPool::take() {
    std::unique_lock lock(mutex_);
    const std::uint64_t turn = next_turn_++;
    const auto may_go = [&] {
        if (turn != turn_ || lent_for_rows_ >= most_for_rows() || lent_ + brief_waiters_ >= most_) return false;
        return !idle_.empty() || lent_ == 0 || Clock::now() >= server_full_until_;
    };
    while (!changed_.wait_for(lock, endpoint_.stop, std::chrono::seconds(1), may_go)) {
        if (endpoint_.stop.stop_requested()) throw_cancelled();
    }
    ++turn_;
    changed_.notify_all();
    return lend(lock, true);
}

ConnectionPool::Lease ConnectionPool::take_briefly() {
    std::unique_lock lock(mutex_);
    ++brief_waiters_;
    const bool free = changed_.wait_for(lock, endpoint_.stop, brief_limit, [&] { return lent_ < most_; });
    --brief_waiters_;
    changed_.notify_all();
    if (!free) throw Error(ErrorCode::transient, "every connection to the database is busy");
    return lend(lock, false);
}

ConnectionPool::Lease ConnectionPool::lend(std::unique_lock<std::mutex>& lock, bool for_rows) {
    ++lent_;
    lent_for_rows_ += for_rows ? 1 : 0;
    const std::chrono::milliseconds limit = for_rows ? std::chrono::milliseconds() : brief_limit;
    std::unique_ptr<Connection> connection;
    std::vector<Idle> dead;
    while (!connection && !idle_.empty()) {
        if (idle_.back().connection->is_quiet()) {
            connection = std::move(idle_.back().connection);
        } else {
            dead.push_back(std::move(idle_.back()));
        }
        idle_.pop_back();
    }
    lock.unlock();
    dead.clear();
    try {
        if (!connection) connection = std::make_unique<Connection>(endpoint_, limit);
    } catch (const Error& error) {
        give_back(nullptr, for_rows);
        const std::scoped_lock again(mutex_);
        // Those that are open will do for a while.
        if (error.failure().sqlstate == "53300") server_full_until_ = Clock::now() + server_full_period;
        throw;
    } catch (...) {
        give_back(nullptr, for_rows);
        throw;
    }
    connection->set_limit(limit);
    return {connection.release(), {.pool = this, .for_rows = for_rows}};
}

void ConnectionPool::give_back(Connection* connection, bool for_rows) noexcept {
    std::unique_ptr<Connection> returned(connection);
    if (returned && !returned->roll_back()) returned.reset();
    const std::scoped_lock lock(mutex_);
    if (returned) idle_.push_back({.connection = std::move(returned), .since = Clock::now()});
    --lent_;
    lent_for_rows_ -= for_rows ? 1 : 0;
    changed_.notify_all();
}

void ConnectionPool::close_idle(Clock::duration age) {
    std::vector<Idle> old;
    const std::scoped_lock lock(mutex_);
    const auto young = std::ranges::find_if(idle_, [&](const Idle& idle) { return Clock::now() - idle.since < age; });
    old.assign(std::move_iterator(idle_.begin()), std::move_iterator(young));
    idle_.erase(idle_.begin(), young);
}

}  // namespace headrace::pg
