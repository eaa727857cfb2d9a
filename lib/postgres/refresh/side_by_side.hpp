#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

/// Runs the tasks from 0 to `tasks` - 1 on `own`, and on further connections, up to `connections` in all. Each further
/// one has a transaction that begins with `setup_sql`; if it cannot be had, the others do its share. The first
/// failure is thrown.
void side_by_side(SinkState& sink, Connection& own, std::size_t connections, const std::string& setup_sql,
                  std::size_t tasks, const std::function<void(Connection&, std::size_t)>& run);

}  // namespace headrace::pg
