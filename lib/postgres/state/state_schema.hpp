#pragma once

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Makes the schema `headrace` or brings it up to date. Throws if it is of a later release.
/// The connection must have no transaction open.
void ensure_state_schema(Connection& connection);

}  // namespace headrace::pg
