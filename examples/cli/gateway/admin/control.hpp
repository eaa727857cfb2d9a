#pragma once

// The messages of the control socket, at both of its ends.

#include <chrono>
#include <headrace/gateway.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gateway/admin/lock_file.hpp"
#include "gateway/admin/table_load.hpp"
#include "gateway/logger.hpp"
#include "gateway/plan.hpp"

namespace cli {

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
    /// For a load that does not go through the gateway. Add them all before answering.
    void add(std::shared_ptr<TableLoad> load) { other_loads_.push_back(std::move(load)); }
    [[nodiscard]] std::string answer(headrace::Gateway& gateway, std::uint16_t port, const std::string& message);
    /// Logs, at most once a minute for each, the busy jobs that their high-water mark keeps from adding slots.
    /// Call it from one thread.
    void explain_marks(const headrace::Gateway& gateway);

private:
    /// An empty `job` is all of them.
    [[nodiscard]] std::vector<std::shared_ptr<TableLoad>> loads(const headrace::Gateway& gateway,
                                                                const std::string& job) const;
    [[nodiscard]] GatewayView change(headrace::Gateway& gateway, const std::string& job, const Changes& changes);

    const Plan* plan_;
    Logger* log_;
    std::vector<std::shared_ptr<TableLoad>> other_loads_;
    std::map<std::string, std::chrono::steady_clock::time_point> explained_;
    std::mutex mutex_;  ///< Guards what follows.
    Changes standing_;
};

/// A target's name as TableLoad::table() gives it. Throws if there is no such table, or it lacks an excluded column.
[[nodiscard]] std::string checked_table(const std::string& db, const headrace::GatewayTable& table);

}  // namespace cli
