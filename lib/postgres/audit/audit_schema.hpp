#pragma once

// The schema matrixgate_internal, and its upkeep. The connection must have no transaction open.

#include <chrono>
#include <string>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Makes it if it is missing. Returns why it cannot be used, or nothing.
[[nodiscard]] std::string ensure_audit_schema(Connection& connection);

/// Cleans up after processes that have ended or gone silent, and removes some of the entries that have expired.
void tidy_audit_log(Connection& connection, std::chrono::milliseconds retention);

/// Sums up the history's older samples by the minute, and removes the oldest.
void thin_out_history(Connection& connection);

}  // namespace headrace::pg
