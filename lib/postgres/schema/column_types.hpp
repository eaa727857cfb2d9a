#pragma once

// Finds out what a column's type is made of, and which binary form it has.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "headrace/database.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// Codec::none unless the oid is that of a built-in type which has one of the library's kinds.
[[nodiscard]] Codec basic_codec(std::uint32_t oid);

/// Runs a query of the catalog that has one parameter.
using AskCatalog = std::function<std::vector<Record>(const std::string& sql, const std::string& parameter)>;

/// Completes the types that have no codec yet, from their oids and modifiers.
void resolve_types(std::vector<TableColumn>& columns, const AskCatalog& ask, bool is_mpp);

}  // namespace headrace::pg
