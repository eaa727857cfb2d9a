#pragma once

#include <chrono>
#include <cstdint>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Asks on a connection of its own what a backend waits for, and logs it if that is a lock or a standby.
void log_long_wait(Endpoint endpoint, std::int64_t pid, std::chrono::seconds waited) noexcept;

}  // namespace headrace::pg
