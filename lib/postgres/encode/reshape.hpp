#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "postgres/encode/column_rewrite.hpp"

namespace headrace::pg {

/// Brings typed values, such as JSON, lists and bytes, to the form that the column's type reads.
[[nodiscard]] ColumnRewrite reshape(const Field& field, const ColumnType& to, const PostgresOptions& options);

/// Whether one value of the type, or one element of its arrays, is made from a JSON object or array.
[[nodiscard]] bool has_nested_literals(const ColumnType& type);

/// A JSON array as the literal of a PostgreSQL array. Throws BadValue if it is none.
[[nodiscard]] std::string json_as_array(std::string_view json, bool json_elements_wanted, std::size_t depth = 0);

}  // namespace headrace::pg
