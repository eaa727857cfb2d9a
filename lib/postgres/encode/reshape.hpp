#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "postgres/encode/column_rewrite.hpp"

namespace headrace::pg {

/// Brings typed values, such as JSON, lists and bytes, to the form that the column's type reads.
[[nodiscard]] ColumnRewrite reshape(const Field& field, const ColumnType& to, const PostgresOptions& options);

/// A JSON array as the literal of a PostgreSQL array. Throws BadValue if it is none.
[[nodiscard]] std::string json_as_array(std::string_view json, bool json_elements_wanted, std::size_t depth = 0);

}  // namespace headrace::pg
