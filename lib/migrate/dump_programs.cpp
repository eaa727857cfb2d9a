#include "migrate/dump_programs.hpp"

#include <fmt/format.h>
#include <glob.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <map>
#include <ranges>

#include "base/strings.hpp"
#include "base/waiting.hpp"
#include "migrate/servers.hpp"
#include "postgres/client/connect.hpp"

namespace headrace::migration {
namespace {

using File = std::shared_ptr<std::FILE>;

File temporary_file() {
    std::FILE* file = std::tmpfile();
    if (file == nullptr) throw Error(ErrorCode::input, "a temporary file cannot be made");
    return {file, std::fclose};
}

std::string contents_of(const File& file) {
    std::string text(static_cast<std::size_t>(lseek(fileno(file.get()), 0, SEEK_END)), '\0');
    if (std::fseek(file.get(), 0, SEEK_SET) != 0 || std::fread(text.data(), 1, text.size(), file.get()) != text.size())
        throw Error(ErrorCode::input, "a temporary file cannot be read");
    return text;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
    std::vector<char*> pointers;
    pointers.reserve(texts.size() + 1);
    for (std::string& text : texts) pointers.push_back(text.data());
    pointers.push_back(nullptr);
    return pointers;
}

/// Returns its output. A password goes into its environment, which other users cannot see.
File run_program(std::vector<std::string> command, const File& input, const std::stop_token& stop,
                 const std::string& password = {}) {
    File output = temporary_file();
    const File errors = temporary_file();
    std::vector<std::string> environment;
    if (!password.empty()) environment.push_back("PGPASSWORD=" + password);
    for (char** each = environ; *each != nullptr; ++each) {
        if (password.empty() || !std::string_view(*each).starts_with("PGPASSWORD=")) environment.emplace_back(*each);
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input) {
        lseek(fileno(input.get()), 0, SEEK_SET);
        posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
    }
    posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(errors.get()), STDERR_FILENO);
    pid_t child = 0;
    const int failure = posix_spawn(&child, command[0].c_str(), &actions, nullptr, pointers_to(command).data(),
                                    pointers_to(environment).data());
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0)
        throw Error(ErrorCode::input, command[0] + " cannot be run: " + std::generic_category().message(failure));
    int status = -1;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (sleep_for(std::chrono::milliseconds(2), stop)) continue;
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
        throw_cancelled();
    }
    if (status == 0) return output;
    const std::string said = contents_of(errors);
    const std::size_t cause = said.find("error: ");
    throw Error(ErrorCode::input,
                fmt::format("{} failed: {}", command[0],
                            printable(trim(said.substr(cause != std::string::npos ? cause + 7 : 0)), 600)));
}

/// 0 if it has none that can be run.
int version_in(const std::filesystem::path& folder) {
    if (access((folder / "pg_dump").c_str(), X_OK) != 0 || access((folder / "pg_restore").c_str(), X_OK) != 0) return 0;
    try {
        const std::string text = contents_of(run_program({folder / "pg_dump", "--version"}, nullptr, {}));
        int major = 0;
        std::from_chars(text.data() + std::min(text.find_first_of("123456789"), text.size()), text.data() + text.size(),
                        major);
        return major;
    } catch (const Error&) {
        return 0;
    }
}

std::vector<std::filesystem::path> usual_folders() {
    std::vector<std::filesystem::path> folders;
    const char* path = std::getenv("PATH");
    for (const auto part : std::views::split(std::string_view(path != nullptr ? path : ""), ':')) {
        if (!part.empty()) folders.emplace_back(part.begin(), part.end());
    }
    for (const char* pattern : {"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"}) {
        glob_t found{};
        glob(pattern, 0, nullptr, &found);
        folders.insert(folders.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
        globfree(&found);
    }
    return folders;
}

}  // namespace

std::filesystem::path SchemaDump::find_programs(const std::filesystem::path& folder, int source, int target) {
    std::map<int, std::filesystem::path> by_version;
    for (const std::filesystem::path& each : folder.empty() ? usual_folders() : std::vector{folder}) {
        // The target's own version knows best what that takes.
        const int version = version_in(each);
        if (version == std::max(source, target)) return each;
        by_version.try_emplace(version, each);
    }
    if (const auto newer = by_version.lower_bound(std::max(source, target)); newer != by_version.end())
        return newer->second;
    const int newest = by_version.empty() ? 0 : by_version.rbegin()->first;
    if (newest >= source) return by_version.rbegin()->second;
    throw Error(
        ErrorCode::input,
        fmt::format("the source needs pg_dump and pg_restore {} or later, and {}", source,
                    newest > 0 ? fmt::format("the newest here are {}", newest) : "none were found"),
        fmt::format("Install them, as with the package postgresql-client-{}, or name their folder with `pg_bin`.",
                    source));
}

SchemaDump::SchemaDump(std::filesystem::path programs, const std::string& db, const std::string& snapshot,
                       std::stop_token stop)
    : programs_(std::move(programs)), stop_(std::move(stop)) {
    const auto [address, password] = pg::split_off_password(db);
    file_ = run_program({programs_ / "pg_dump", "--format=custom", "--compress=0", "--schema-only", "--encoding=UTF8",
                         "--no-password", "--no-subscriptions", "--lock-wait-timeout=60s", "--snapshot=" + snapshot,
                         fmt::format("--exclude-schema={}", state_schema), "--dbname=" + address},
                        nullptr, stop_, password);
}

std::string SchemaDump::restored(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), programs_ / "pg_restore");
    return contents_of(run_program(std::move(arguments), file_, stop_));
}

}  // namespace headrace::migration
