#pragma once

#include <functional>
#include <string>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "reject_file/reject_target.hpp"

namespace headrace::pg {

/// What a load with these options does to the table, in a session like this one. The caller says how to look at it.
[[nodiscard]] RejectTarget reject_target(const Connection& connection, const PostgresOptions& options,
                                         const Target& target, const std::string& sql_name,
                                         std::function<TableStorage()> look);

}  // namespace headrace::pg
