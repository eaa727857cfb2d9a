#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "engine/job/errand.hpp"
#include "engine/job/meters.hpp"
#include "engine/job/tuner.hpp"
#include "headrace/log.hpp"

namespace headrace {

/// How a job is steered while it runs, by its handle and by its tuner. Any thread may use it.
class JobControls {
public:
    JobControls(std::string name, const Steering& steering) : name_(std::move(name)), steering_(steering) {}

    /// The running attempt.
    struct Driver {
        /// Hears how the controls stand, at once and at each change.
        std::function<void(const Steering&)> steer{};
        std::function<void(JobStatus&)> describe{};
        Log log{};
    };
    /// Once this returns, the earlier one is no longer being called.
    void set_driver(Driver driver);

    /// A search for the number of slots starts afresh from there.
    void change(const std::function<void(Steering&)>& edit);
    [[nodiscard]] Steering steering() const;
    /// The row counts are left to the driver or the caller.
    [[nodiscard]] JobStatus status() const;
    [[nodiscard]] Latency latency(Clock::duration window) const;
    void add_timing(const Timing& timing);

    /// A lane's stay with the sink, its wait for a slot included. It begins once the job is not paused.
    class Visit {
    public:
        Visit(JobControls& controls, const std::stop_token& stop);
        Visit(const Visit&) = delete;
        Visit& operator=(const Visit&) = delete;
        ~Visit();

    private:
        JobControls* controls_;
    };
    [[nodiscard]] bool has_visitors() const;

    /// A slot is at work between these two. The second may change the number of slots.
    [[nodiscard]] Clock::time_point begin_work();
    void end_work(Clock::time_point began, std::uint64_t rows);

private:
    void apply(const std::function<void(Steering&)>& edit);
    [[nodiscard]] JobStatus status_in_turn() const;
    void tune(const Pace::Sample& sample);
    void add_visitor(int count);

    std::string name_;
    mutable std::mutex mutex_;
    std::condition_variable_any resumed_;
    Steering steering_;
    int visitors_ = 0;
    Gauge pressure_;
    Pace pace_;
    RecentTimings timings_;

    mutable std::mutex turn_;  ///< Taken first. It guards what follows.
    Driver driver_;
    Tuner tuner_;
    std::optional<Clock::time_point> explained_;  ///< When the log last said that the mark is in the way.
};

}  // namespace headrace
