#include "base/gauge.hpp"

#include <algorithm>
#include <numeric>

namespace headrace {

void Gauge::set(double level, Clock::time_point now) {
    until_ = std::max(until_, now - Step(steps + 1));
    while (until_ < now) {
        const Step step = std::chrono::floor<Step>(until_.time_since_epoch());
        const Clock::time_point step_end(step + Step(1));
        const Clock::time_point end = std::min(now, step_end);
        filled_.at(static_cast<std::size_t>(step.count()) % steps) +=
            level_ * std::chrono::duration<double>(end - until_).count();
        if (end == step_end) filled_.at(static_cast<std::size_t>(step.count() + 1) % steps) = 0;
        until_ = end;
    }
    level_ = level;
}

double Gauge::percent(Clock::time_point now) const {
    Gauge current = *this;
    current.set(level_, now);
    const std::chrono::duration<double> covered = Step(steps - 1) + (now.time_since_epoch() % Step(1));
    const double share = std::accumulate(current.filled_.begin(), current.filled_.end(), 0.0) / covered.count();
    return std::min(100.0, 100 * share);
}

}  // namespace headrace
