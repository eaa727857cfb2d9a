#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "base/gauge.hpp"
#include "engine/job/meters.hpp"
#include "engine/job/tuner.hpp"
#include "headrace/log.hpp"

namespace headrace {

/// How a job is steered while it runs, by its handle and by its tuner. Any thread may use it.
class JobControls {
public:
    JobControls(std::string name, const JobSettings& settings) : name_(std::move(name)), settings_(settings) {}

    /// The running attempt.
    struct Driver {
        /// Hears how the controls stand, at once and at each change.
        std::function<void(const JobSettings&)> apply_settings{};
        std::function<void(JobStatus&)> describe{};
        Log log{};
    };
    /// Once this returns, the earlier one is no longer being called.
    void set_driver(Driver driver);

    /// A search for the number of slots starts afresh from there.
    void change(const std::function<void(JobSettings&)>& edit);
    [[nodiscard]] JobSettings settings() const;
    /// The row counts are left to the driver or the caller.
    [[nodiscard]] JobStatus status() const;
    [[nodiscard]] Latency latency(Clock::duration window) const;
    void add_timing(const Timing& timing);

    /// A lane's stay with the sink, its wait for a slot included. It begins once the job is not paused.
    class LaneInSink {
    public:
        LaneInSink(JobControls& controls, const std::stop_token& stop);
        LaneInSink(const LaneInSink&) = delete;
        LaneInSink& operator=(const LaneInSink&) = delete;
        ~LaneInSink();

    private:
        JobControls* controls_;
    };
    [[nodiscard]] bool has_lanes_in_sink() const;

    /// A slot is at work between these two. The second may change the number of slots.
    [[nodiscard]] Clock::time_point begin_work();
    void end_work(Clock::time_point began, std::uint64_t rows);

private:
    void apply(const std::function<void(JobSettings&)>& edit);
    [[nodiscard]] JobStatus status_in_turn() const;
    void tune(const ThroughputMeter::Sample& sample);
    void count_lane(int count);

    std::string name_;
    mutable std::mutex mutex_;
    std::condition_variable_any resumed_;
    JobSettings settings_;
    int lanes_in_sink_ = 0;
    Gauge pressure_;
    ThroughputMeter throughput_;
    RecentTimings timings_;

    mutable std::mutex turn_;  ///< Taken first. It guards what follows.
    Driver driver_;
    Tuner tuner_;
};

}  // namespace headrace
