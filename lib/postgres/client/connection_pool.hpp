#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "base/waiting.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Connections that several jobs share, one transaction at a time. Any thread may use it.
class ConnectionPool {
    struct GiveBack {
        ConnectionPool* pool;
        bool for_rows;
        void operator()(Connection* connection) const { pool->give_back(connection, for_rows); }
    };

public:
    /// Goes back to the pool, with its transaction rolled back, when it is destroyed.
    using Lease = std::unique_ptr<Connection, GiveBack>;

    ConnectionPool(Endpoint endpoint, std::size_t most) : endpoint_(std::move(endpoint)), most_(most) {}

    /// Waits in line. One connection is kept out of reach, since all of these may come to wait for locks.
    [[nodiscard]] Lease take();
    /// For short statements that wait for no lock, and that are given a few seconds.
    [[nodiscard]] Lease take_briefly();
    [[nodiscard]] std::size_t most_for_rows() const { return most_ > 1 ? most_ - 1 : 1; }

    /// Closes those that have not been used for so long.
    void close_idle(Clock::duration age = {});

private:
    struct Idle {
        std::unique_ptr<Connection> connection;
        Clock::time_point since;
    };

    [[nodiscard]] Lease lend(std::unique_lock<std::mutex>& lock, bool for_rows);
    void give_back(Connection* connection, bool for_rows) noexcept;

    Endpoint endpoint_;
    std::size_t most_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::vector<Idle> idle_;  ///< The last is the warmest.
    std::size_t lent_ = 0;
    std::size_t lent_for_rows_ = 0;
    std::size_t brief_waiters_ = 0;
    std::uint64_t next_turn_ = 0;
    std::uint64_t turn_ = 0;
    Clock::time_point server_full_until_;
};

}  // namespace headrace::pg
