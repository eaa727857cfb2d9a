#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "postgres/target/mapping.hpp"

namespace headrace::pg {

/// The column of each of `fields`, which have no names or none that match. `order` is as in MappingRules.
/// Throws unless there is one for each, and it is evident which columns go without.
[[nodiscard]] std::vector<const TableColumn*> columns_by_position(const Schema& fields, const Table& table,
                                                                  const std::vector<std::string>& order, Doubts doubts);

}  // namespace headrace::pg
