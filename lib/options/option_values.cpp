#include "headrace/option_values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "base/strings.hpp"

namespace headrace::option_values {
namespace {

constexpr std::size_t longest_value_shown = 100;

}  // namespace

void refuse_value(std::string_view name, std::string_view wanted, std::string_view given) {
    throw Error(ErrorCode::usage,
                fmt::format("{} takes {}, not {:?}{}", name, wanted, given.substr(0, longest_value_shown),
                            given.size() > longest_value_shown ? "..." : ""));
}

std::size_t word_in(std::string_view name, std::string_view text, const std::vector<std::string_view>& words) {
    const auto spelling = [](std::string_view word) {
        std::string plain = ascii_lower(word);
        std::ranges::replace(plain, '_', '-');
        return plain;
    };
    const auto found = std::ranges::find(words, spelling(text), spelling);
    if (found == words.end()) refuse_value(name, fmt::format("{}", fmt::join(words, "|")), text);
    return static_cast<std::size_t>(found - words.begin());
}

Choices<OnConflict> conflict_policies() {
    using enum OnConflict;
    return {{"replace", replace}, {"merge", merge}, {"deduplicate", deduplicate}, {"skip", skip}};
}

Choices<TimeFormat> time_formats() {
    using enum TimeFormat;
    return {{"raw", raw},
            {"unix-second", unix_second},
            {"unix-ms", unix_ms},
            {"unix-us", unix_us},
            {"unix-nano", unix_nano}};
}

std::int64_t number_in(std::string_view name, std::string_view text, std::int64_t least, std::int64_t most) {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc() && end == text.data() + text.size() && number >= least && number <= most) return number;
    refuse_value(name,
                 fmt::format("a whole number from {} {}", least, most == no_limit ? "up" : fmt::format("to {}", most)),
                 text);
}

bool boolean_in(std::string_view name, std::string_view text) {
    return word_in(name, text, {"false", "true", "off", "on", "no", "yes", "0", "1"}) % 2 == 1;
}

std::vector<std::string> items_of(std::string_view list) {
    std::vector<std::string> items;
    for (std::size_t start = 0; start < list.size();) {
        const std::size_t end = std::min(list.find(',', start), list.size());
        if (const std::string_view item = trim(list.substr(start, end - start)); !item.empty())
            items.emplace_back(item);
        start = end + 1;
    }
    return items;
}

char delimiter_in(std::string_view name, std::string_view text, bool may_be_off) {
    if (text == "\\t" || ascii_lower(text) == "tab") return '\t';
    if (may_be_off && ascii_lower(text) == "off") return '\0';
    if (text.size() == 1 && text.find_first_of("\"\\\r\n") == std::string_view::npos) return text[0];
    refuse_value(name,
                 fmt::format("one ASCII character other than a quote, a backslash or a line end, or tab{}",
                             may_be_off ? ", or off" : ""),
                 text);
}

}  // namespace headrace::option_values
