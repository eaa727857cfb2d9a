#include "gateway/logger.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <pwd.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstdio>

#include "common/json.hpp"
#include "common/process.hpp"
#include "common/wording.hpp"

namespace cli {
namespace {

std::string user_name() {
    const passwd* user = getpwuid(geteuid());
    return user != nullptr ? user->pw_name : std::to_string(geteuid());
}

/// A pipe that has room takes PIPE_BUF bytes without waiting.
bool output_has_room() {
    pollfd writable{.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0};
    return poll(&writable, 1, 0) > 0;
}

void print(std::string_view line) {
    (void)std::fwrite(line.data(), 1, line.size(), stdout);
    (void)std::fputc('\n', stdout);
    (void)std::fflush(stdout);
}

}  // namespace

std::string local_time(std::time_t time, const char* format) {
    std::tm parts{};
    localtime_r(&time, &parts);
    std::array<char, 64> text{};
    return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

Logger::Logger(const LogOptions& options, bool impatient)
    : detail_(options.detail),
      json_(options.json),
      impatient_(impatient),
      longest_kept_(options.longest_kept),
      who_(fmt::format("matrixgate:{}:{}:{:06}", user_name(), host_name(), getpid())) {
    if (options.folder.empty()) return;
    const std::filesystem::path path =
        options.folder /
        fmt::format("matrixgate.{}-{}.log", local_time(std::time(nullptr), "%Y-%m-%d_%H%M%S"), getpid());
    // A log quotes rejected values.
    spdlog::file_event_handlers for_owner_alone;
    for_owner_alone.after_open = [](const spdlog::filename_t&, std::FILE* file) {
        fchmod(fileno(file), S_IRUSR | S_IWUSR);
    };
    try {
        file_ = std::make_shared<spdlog::logger>(
            "", std::make_shared<spdlog::sinks::rotating_file_sink_mt>(path.string(), options.file_bytes,
                                                                       options.old_files, false, for_owner_alone));
    } catch (const spdlog::spdlog_ex&) {
        const std::string message = fmt::format("no log file can be made in {}", options.folder.string());
        if (options.folder_needed) throw headrace::Error(headrace::ErrorCode::input, message);
        warn(message + "; --log-dir names another folder");
        return;
    }
    file_->set_pattern("%v");
    file_->flush_on(spdlog::level::info);
    path_ = path;
}

void Logger::remove_old_files() const {
    if (path_.empty() || longest_kept_.count() == 0) return;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(path_.parent_path(), ignored)) {
        const std::string name = entry.path().filename();
        const auto written = entry.last_write_time(ignored);
        if (!ignored && name.starts_with("matrixgate.") && name.ends_with(".log") && entry.path() != path_ &&
            std::filesystem::file_time_type::clock::now() - written > longest_kept_) {
            std::filesystem::remove(entry.path(), ignored);
        }
    }
}

void Logger::library(headrace::LogLevel level, std::string_view text) {
    if (level == headrace::LogLevel::trace && detail_ != Detail::debug) return;
    write(level == headrace::LogLevel::warning ? "WARN" : (level == headrace::LogLevel::info ? "INFO" : "DEBUG"),
          with_flags(text));
}

std::string Logger::line_of(std::string_view level, std::string_view text) const {
    const auto now = std::chrono::system_clock::now();
    const std::time_t second = std::chrono::system_clock::to_time_t(now);
    const auto millis = std::chrono::duration_cast<std::chrono::milliseconds>(now.time_since_epoch()).count() % 1000;
    if (json_) {
        return fmt::format(R"({{"time":"{}.{:03}{}","level":"{}","pid":{},"message":{}}})", local_time(second, "%FT%T"),
                           millis, local_time(second, "%z").insert(3, ":"), level, getpid(), json_text(text));
    }
    std::string line = fmt::format("{}.{:03} {}-[{}]:-{}", local_time(second, "%F:%T"), millis, who_, level, text);
    std::ranges::replace(line, '\n', ' ');
    return line;
}

void Logger::write(std::string_view level, std::string_view text) {
    const std::scoped_lock lock(mutex_);
    const std::string line = line_of(level, text);
    if (file_) file_->log(spdlog::level::info, spdlog::string_view_t(line));
    if (!impatient_) return print(line);
    if (left_out_ > 0 && output_has_room())
        print(line_of("WARN", fmt::format("{} log lines were dropped, because the output was not read fast enough",
                                          std::exchange(left_out_, 0))));
    if (!output_has_room()) return void(++left_out_);
    print(line.size() < PIPE_BUF ? line : line_of(level, std::string(text.substr(0, PIPE_BUF / 8)) + "..."));
}

}  // namespace cli
