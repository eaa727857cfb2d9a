#pragma once

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Has Citus's workers read and print values as this session does, until the end of its transaction.
void share_settings_with_workers(Connection& connection);

}  // namespace headrace::pg
