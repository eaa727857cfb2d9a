#pragma once

// Running pg_dump and pg_restore.

#include <cstdio>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace headrace::migration {

/// A dump of a database's definitions, in a temporary file that has no name. The calls throw Error.
class SchemaDump {
public:
    /// Finds programs that can read a server of that major version, in `folder` if it is given.
    [[nodiscard]] static std::filesystem::path find_programs(const std::filesystem::path& folder, int source,
                                                             int target);

    /// `snapshot` names an exported one.
    SchemaDump(std::filesystem::path programs, const std::string& db, const std::string& snapshot,
               std::stop_token stop);

    /// What pg_restore prints for it with these arguments.
    [[nodiscard]] std::string restored(std::vector<std::string> arguments) const;

private:
    std::filesystem::path programs_;
    std::stop_token stop_;
    std::shared_ptr<std::FILE> file_;
};

}  // namespace headrace::migration
