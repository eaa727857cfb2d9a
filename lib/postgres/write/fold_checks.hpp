#pragma once

#include <span>
#include <vector>

#include "postgres/schema/constraints.hpp"
#include "postgres/write/wire.hpp"

namespace headrace::pg {

/// For each row of an upsert, whether it is certain to pass the table's checks and foreign keys, whatever the stored
/// row has. Rows with one key can then be folded, since that hides no refusal. Empty if it cannot be known.
[[nodiscard]] std::vector<bool> rows_that_pass(Connection& connection, const Constraints& constraints,
                                               std::span<const ColumnRun> runs, OnConflict policy);

}  // namespace headrace::pg
