#pragma once

#include <string>

#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

/// A subquery of `set` or `where` that reads the table being loaded would see some of the load's own rows, and so make
/// the result depend on their order. This puts the value of each in its place, as it was before the first row.
/// Throws if one depends on the row, or has several values. `from` is the FROM clause that gives the SQL its names.
[[nodiscard]] std::string with_earlier_values(SinkState& sink, Connection& connection, const std::string& sql,
                                              const std::string& from, const TargetState& target);

}  // namespace headrace::pg
