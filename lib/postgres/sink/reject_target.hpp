#pragma once

#include <functional>
#include <string>

#include "headrace/postgres.hpp"
#include "reject_file/reject_target.hpp"

namespace headrace::pg {

/// What a load with these options does to `table`. The caller says how to look at it.
[[nodiscard]] RejectTarget reject_target(const PostgresOptions& options, const Target& target, std::string table,
                                         std::function<TableStorage()> look);

}  // namespace headrace::pg
