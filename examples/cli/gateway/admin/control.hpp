#pragma once

// The messages of the control socket, at both of its ends.

#include <chrono>
#include <headrace/gateway.hpp>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gateway/admin/lock_file.hpp"
#include "gateway/logger.hpp"
#include "gateway/plan.hpp"

namespace cli {

/// What is not set stays as it is.
struct Changes {
    std::optional<std::size_t> slots{};
    std::optional<std::int64_t> interval{};  ///< In milliseconds.
    std::optional<bool> auto_tune{};
    std::optional<double> high_water_mark{};
    std::optional<bool> paused{};
    std::optional<Detail> detail{};
};

struct JobView {
    std::string table;
    std::uint64_t rows_loaded = 0;
    headrace::JobStatus status{};
    headrace::Latency latency{};  ///< Of the last 3 seconds.
};

struct GatewayView {
    std::vector<JobView> jobs;
    Detail detail = Detail::info;
};

// These ask a process, and throw what it answers if it refuses. An empty `job` is all of them.

GatewayView steer(const Process& process, const std::string& job, const Changes& changes = {});
[[nodiscard]] std::vector<headrace::HistoryBucket> history_of(const Process& process,
                                                              const headrace::HistoryQuery& query);
/// As headrace::read_processes() gives it.
[[nodiscard]] std::string processes_of(const Process& process);

/// Answers those in the gateway's process. Any thread may use it.
class Controller {
public:
    Controller(const Plan& plan, Logger& log);

    /// Gives a job that begins what has been set for all.
    void prepare(headrace::Job job);
    /// `follower` hears of each job that is looked at or changed, and may add to its view. Set it before answering.
    void set_follower(std::function<void(const headrace::Job&, JobView&)> follower) { follower_ = std::move(follower); }
    [[nodiscard]] std::string answer(headrace::Gateway& gateway, std::uint16_t port, const std::string& message);

private:
    void apply(const Changes& changes, headrace::Job& job) const;
    [[nodiscard]] GatewayView change(headrace::Gateway& gateway, const std::string& job, const Changes& changes);

    const Plan* plan_;
    Logger* log_;
    std::mutex mutex_;
    Changes standing_;
    std::function<void(const headrace::Job&, JobView&)> follower_;
};

}  // namespace cli
