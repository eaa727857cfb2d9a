#pragma once

#include <filesystem>
#include <headrace/headrace.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/exit_status.hpp"
#include "migration.hpp"

namespace cli {

struct LoadCommand {
    std::optional<headrace::PostgresSourceOptions> transfer;  ///< In place of files.
    std::vector<std::filesystem::path> files;
    headrace::FileOptions file;
    headrace::PostgresOptions postgres;
    headrace::JobOptions job;
    std::optional<headrace::NewFilesOptions> new_files;
    std::filesystem::path reject_file;
    bool dry_run = false;
    bool json = false;
};

/// The command or, after printing help or what is wrong, the status to exit with.
[[nodiscard]] std::variant<LoadCommand, MigrationCommand, ExitStatus> parse_command_line(int argc, char** argv);

}  // namespace cli
