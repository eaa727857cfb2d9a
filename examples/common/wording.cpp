#include "common/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "common/secrets.hpp"

namespace cli {
namespace {

/// Takes a value in quotes off the front of a message, and returns it as it would be typed in a shell.
std::string take_flag_value(std::string_view& message) {
    // The value may have quotes of its own. The last is followed by the end of a word.
    std::size_t close = message.starts_with(" \"") ? message.find('"', 2) : std::string_view::npos;
    while (close < message.size() - 1 && std::string_view(" .,;\n").find(message[close + 1]) == std::string_view::npos)
        close = message.find('"', close + 1);
    if (close == std::string_view::npos) return {};
    const std::string_view value = message.substr(2, close - 2);
    message.remove_prefix(close + 1);
    const auto is_plain = [](char c) {
        return std::isalnum(static_cast<unsigned char>(c)) != 0 || (c & 0x80) != 0 ||
               std::string_view("_-=/.:+%").find(c) != std::string_view::npos;
    };
    // A full stop after a value that ends in a sign would be taken for a part of it.
    if (!value.empty() && std::ranges::all_of(value, is_plain) && value.find_first_not_of("-.") == 0 &&
        value.back() != '.')
        return " " + std::string(value);
    std::string quoted = " '";
    for (const char c : value) quoted += c == '\'' ? R"('\'')" : std::string{c};
    return quoted + '\'';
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
        text += take_flag_value(message);
    }
}

headrace::Reject with_flags(headrace::Reject reject) {
    reject.error = with_flags(reject.error);
    reject.remedy = with_flags(reject.remedy);
    return reject;
}

std::string plain_message(std::string_view message) {
    std::string text;
    for (const auto line : std::views::split(message, '\n'))
        text += plain_text(without_secrets({line.begin(), line.end()})) + '\n';
    return text.substr(0, text.size() - 1);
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

}  // namespace cli
