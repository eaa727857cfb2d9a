#pragma once

#include <cstddef>
#include <mutex>
#include <string_view>

#include "base/waiting.hpp"
#include "headrace/log.hpp"

namespace headrace {

/// Logs refused requests, at a rate that no sender can raise. Any thread may use it.
class RefusalLog {
public:
    explicit RefusalLog(Log log) : log_(std::move(log)) {}

    void add(std::string_view sender, std::string_view why);
    /// Says how many were left out, if their period is over by then.
    void flush(Clock::time_point then);

private:
    void end_period(Clock::time_point then);

    Log log_;
    std::mutex mutex_;  ///< Guards what follows.
    Clock::time_point period_end_;
    std::size_t count_ = 0;
};

}  // namespace headrace
