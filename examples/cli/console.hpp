#pragma once

#include <cstdint>
#include <headrace/headrace.hpp>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "common/wording.hpp"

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
    /// In place of the bar. Returns false if there is no terminal.
    bool show_status(std::string_view status);
    void hide_progress();

private:
    void say(std::string_view prefix, std::string_view message);

    std::mutex mutex_;
    std::unique_ptr<indicators::ProgressBar> bar_;
    bool bar_shown_ = false;
};

}  // namespace cli
