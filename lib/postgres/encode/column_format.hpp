#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/values/value_format.hpp"
#include "headrace/postgres.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// What an option such as `column_format` says about a column, by its own name or by that of its field.
[[nodiscard]] const std::string* option_for(const std::map<std::string, std::string>& by_column,
                                            std::string_view column, std::string_view field);

/// How a field's values are read: as its spelling says, unless the options for all columns say otherwise, or the
/// target does for this one.
[[nodiscard]] ValueFormat value_format_of(const Field& field, Match match, const std::string& column,
                                          const Target& target, const PostgresOptions& options);

/// What that format takes from the sample, as far as it matters to a column of that type.
[[nodiscard]] std::vector<Decision> decisions_of(const ValueFormat& format, const Spelling& spelling,
                                                 const ColumnType& type);

}  // namespace headrace::pg
