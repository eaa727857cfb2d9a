#pragma once

#include <string>

#include "postgres/client/connection.hpp"
#include "reject_file/reject_target.hpp"

namespace headrace::pg {

/// As this connection sees it, which may be inside the init SQL's transaction.
[[nodiscard]] TableStorage table_storage(Connection& connection, const std::string& sql_name);

}  // namespace headrace::pg
