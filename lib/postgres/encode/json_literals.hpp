#pragma once

// Structs, maps and lists reach a sink as JSON. These make the literals of other types from that.

#include <optional>
#include <string>
#include <string_view>

#include "postgres/encode/column_rewrite.hpp"

namespace headrace::pg {

/// The hstore of a JSON object, or of a list of pairs as Polars and pyarrow give a map. Nothing for any other text.
[[nodiscard]] std::optional<std::string> json_as_hstore(std::string_view text);

/// Makes a composite's literal of each text that is a JSON object or array, whose values it takes by name or by
/// position. Each is read as it would be for a column of its attribute's type.
[[nodiscard]] ColumnRewrite json_as_composites(const Field& field, const ColumnType& to, const ValueFormat& format,
                                               const PostgresOptions& options);

/// Makes an array's literal of each text that is a JSON array. `elements` restates the JSON of its elements as text.
[[nodiscard]] ColumnRewrite json_as_arrays(ColumnRewrite elements);

}  // namespace headrace::pg
