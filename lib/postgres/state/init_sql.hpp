#pragma once

// Runs the user's SQL before and after a load.

#include <optional>
#include <string>

#include "postgres/client/connection.hpp"
#include "postgres/state/labels.hpp"

namespace headrace::pg {

enum class InitState {
    not_run,
    pending,  ///< It has removed or changed rows, so its transaction is still open, and must become the load's.
    committed,
};

struct InitResult {
    InitState state = InitState::committed;
    bool writes_to_target = false;  ///< Even if it has found no row to change.
};

/// `target` is the SQL name of the table that is to be loaded. The connection has no transaction open.
[[nodiscard]] InitResult run_init_sql(Connection& connection, const std::string& sql, const std::string& target,
                                      const std::optional<Label>& label);

void run_finalize_sql(Connection& connection, const std::string& sql, const std::optional<Label>& label);

}  // namespace headrace::pg
