#pragma once

#include "headrace/database.hpp"
#include "postgres/client/connection.hpp"

namespace headrace {

class DatabaseAccess {
public:
    /// For statements inside the transaction that the connection has open.
    [[nodiscard]] static Database lend(pg::Connection& connection);
};

}  // namespace headrace
