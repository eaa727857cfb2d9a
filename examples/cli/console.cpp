#include "console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <indicators/progress_bar.hpp>
#include <iostream>

namespace cli {
namespace {

constexpr std::string_view erase_line = "\r\033[K";
constexpr std::size_t bar_width = 12;

std::string time_left(const headrace::Report& progress) {
    if (progress.bytes_total == 0 || progress.bytes_read == 0) return {};
    const double share =
        std::min(1.0, static_cast<double>(progress.bytes_read) / static_cast<double>(progress.bytes_total));
    const auto seconds = static_cast<std::uint64_t>((progress.seconds * (1 - share) / share) + 0.999);
    return fmt::format(", {}:{:02} left", seconds / 60, seconds % 60);
}

}  // namespace

Console::Console() {
    if (isatty(STDERR_FILENO) == 0) return;
    namespace option = indicators::option;
    bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{bar_width}, option::Stream{std::cerr});
}

Console::~Console() {
    hide_progress();
}

void Console::say(std::string_view prefix, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    std::cerr << fmt::format("{}headrace: {}{}\n", std::exchange(bar_shown_, false) ? erase_line : "", prefix,
                             plain_message(with_flags(message)));
}

void Console::log(headrace::LogLevel level, std::string_view message) {
    say(level == headrace::LogLevel::warning ? "warning: " : (level == headrace::LogLevel::trace ? "trace: " : ""),
        message);
}

void Console::error(std::string_view message) {
    say("", message);
}

void Console::show_progress(const headrace::Report& progress) {
    const std::scoped_lock lock(mutex_);
    if (!bar_) return;
    const std::uint64_t rows = progress.rows_loaded + progress.rows_uncommitted + progress.rows_skipped;
    const std::string figures =
        fmt::format("{} rows, {}", grouped(rows),
                    progress.phase.empty() ? rates(progress, rows) + time_left(progress) : progress.phase);
    bar_shown_ = true;
    if (progress.bytes_total == 0) {
        std::cerr << erase_line << figures;
        return;
    }
    // At 100 the bar would take itself for finished, while the commit is still to come.
    const std::uint64_t percent = std::min<std::uint64_t>(99, 100 * progress.bytes_read / progress.bytes_total);
    bar_->set_option(indicators::option::PostfixText{fmt::format("{:2}% {}", percent, figures)});
    bar_->set_progress(percent);
}

bool Console::show_status(std::string_view status) {
    const std::scoped_lock lock(mutex_);
    bar_shown_ = bar_ != nullptr;
    // The terminal cuts the line at its edge, since a wrapped one could not be erased.
    if (bar_shown_) std::cerr << erase_line << "\033[?7l" << plain_text(status) << "\033[?7h";
    return bar_shown_;
}

void Console::hide_progress() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(bar_shown_, false)) std::cerr << erase_line;
}

}  // namespace cli
