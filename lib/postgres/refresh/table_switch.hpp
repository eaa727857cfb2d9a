#pragma once

#include <string>

#include "base/waiting.hpp"
#include "postgres/refresh/shadow_tables.hpp"

namespace headrace::pg {

/// Checks the foreign keys, and puts the shadows in the place of the live tables, in the open transaction. It then
/// holds the table's readers, and must commit at once.
///
/// Returns why it could not, as a clause, and has then changed nothing. A ServerError that comes out of it and blames
/// a row is one of the input's rows.
[[nodiscard]] std::string switch_tables(SinkState& sink, Connection& connection, const Table& live,
                                        const ShadowTables& shadows, Clock::time_point deadline);

}  // namespace headrace::pg
