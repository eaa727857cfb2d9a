#pragma once

#include <chrono>
#include <stop_token>

#include "headrace/api.hpp"

namespace headrace {

/// How long to wait before trying again: `first` after one failure, and twice as long after each further one.
struct HEADRACE_API Backoff {
    std::chrono::milliseconds first{500};
    std::chrono::milliseconds longest{8000};

    /// After so many failures in a row. With none, it is zero.
    [[nodiscard]] std::chrono::milliseconds delay(unsigned failures) const;
    /// Sleeps that long. Returns false if `stop` cut it short.
    bool wait(unsigned failures, const std::stop_token& stop) const;  // NOLINT(*-nodiscard)
};

}  // namespace headrace
