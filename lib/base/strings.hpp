#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

constexpr bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

constexpr bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

constexpr bool is_digits(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// The value of a hexadecimal digit, or -1.
constexpr int hex_value(char c) {
    if (is_digit(c)) return c - '0';
    const int letter = (c | 0x20) - 'a';
    return letter >= 0 && letter < 6 ? letter + 10 : -1;
}

[[nodiscard]] std::string_view trim(std::string_view text, std::string_view spaces = " \t\r\n\f\v");
[[nodiscard]] std::string ascii_lower(std::string_view text);
/// Whether two texts differ at most in the case of ASCII letters.
[[nodiscard]] bool equal_in_any_case(std::string_view a, std::string_view b);
[[nodiscard]] bool is_utf8(std::string_view text);
/// UTF-8 with no NUL, as a database's text must be.
[[nodiscard]] bool is_storable(std::string_view text);

/// Writes up to four bytes, and returns where they end.
constexpr char* put_utf8(std::uint32_t code_point, char* out) {
    const unsigned more =
        unsigned{code_point >= 0x80} + unsigned{code_point >= 0x800} + unsigned{code_point >= 0x10000};
    *out++ = static_cast<char>((more == 0 ? 0 : 0xFF80U >> more) | (code_point >> (6 * more)));
    for (unsigned left = more; left-- > 0;) *out++ = static_cast<char>(0x80U | ((code_point >> (6 * left)) & 0x3FU));
    return out;
}

/// PostgreSQL keeps these names for itself in every table.
constexpr bool is_system_column(std::string_view name) {
    return name == "xmin" || name == "xmax" || name == "cmin" || name == "cmax" || name == "ctid" || name == "tableoid";
}

/// Equal for names that differ only in letter case, in outer spaces, or in a space or hyphen for an underscore.
[[nodiscard]] std::string name_key(std::string_view given);

/// A user's text made safe for one line of a log or terminal, and cut to about `limit` bytes.
[[nodiscard]] std::string printable(std::string_view text, std::size_t limit);
[[nodiscard]] std::string in_quotes(std::string_view text);

}  // namespace headrace
