#pragma once

#include <memory>

#include "postgres/write/statement.hpp"

namespace headrace::pg {

/// Keeps back the few rows that must go as text, and sends them together some megabytes later. The rows around them
/// then stay in one binary COPY. Only for rows whose order does not matter.
[[nodiscard]] std::unique_ptr<Statement> text_rows_last(std::unique_ptr<Statement> copy);

}  // namespace headrace::pg
