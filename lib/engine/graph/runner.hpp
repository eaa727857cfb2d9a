#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "base/waiting.hpp"
#include "engine/graph/attempt.hpp"
#include "headrace/graph.hpp"

namespace headrace {

namespace detail {

/// Runs a graph on a thread of its own, and starts it again after a failure that may pass.
class Runner {
public:
    explicit Runner(Topology topology);
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;
    ~Runner();

    Report wait();
    [[nodiscard]] bool wait_for(std::chrono::milliseconds time);
    void cancel() { state_.cancel.request_stop(); }
    [[nodiscard]] Report progress() const;

private:
    void run();
    [[nodiscard]] Report final_report() const;
    [[nodiscard]] std::optional<Error> run_attempts();
    [[nodiscard]] bool can_start_again() const;
    [[nodiscard]] std::optional<Error> close(std::optional<Error> error);
    [[nodiscard]] Error with_effect(const Error& error) const;

    RunState state_;
    std::vector<std::shared_ptr<JobState>> jobs_;
    std::map<const JobState*, std::string> also_committed_;
    Clock::time_point started_ = Clock::now();

    mutable std::mutex mutex_;
    std::condition_variable ended_;
    std::optional<Report> report_;
    std::optional<Error> error_;
    std::jthread thread_;
};

}  // namespace detail

using detail::Runner;

}  // namespace headrace
