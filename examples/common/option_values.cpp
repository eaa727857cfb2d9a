#include "common/option_values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "common/text.hpp"

namespace cli {
namespace {

constexpr std::size_t longest_value_shown = 100;

template <class Number>
bool read_number(std::string_view text, Number& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

void refuse_value(std::string_view name, std::string_view wanted, std::string_view given) {
    wrong(fmt::format("{} takes {}, not {:?}{}", name, wanted, given.substr(0, longest_value_shown),
                      given.size() > longest_value_shown ? "..." : ""));
}

std::size_t word_in(std::string_view name, std::string_view text, const std::vector<std::string_view>& words) {
    const auto found = std::ranges::find(words, lower(text), lower);
    if (found == words.end()) refuse_value(name, fmt::format("{}", fmt::join(words, "|")), text);
    return static_cast<std::size_t>(found - words.begin());
}

Choices<headrace::DateOrder> date_orders() {
    using enum headrace::DateOrder;
    return {{"ymd", ymd}, {"dmy", dmy}, {"mdy", mdy}};
}

Choices<headrace::OnConflict> conflict_policies() {
    using enum headrace::OnConflict;
    return {{"replace", replace}, {"merge", merge}, {"deduplicate", deduplicate}};
}

Choices<headrace::Route> routes() {
    using enum headrace::Route;
    return {{"auto", automatic}, {"segments", segments}, {"coordinator", coordinator}};
}

Choices<headrace::TimeFormat> time_formats() {
    using enum headrace::TimeFormat;
    return {{"raw", raw},
            {"unix-second", unix_second},
            {"unix-ms", unix_ms},
            {"unix-us", unix_us},
            {"unix-nano", unix_nano}};
}

Choices<std::string> text_formats() {
    return {{"csv", "csv"}, {"tsv", "tsv"}, {"text", "text"}, {"jsonl", "jsonl"}};
}

std::int64_t number_in(std::string_view name, std::string_view text, std::int64_t least, std::int64_t most) {
    std::int64_t number = 0;
    if (read_number(text, number) && number >= least && number <= most) return number;
    refuse_value(name,
                 fmt::format("a whole number from {} {}", least, most == no_most ? "up" : fmt::format("to {}", most)),
                 text);
}

bool boolean_in(std::string_view name, std::string_view text) {
    return word_in(name, text, {"false", "true", "off", "on", "no", "yes", "0", "1"}) % 2 == 1;
}

std::vector<std::string> names_in(std::string_view name, std::string_view text) {
    std::vector<std::string> names = items_of(text);
    if (names.empty()) refuse_value(name, "names with commas between", text);
    return names;
}

char delimiter_in(std::string_view name, std::string_view text, bool may_be_off) {
    if (text == "\\t" || lower(text) == "tab") return '\t';
    if (may_be_off && lower(text) == "off") return '\0';
    if (text.size() == 1 && text.find_first_of("\"\\\r\n") == std::string_view::npos) return text[0];
    refuse_value(name,
                 fmt::format("one ASCII character other than a quote, a backslash or a line end, or tab{}",
                             may_be_off ? ", or off" : ""),
                 text);
}

char quote_in(std::string_view name, std::string_view text) {
    return text.size() == 1 ? text[0]
                            : choice_in<char>(name, text, {{"double", '"'}, {"single", '\''}, {"none", '\0'}});
}

char escape_in(std::string_view name, std::string_view text) {
    return text.size() == 1 ? text[0] : choice_in<char>(name, text, {{"backslash", '\\'}, {"quote", '"'}});
}

void add_pair(std::string_view name, std::string_view form, const std::string& text,
              std::map<std::string, std::string>& into) {
    const std::size_t equals = text.rfind('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == text.size()) refuse_value(name, form, text);
    if (!into.emplace(text.substr(0, equals), text.substr(equals + 1)).second)
        refuse_value(name, "each name once", text);
}

headrace::PortRange port_range_in(std::string_view name, std::string_view text) {
    headrace::PortRange ports;
    const std::size_t dash = text.find('-');
    if (dash == std::string_view::npos || !read_number(text.substr(0, dash), ports.start) ||
        !read_number(text.substr(dash + 1), ports.end))
        refuse_value(name, "two ports, as in 40000-41000", text);
    return ports;
}

}  // namespace cli
