#pragma once

#include <memory>
#include <string>

#include "postgres/connection.hpp"
#include "postgres/table.hpp"

namespace headrace::pg {

struct TableName {
    std::string sql;  ///< Qualified and quoted. For a missing table, the name under which it would be made.
    bool exists = false;
};

/// Finds the table that a user's text means. The text is only ever taken for a name.
[[nodiscard]] TableName resolve_table(Connection& connection, const std::string& text);

/// Takes the lock that an INSERT would, until the transaction ends, and fires no trigger.
void lock_table(Connection& connection, const std::string& sql_name);

[[nodiscard]] std::shared_ptr<const Table> describe_table(Connection& connection, const std::string& sql_name,
                                                          bool upserting);

}  // namespace headrace::pg
