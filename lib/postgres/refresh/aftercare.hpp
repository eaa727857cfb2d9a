#pragma once

// What a table needs once its rows are in.

#include <cstdint>
#include <string>

#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

/// Moves the sequences of the loaded columns past the values in `table`, while writers are still held off: their
/// first INSERT must not collide with a new row. The connection has a transaction open.
void advance_before_commit(SinkState& sink, Connection& connection, const Table& table);

/// Whether so many changed rows could call for new statistics at all.
[[nodiscard]] bool may_need_analyze(std::uint64_t changed_rows);
/// Analyzes the table if they are a large share of it, unless that would have to wait.
void analyze_if_changed(SinkState& sink, Connection& connection, const std::string& sql_name,
                        std::uint64_t changed_rows);

}  // namespace headrace::pg
