#pragma once

#include <string>

#include "headrace/source.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// The fields in which a relation's columns come, and the SELECT that gives them so.
struct Selection {
    Schema schema{};
    std::string sql{};  ///< A WHERE clause may follow.
};

/// `relation` is a table's name, or a query in brackets.
[[nodiscard]] Selection select_from(Connection& connection, const std::string& relation, const SourceContext& context);

}  // namespace headrace::pg
