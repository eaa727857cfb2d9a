#pragma once

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Makes one of our schemas, with a table `format` and these others, unless it has the first. Returns its version.
[[nodiscard]] std::int64_t ensure_schema(Connection& connection, const std::string& name, std::int64_t version,
                                         const char* tables);

/// Makes the schema `headrace` if it is missing, and throws if it has another format.
/// The connection must have no transaction open.
void ensure_state_schema(Connection& connection);

}  // namespace headrace::pg
