#include "headrace/backoff.hpp"

#include <algorithm>

#include "base/waiting.hpp"

namespace headrace {

std::chrono::milliseconds Backoff::delay(unsigned failures) const {
    if (failures == 0) return {};
    std::chrono::milliseconds time = first;
    for (; failures > 1 && time.count() > 0 && time < longest; --failures) time *= 2;
    return std::min(time, longest);
}

bool Backoff::wait(unsigned failures, const std::stop_token& stop) const {
    return sleep_for(delay(failures), stop);
}

}  // namespace headrace
