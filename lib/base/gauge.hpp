#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/waiting.hpp"

namespace headrace {

/// The mean, over the last 3 seconds, of a level from 0 to 1. Its owner guards it.
class Gauge {
public:
    void set(double level, Clock::time_point now);
    [[nodiscard]] double percent(Clock::time_point now) const;

private:
    using Step = std::chrono::duration<std::int64_t, std::deci>;
    static constexpr std::size_t steps = 31;

    std::array<double, steps> filled_{};  ///< A ring, of which the newest step is not over.
    double level_ = 0;
    Clock::time_point until_;
};

}  // namespace headrace
