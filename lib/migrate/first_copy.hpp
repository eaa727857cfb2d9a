#pragma once

#include "migrate/state.hpp"

namespace headrace::migration {

/// Brings a migration to Plan::Stage::complete, from wherever an `earlier` run has left it. The session holds
/// Lock::working. In a dry run it only fills in the report.
[[nodiscard]] Plan complete_copy(const MigrateOptions& options, Connection& target, std::optional<Plan> earlier,
                                 MigrationReport& report, const std::function<void()>& show_progress);

}  // namespace headrace::migration
