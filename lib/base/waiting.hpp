#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "headrace/error.hpp"

namespace headrace {

using Clock = std::chrono::steady_clock;

[[noreturn]] inline void throw_cancelled() {
    throw Error(ErrorCode::cancelled, "the run was cancelled");
}

/// Returns false if `stop` cut the sleep short.
inline bool sleep_for(Clock::duration time, const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
    return !stop.stop_requested();
}

}  // namespace headrace
