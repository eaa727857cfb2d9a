#pragma once

#include <algorithm>
#include <headrace/error.hpp>
#include <headrace/option_values.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

using namespace headrace::option_values;

[[noreturn]] inline void wrong(const std::string& message) {
    throw headrace::Error(headrace::ErrorCode::usage, message);
}

[[nodiscard]] inline std::string lower(std::string_view text) {
    std::string small(text);
    for (char& c : small) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c;
    return small;
}

[[nodiscard]] inline std::string_view trimmed(std::string_view text) {
    const auto is_space = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    return text;
}

[[nodiscard]] inline std::string from_hex(std::string_view digits) {
    std::string bytes;
    for (; digits.size() >= 2; digits.remove_prefix(2))
        bytes += static_cast<char>(std::stoi(std::string(digits.substr(0, 2)), nullptr, 16));
    return bytes;
}

[[nodiscard]] inline bool is_digits(std::string_view text) {
    return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

}  // namespace cli
