#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <filesystem>
#include <headrace/log.hpp>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace cli {

enum class Detail { info, verbose, debug };

struct LogOptions {
    Detail detail = Detail::info;
    bool json = false;
    std::filesystem::path folder{};
    bool folder_needed = false;  ///< Otherwise one that cannot be written to only gives a warning.
    std::size_t file_bytes = 0;
    std::size_t old_files = 100;
    std::chrono::days longest_kept{0};  ///< 0 is for ever.
};

/// Writes mxgate's log lines to standard output, and to a file. Any thread may use it.
class Logger {
public:
    /// An `impatient` one leaves lines out of standard output rather than wait for its reader.
    Logger(const LogOptions& options, bool impatient);

    void info(std::string_view text) { write("INFO", text); }
    void warn(std::string_view text) { write("WARN", text); }
    void error(std::string_view text) { write("ERROR", text); }
    void library(headrace::LogLevel level, std::string_view text);

    /// Those of any gateway in the folder, which have not been written to for the longest time that they are kept.
    void remove_old_files() const;

    [[nodiscard]] Detail detail() const { return detail_; }
    void set_detail(Detail detail) { detail_ = detail; }
    [[nodiscard]] const std::filesystem::path& file() const { return path_; }

private:
    void write(std::string_view level, std::string_view text);
    [[nodiscard]] std::string line_of(std::string_view level, std::string_view text) const;

    std::atomic<Detail> detail_;
    bool json_;
    bool impatient_;
    std::chrono::days longest_kept_;
    std::string who_;
    std::filesystem::path path_;
    std::shared_ptr<spdlog::logger> file_;
    std::mutex mutex_;
    std::size_t left_out_ = 0;
};

/// In the machine's zone, by strftime()'s format.
[[nodiscard]] std::string local_time(std::time_t time, const char* format = "%Y-%m-%d %H:%M:%S");

}  // namespace cli
