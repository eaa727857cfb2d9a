#pragma once

// The commands migrate, cutover, cleanup and verify.

#include <headrace/migrate.hpp>

#include "common/exit_status.hpp"

namespace CLI {
class App;
}

namespace cli {

struct MigrationCommand {
    enum class Kind { none, migrate, cutover, cleanup, verify };

    Kind kind = Kind::none;
    headrace::MigrateOptions options;
    std::string target;
    std::size_t max_keys = headrace::VerifyOptions().max_keys;
    bool for_any_target = false;
    bool json = false;
};

/// Parsing fills in `command`.
void add_migration_commands(CLI::App& app, MigrationCommand& command);

[[nodiscard]] ExitStatus run(MigrationCommand command);

}  // namespace cli
