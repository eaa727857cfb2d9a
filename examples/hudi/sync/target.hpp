#pragma once

#include <headrace/database.hpp>
#include <string>

#include "hudi/library.hpp"
#include "hudi/sync/access.hpp"

namespace hudi {

/// What the SQL functions need to know of a source, as JSON. It has no columns while the table has no schema.
[[nodiscard]] std::string facts_of(const TableFacts& table);

/// Takes a name as a user types it. Refuses one that is not there.
[[nodiscard]] TargetTable find_target(headrace::Database& database, const std::string& name);
/// Makes it unless it is there, with the source's columns, or those of the map, and its key.
void create_target(headrace::Database& database, const std::string& name, const std::string& facts,
                   const std::string& map);
/// Checks every precondition. `map` is JSON, or empty.
[[nodiscard]] Mapping map_columns(headrace::Database& database, const TargetTable& target, const std::string& facts,
                                  const std::string& map);
/// Only for a table that create_target() has made, and whose key lacks the partition. Returns whether it did.
[[nodiscard]] bool add_partition_to_key(headrace::Database& database, const TargetTable& target,
                                        const TableFacts& table, const Mapping& mapping);

[[nodiscard]] bool has_rows(headrace::Database& database, const TargetTable& target);

}  // namespace hudi
