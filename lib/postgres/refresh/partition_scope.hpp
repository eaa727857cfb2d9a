#pragma once

#include <string>

#include "postgres/client/connection.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// Throws unless the table has partitions, or chunks.
void require_partitions(Connection& connection, const Table& table);

/// A condition that holds for the rows of just those partitions in which some row of `stage` belongs.
[[nodiscard]] std::string partition_scope(Connection& connection, const Table& table, const std::string& stage);

}  // namespace headrace::pg
