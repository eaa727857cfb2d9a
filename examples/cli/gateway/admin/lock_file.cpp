#include "gateway/admin/lock_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <headrace/error.hpp>
#include <optional>
#include <sstream>

namespace cli {
namespace {

constexpr std::string_view prefix = ".s.MXGATED.";
constexpr std::string_view suffix = ".lock";

struct flock whole_file() {
    return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 0, .l_pid = 0};
}

int number_in(const std::string& line) {
    return static_cast<int>(std::strtol(line.c_str(), nullptr, 10));
}

/// Anyone can put a file in /tmp, so it counts only if the kernel says that the process it names holds its lock.
std::optional<Process> read_lock(const std::filesystem::path& path) {
    const int descriptor = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return std::nullopt;
    struct stat about{};
    struct flock holder = whole_file();
    std::array<char, 16384> bytes{};
    const bool sound = fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode) &&
                       fcntl(descriptor, F_GETLK, &holder) == 0 && read(descriptor, bytes.data(), bytes.size() - 1) > 0;
    close(descriptor);
    std::istringstream text(bytes.data());
    std::array<std::string, 6> lines;
    for (std::string& line : lines) std::getline(text, line);
    const std::string folder = lines[3].substr(std::min(lines[3].find('.'), lines[3].size()));
    const bool ours = folder.starts_with(socket_folder_prefix) && folder.find('/') == std::string::npos;
    const Process process{.pid = number_in(lines[0]),
                          .log_file = lines[1],
                          .http_port = number_in(lines[3]),
                          .grpc_port = number_in(lines[4]),
                          .config_file = lines[5],
                          .socket = ours ? path.parent_path() / folder / socket_name : "",
                          .lock_file = path,
                          .started = about.st_mtime};
    if (!sound || process.pid <= 0) return std::nullopt;
    if (holder.l_type != F_UNLCK && holder.l_pid == process.pid) {
        // Root may steer any gateway, but must not be made to print a file of another user's choice.
        struct stat log{};
        Process checked = process;
        if (about.st_uid != geteuid() &&
            (lstat(process.log_file.c_str(), &log) != 0 || !S_ISREG(log.st_mode) || log.st_uid != about.st_uid))
            checked.log_file.clear();
        return about.st_uid == geteuid() || geteuid() == 0 ? std::optional(checked) : std::nullopt;
    }
    // mxgate itself takes no lock, so its files are left alone.
    if (holder.l_type != F_UNLCK || about.st_uid != geteuid() || !ours) return std::nullopt;
    std::error_code ignored;
    if (!std::filesystem::is_symlink(process.socket.parent_path(), ignored)) unlink(process.socket.c_str());
    rmdir(process.socket.parent_path().c_str());
    unlink(path.c_str());
    return std::nullopt;
}

}  // namespace

std::filesystem::path run_folder() {
    const char* folder = std::getenv("HEADRACE_RUN_DIR");
    return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

LockFile::LockFile(const Process& process) {
    (void)running_gateways();
    const std::string text =
        fmt::format("{}\n{}\n0\n{}{}\n{}\n{}\n", process.pid, process.log_file, process.http_port,
                    process.socket.parent_path().filename().string(), process.grpc_port, process.config_file);
    // It is written under a name that nobody can foresee, and renamed when whole. Neither step follows a link.
    std::string draft = run_folder() / ".headrace.XXXXXX";
    descriptor_ = mkostemp(draft.data(), O_CLOEXEC);
    struct flock lock = whole_file();
    if (descriptor_ >= 0 && fchmod(descriptor_, 0644) == 0 && fcntl(descriptor_, F_SETLK, &lock) == 0 &&
        write(descriptor_, text.data(), text.size()) == std::ssize(text)) {
        // Another user may have taken the plain name.
        for (const std::string& part : {std::string(), draft.substr(draft.rfind('.'))}) {
            path_ = run_folder() / fmt::format("{}{}{}{}", prefix, process.pid, part, suffix);
            if (rename(draft.c_str(), path_.c_str()) == 0) return;
        }
    }
    const std::string why = std::generic_category().message(errno);
    unlink(draft.c_str());
    throw headrace::Error(headrace::ErrorCode::input,
                          fmt::format("no lock file can be made in {}: {}", run_folder().string(), why),
                          "HEADRACE_RUN_DIR names another folder.");
}

LockFile::~LockFile() {
    unlink(path_.c_str());
    close(descriptor_);
}

std::vector<Process> running_gateways() {
    std::vector<Process> processes;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(run_folder(), ignored)) {
        const std::string name = entry.path().filename();
        if (!name.starts_with(prefix) || !name.ends_with(suffix)) continue;
        if (const std::optional<Process> process = read_lock(entry.path())) processes.push_back(*process);
    }
    std::ranges::sort(processes, {}, &Process::pid);
    return processes;
}

bool is_running(const Process& process) {
    return read_lock(process.lock_file).has_value();
}

}  // namespace cli
