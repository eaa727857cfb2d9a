#pragma once

#include <cstddef>

#include "postgres/write/statement.hpp"

namespace headrace::pg {

/// The server's refusal of one row, with the column at fault, its value, and what would probably help.
[[nodiscard]] Reject explain(const Refusal& refusal, const Converted& rows, std::size_t row);

/// The columns of the constraint that a row has broken, as far as they are known.
[[nodiscard]] std::vector<std::string> constraint_columns(const ServerError& refusal, const Table& table);

}  // namespace headrace::pg
