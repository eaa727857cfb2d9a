#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "gateway/context.hpp"
#include "gateway/directory.hpp"
#include "gateway/heartbeat.hpp"
#include "gateway/workers.hpp"

namespace headrace {

namespace detail {

/// Brings requests to their tables' queues, and keeps the time for them. Any thread may use it.
class GatewayCore {
public:
    explicit GatewayCore(GatewayOptions options);
    GatewayCore(const GatewayCore&) = delete;
    GatewayCore& operator=(const GatewayCore&) = delete;
    ~GatewayCore();

    [[nodiscard]] static GatewayCore& of(Gateway& gateway) { return *gateway.core_; }

    [[nodiscard]] GatewayContext& context() { return context_; }
    [[nodiscard]] Directory& directory() { return directory_; }
    [[nodiscard]] Heartbeat& heartbeat() { return heartbeat_; }
    /// Empty if a request would be loaded just now.
    [[nodiscard]] std::string why_not_ready();
    [[nodiscard]] bool is_closing() const { return closing_; }

    void submit(Request request, std::function<void(Receipt)> done);
    bool close(std::chrono::milliseconds patience);

private:
    /// Answers the request if the step throws.
    void attempt(const PendingPtr& pending, void (GatewayCore::*step)(const PendingPtr&));
    void admit(const PendingPtr& pending);
    void unpack(const PendingPtr& pending);
    void route(const PendingPtr& pending);
    void resolve(const PendingPtr& pending);
    /// Queues the request, unless only the database can tell of some table, and it may not be asked.
    bool route_points(const PendingPtr& pending, bool may_ask);

    void keep_time(const std::stop_token& stop);
    void tick(Clock::time_point now);
    void forget_keys();
    void run_query(std::atomic_flag& under_way, std::function<void(pg::Connection&)> query);

    GatewayContext context_;
    Directory directory_;
    Heartbeat heartbeat_;
    std::atomic<bool> closing_ = false;
    std::atomic<bool> cut_short_ = false;
    std::atomic_flag looking_;
    std::atomic_flag forgetting_;
    Workers unpackers_;
    Workers query_worker_{1};  ///< Asks the database, so that neither senders nor the clock wait for it.
    std::jthread clock_;
};

}  // namespace detail

using detail::GatewayCore;

}  // namespace headrace
