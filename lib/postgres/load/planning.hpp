#pragma once

#include <memory>

#include "headrace/sink.hpp"
#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

/// Whether two rows with these fields could have the same key.
[[nodiscard]] bool can_conflict(const Mapping& mapping);

/// Whether inserting a row may do more than store it, or depend on the rows before.
[[nodiscard]] bool needs_one_slot(const TableTraits& traits);

/// How rows may be spread over slots so that the table ends up as it would after one connection had sent them all.
[[nodiscard]] SlotRules slot_rules(SinkState& sink, Connection& connection, const Mapping& mapping,
                                   const TargetState& target);

/// Whether the order in which rows arrive can make a difference to this table.
[[nodiscard]] bool order_matters(const SinkState& sink, const Table& table, const Target& target);

/// Throws unless the server can run the target's upsert. An MPP database needs no index for that.
void check_upsert(Connection& connection, const Mapping& mapping, const Target& target);

/// Locks a target for the open transaction, and describes it as it is under that lock. A target that was added
/// during the run is looked up first, and if need be created from `schema`.
[[nodiscard]] std::shared_ptr<const Table> lock_and_check(SinkState& sink, Connection& connection, TargetState& target,
                                                          const Schema& schema);

}  // namespace headrace::pg
