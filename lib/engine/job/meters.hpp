#pragma once

// What a job measures about itself. Their owners guard them.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "base/waiting.hpp"
#include "headrace/job.hpp"

namespace headrace {

class RecentTimings {
public:
    void add(const Timing& timing, Clock::time_point now);
    [[nodiscard]] Latency since(Clock::time_point start) const;
    [[nodiscard]] const Timing& total() const { return total_; }

private:
    std::deque<std::pair<Clock::time_point, Timing>> recent_;
    Timing total_;
};

/// Measures throughput as the rate of one busy slot times the mean number of those. Counting commits within a
/// window would be far off when they are few, or come in bursts.
class ThroughputMeter {
public:
    struct Sample {
        double rows_a_second = 0;
        double busy_slots = 0;
    };

    void enter(Clock::time_point now);
    /// Gives a sample about every 2 seconds, or once each busy slot has had a turn.
    [[nodiscard]] std::optional<Sample> leave(Clock::time_point began, Clock::time_point now, std::uint64_t rows);
    /// The next sample begins once the slots have had a moment to adapt.
    void restart(Clock::time_point now);
    [[nodiscard]] std::size_t busy() const { return busy_; }

private:
    struct Window {
        Clock::time_point start;
        Clock::time_point counted_until;
        double slot_seconds = 0;
        double finished_seconds = 0;
        std::uint64_t rows = 0;
        std::size_t turns = 0;
    };
    void advance(Clock::time_point now);

    std::size_t busy_ = 0;
    Clock::time_point not_before_;
    std::optional<Window> window_;
};

}  // namespace headrace
