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

std::string with_flags(std::string_view message) {
    std::string text;
    while (true) {
        const std::size_t open = message.find('`');
        const std::size_t close = message.find('`', open + 1);
        if (open == std::string_view::npos || close == std::string_view::npos) return text.append(message);
        std::string name(message.substr(open + 1, close - open - 1));
        // Backticks between quotes are the user's own.
        const bool quoted = std::ranges::count(message.substr(0, open), '"') % 2 != 0 &&
                            message.find('"', close) < message.find('\n', close);
        const bool option =
            !quoted && !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
        std::ranges::replace(name, '_', '-');
        if (!option) {
            const std::size_t end = quoted ? message.find('"', close) + 1 : open + 1;
            text += message.substr(0, end);
            message.remove_prefix(end);
            continue;
        }
        text.append(message.substr(0, open)).append("--").append(name);
        message.remove_prefix(close + 1);
    }
}

headrace::Reject with_flags(headrace::Reject reject) {
    reject.reason = with_flags(reject.reason);
    reject.remedy = with_flags(reject.remedy);
    return reject;
}

std::string grouped(std::uint64_t number) {
    return fmt::format("{}", fmt::group_digits(number));
}

std::string rates(const headrace::Report& report, std::uint64_t rows) {
    const double seconds = std::max(report.seconds, 1e-6);
    return fmt::format("{} rows/s, {:.1f} MB/s",
                       grouped(static_cast<std::uint64_t>(static_cast<double>(rows) / seconds)),
                       static_cast<double>(report.bytes_read) / 1e6 / seconds);
}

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
                             with_flags(message));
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
    const std::string figures = fmt::format("{} rows, {}{}", grouped(rows), rates(progress, rows), time_left(progress));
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

void Console::hide_progress() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(bar_shown_, false)) std::cerr << erase_line;
}

}  // namespace cli
