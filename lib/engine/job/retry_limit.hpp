#pragma once

#include <algorithm>
#include <chrono>

#include "base/waiting.hpp"
#include "headrace/backoff.hpp"

namespace headrace {

/// For how long something is tried again: so many times, and beyond that until so much time has passed.
struct RetryLimit {
    static constexpr unsigned usual_count = 3;

    unsigned count = 0;
    std::chrono::milliseconds time{0};

    /// After so many retries, the first failure having been at `since`.
    [[nodiscard]] bool allows(unsigned retries, Clock::time_point since) const {
        return retries < count || std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - since) < time;
    }

    /// Where there is no count to make last, a server that is back should not go unnoticed for long.
    [[nodiscard]] Backoff backoff() const {
        using std::chrono::milliseconds;
        return time.count() > 0 ? Backoff{.first = milliseconds(100), .longest = milliseconds(2000)} : Backoff();
    }
};

}  // namespace headrace
