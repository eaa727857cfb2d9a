#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <semaphore>
#include <stop_token>

#include "gateway/memory_budget.hpp"
#include "gateway/pending.hpp"
#include "gateway/refusal_log.hpp"
#include "headrace/gateway.hpp"
#include "postgres/audit/audit_log.hpp"
#include "postgres/client/connection_pool.hpp"
#include "postgres/mpp/cluster.hpp"

namespace headrace {

/// Throws if a gateway cannot have a table with these options.
void check_table_options(GatewayTable table, PostgresOptions postgres);

/// What a gateway's tables share. Any thread may use it.
struct GatewayContext {
    /// Throws if the options make no sense.
    explicit GatewayContext(GatewayOptions given);

    GatewayOptions options;  ///< Its log is never empty, and takes one call at a time.
    std::stop_source stop;
    std::shared_ptr<MemoryBudget> budget;
    std::shared_ptr<pg::Cluster> cluster;
    pg::ConnectionPool pool;
    std::optional<pg::AuditLog> audit_log;
    Answers answers;
    RefusalLog refusals{options.log};
    std::atomic<std::size_t> tables = 0;
    std::atomic<std::size_t> running_tables = 0;  ///< Those whose graphs have threads.
    std::atomic<bool> keys_ready = false;         ///< The table of idempotency keys is there.
    /// When a request last began that could not join its queue at once.
    std::atomic<Clock::time_point> slow_arrival;
    std::condition_variable_any early_tick;
    /// For transactions with very many bad rows, each of which takes far more memory than its text.
    std::counting_semaphore<2> room_for_rejects{2};

    void note_slow_arrival() {
        slow_arrival = Clock::now();
        early_tick.notify_one();
    }
};

}  // namespace headrace
