#pragma once

#include <cstddef>
#include <optional>

#include "engine/job/meters.hpp"

namespace headrace {

/// Searches for the number of slots with the most throughput, by doubling and halving it.
///
/// More slots must gain clearly, while fewer need only do as well, so noise cannot make it swing. Once neither
/// helps, it rests until the load changes, and otherwise for twice as long each time.
class Tuner {
public:
    struct Situation {
        ThroughputMeter::Sample sample;
        std::size_t slots = 1;
        std::size_t most_slots = 1;
        bool may_add = true;
        Clock::time_point now{};
    };

    /// Returns how many slots there should be.
    [[nodiscard]] std::size_t advise(const Situation& situation);
    /// Whether the slots are all in use, so that more might help.
    [[nodiscard]] static bool is_saturated(const Situation& situation);

private:
    struct Trial {
        std::size_t from = 0;
        std::optional<double> first_rate{};
    };

    [[nodiscard]] std::size_t judge(const Situation& situation);
    [[nodiscard]] std::size_t try_next(const Situation& situation);
    [[nodiscard]] bool goes_on_resting(const Situation& situation);

    double rate_ = 0;  ///< With the number that stands, or that a trial started from.
    double best_rate_ = 0;
    std::optional<Trial> trial_;
    bool tried_more_ = false;
    bool tried_fewer_ = false;

    std::optional<Clock::time_point> resting_until_;
    Clock::duration next_rest_ = std::chrono::minutes(1);
    bool rested_saturated_ = false;
    unsigned odd_samples_ = 0;
};

}  // namespace headrace
