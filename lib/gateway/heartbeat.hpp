#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "gateway/context.hpp"
#include "gateway/directory.hpp"

namespace headrace {

/// Contacts the database regularly: it keeps the catalog's heartbeat and history, and learns whether
/// the server is there. Any thread may use it.
class Heartbeat {
public:
    /// The first beat is done on return.
    Heartbeat(GatewayContext& context, Directory& directory);

    /// With `sample`, the history gets the rates whether or not they are due.
    void beat(bool sample);
    [[nodiscard]] bool hears_server() const;
    [[nodiscard]] bool is_read_only() const { return is_read_only_; }
    /// Records the last rates, and the exit. The context's stop has been requested.
    void end();

private:
    struct Counted {
        std::uint64_t rows = 0;
        std::uint64_t bytes = 0;
        double waiting_row_seconds = 0;  ///< Since.
    };
    void measure_backlog(Clock::duration time);
    void add_rates(pg::Connection& connection, bool now);

    GatewayContext* context_;
    Directory* directory_;
    std::atomic<Clock::time_point> heard_;
    std::atomic<bool> is_read_only_ = false;
    std::mutex mutex_;
    std::map<const RequestJob*, Counted> counted_;
    Clock::time_point sampled_ = Clock::now();
    bool ended_ = false;
    std::jthread thread_;
};

}  // namespace headrace
