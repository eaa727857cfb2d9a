#pragma once

#include <cstdint>
#include <headrace/headrace.hpp>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace indicators {
class ProgressBar;
}

namespace cli {

/// Standard error: messages, and on a terminal a progress bar below them. Any thread may use it.
class Console {
public:
    Console();
    Console(const Console&) = delete;
    Console& operator=(const Console&) = delete;
    ~Console();

    void log(headrace::LogLevel level, std::string_view message);
    void error(std::string_view message);
    void show_progress(const headrace::Report& progress);
    void hide_progress();

private:
    void say(std::string_view prefix, std::string_view message);

    std::mutex mutex_;
    std::unique_ptr<indicators::ProgressBar> bar_;
    bool bar_shown_ = false;
};

/// Turns the library's `option_names` into --option-names.
[[nodiscard]] std::string with_flags(std::string_view message);
[[nodiscard]] headrace::Reject with_flags(headrace::Reject reject);
/// 1234567 as 1,234,567.
[[nodiscard]] std::string grouped(std::uint64_t number);
[[nodiscard]] std::string rates(const headrace::Report& report, std::uint64_t rows);

}  // namespace cli
