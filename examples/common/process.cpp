#include "common/process.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <malloc.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigwait is POSIX
#include <unistd.h>

#include <array>
#include <climits>
#include <thread>

#include "common/exit_status.hpp"
#include "common/wording.hpp"

namespace cli {

void log_to_standard_error(headrace::LogLevel level, std::string_view text) {
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    const std::string line =
        fmt::format("{:%FT%TZ} {}{}\n", now, level == headrace::LogLevel::warning ? "warning: " : "", plain_text(text));
    (void)std::fputs(line.c_str(), stderr);
}

std::stop_token stop_on_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    (void)signal(SIGPIPE, SIG_IGN);
    std::stop_source source;
    std::thread([signals, source]() mutable {
        for (int number = 0; sigwait(&signals, &number) == 0;) {
            if (!source.request_stop()) _exit(failed);
        }
    }).detach();
    return source.get_token();
}

std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    return name.data();
}

void keep_freed_buffers() {
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

std::filesystem::path beside_this_program(const char* name) {
    return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

}  // namespace cli
