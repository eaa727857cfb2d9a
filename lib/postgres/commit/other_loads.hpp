#pragma once

// Keeps loads that write the same keys from waiting for each other for ever. They know of each other by advisory locks.

#include <cstdint>

#include "postgres/client/connection.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// For a load's further connections. Throws ErrorCode::busy if another load writes to the table on several.
///
/// Two such loads could each wait for the other's idle connection, which neither they nor the server would see. With
/// only one, every circle of waits is plain to the server or to its DeadlockDetector.
void claim_several_connections(Connection& connection, const Table& table, std::int32_t load);

/// For the first connection of a load that ends by itself. Loads usually share their turn. One that has lost a deadlock
/// waits to have it `alone`, since it could otherwise lose, or cause, the next one too.
void take_turn(Connection& connection, const Table& table, bool alone);

}  // namespace headrace::pg
