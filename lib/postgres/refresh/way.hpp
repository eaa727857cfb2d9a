#pragma once

// Chooses how the rows get into a sink's first target.

#include <memory>
#include <string>

#include "headrace/sink.hpp"
#include "postgres/refresh/shadow_load.hpp"

namespace headrace::pg {

/// Throws unless the target's mode, key and condition suit the table.
void check_refresh(Connection& connection, const Table& table, const Target& target);

/// Sets the attempt's way and, where rows are only to be added to some table, takes the key out of `target`.
/// Returns the load if that way is Way::shadow. The connection has no transaction open.
[[nodiscard]] std::unique_ptr<ShadowLoad> choose_way(SinkState& sink, Connection& connection, TargetState& target,
                                                     const PlanContext& context, bool has_earlier_rows);

/// For a dry run, in its open transaction: a sentence on how a replace or a sync would go.
[[nodiscard]] std::string describe_way(SinkState& sink, Connection& connection, const Table& table,
                                       const Target& target);

}  // namespace headrace::pg
