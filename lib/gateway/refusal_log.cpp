#include "gateway/refusal_log.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"

namespace headrace {
namespace {

constexpr std::chrono::seconds refusal_period{10};
constexpr std::size_t most_refusal_lines = 10;

}  // namespace

void RefusalLog::add(std::string_view sender, std::string_view why) {
    const Clock::time_point now = Clock::now();
    const std::scoped_lock lock(mutex_);
    end_period(now);
    if (count_ == 0) period_end_ = now + refusal_period;
    if (++count_ > most_refusal_lines) return;
    log_(LogLevel::warning, fmt::format("refused a request from {}: {}", printable(sender, 100), printable(why, 300)));
}

void RefusalLog::flush(Clock::time_point then) {
    const std::scoped_lock lock(mutex_);
    end_period(then);
}

void RefusalLog::end_period(Clock::time_point then) {
    if (then < period_end_) return;
    if (count_ > most_refusal_lines)
        log_(LogLevel::warning, fmt::format("refused requests that were not logged: {}", count_ - most_refusal_lines));
    count_ = 0;
}

}  // namespace headrace
