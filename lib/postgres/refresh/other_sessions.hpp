#pragma once

// Waits for other sessions by looking, and never in a lock's queue, where readers would line up behind.

#include <string>
#include <vector>

#include "base/waiting.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::pg {

// Each needs an open transaction, and returns why it gave up, as a clause, or nothing.

/// Waits until every snapshot that exists now has ended. One of those would see no rows in a table that is newer.
[[nodiscard]] std::string wait_for_snapshots(Connection& connection, Clock::time_point deadline);

/// Waits until the transactions that now hold a lock on any of the relations with these oids have ended.
[[nodiscard]] std::string wait_for_lockers(Connection& connection, const std::vector<std::string>& relations,
                                           Clock::time_point deadline);

}  // namespace headrace::pg
