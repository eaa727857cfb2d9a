#pragma once

#include <string>

#include "postgres/client/connection.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// Whether the column takes its default straight from a sequence, as a serial or an identity does.
[[nodiscard]] bool has_sequence(const TableColumn& column);

/// Moves the column's sequence past the values in the table, so that the next INSERT does not collide with a loaded
/// row. It never moves it back. Returns a warning if the sequence may be behind and cannot be moved.
[[nodiscard]] std::string advance_sequence(Connection& connection, const std::string& sql_name,
                                           const TableColumn& column);

}  // namespace headrace::pg
