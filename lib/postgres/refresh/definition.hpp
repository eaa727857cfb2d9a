#pragma once

#include <string>
#include <vector>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Everything that defines the tables with these SQL names and their dependants, as sorted lines that have no oids.
/// A swap must leave it as it was. It needs an open transaction.
[[nodiscard]] std::vector<std::string> definition_of(Connection& connection, const std::vector<std::string>& tables);

}  // namespace headrace::pg
