#pragma once

// mxgate's lock files, by which scripts and the other commands find a running gateway.

#include <sys/types.h>

#include <ctime>
#include <filesystem>
#include <string>
#include <vector>

namespace cli {

struct Process {
    pid_t pid = 0;
    std::string log_file{};
    int http_port = 0;
    int grpc_port = 0;
    std::string config_file{};
    std::filesystem::path socket{};  ///< In a folder of its own, in the run folder.

    // A reader fills these in.
    std::filesystem::path lock_file{};
    std::time_t started = 0;
};

inline constexpr const char* socket_folder_prefix = ".headrace-";
inline constexpr const char* socket_name = "control";

/// HEADRACE_RUN_DIR, or /tmp.
[[nodiscard]] std::filesystem::path run_folder();

/// Stands for as long as it lives.
class LockFile {
public:
    explicit LockFile(const Process& process);
    LockFile(const LockFile&) = delete;
    LockFile& operator=(const LockFile&) = delete;
    ~LockFile();

private:
    std::filesystem::path path_;
    int descriptor_;
};

/// By process id. The files of this user's gateways that were killed are removed on the way.
[[nodiscard]] std::vector<Process> running_gateways();
[[nodiscard]] bool is_running(const Process& process);

}  // namespace cli
