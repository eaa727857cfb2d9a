#pragma once

#include <cstddef>

#include "postgres/write/statement.hpp"

namespace headrace::pg {

/// The server's refusal of one row, with the column at fault, its value, and what would probably help.
[[nodiscard]] Reject explain(const Refusal& refusal, const Converted& rows, std::size_t row);

}  // namespace headrace::pg
