#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// With more partitions than this, one switch could hold readers for over a second.
inline constexpr std::size_t most_swapped_partitions = 100;

/// Why a copy could not take the table's place without a loss, as a clause that follows "because". Empty if it can.
/// With the SQL names of some `partitions`, the others are not looked at.
[[nodiscard]] std::string swap_obstacle(Connection& connection, const Table& table, LoadMode mode,
                                        const std::vector<std::string>& partitions = {});

}  // namespace headrace::pg
