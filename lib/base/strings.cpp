#include "base/strings.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <clocale>
#include <cstdint>
#include <cwctype>

namespace headrace {
namespace {

/// The length of the character that starts the text, or 0 if it is not UTF-8.
std::size_t character_length(std::string_view text) {
    const auto length = static_cast<std::size_t>(std::max(1, std::countl_one(static_cast<std::uint8_t>(text[0]))));
    return length <= text.size() && is_utf8(text.substr(0, length)) ? length : 0;
}

}  // namespace

std::string_view trim(std::string_view text, std::string_view spaces) {
    // The members of string_view would call memchr() for each character.
    const auto is_space = [spaces](char c) { return std::ranges::find(spaces, c) != spaces.end(); };
    const auto* const first = std::ranges::find_if_not(text, is_space);
    if (first == text.end()) return text.substr(0, 0);
    return {first, std::find_if_not(text.rbegin(), text.rend(), is_space).base()};
}

std::string ascii_lower(std::string_view text) {
    std::string lower(text);
    for (char& c : lower) {
        if (c >= 'A' && c <= 'Z') c = static_cast<char>(c | 0x20);
    }
    return lower;
}

bool equal_in_any_case(std::string_view a, std::string_view b) {
    return std::ranges::equal(a, b, [](char x, char y) { return x == y || (is_letter(x) && (x ^ y) == 0x20); });
}

bool is_utf8(std::string_view text) {
    return simdjson::validate_utf8(text.data(), text.size());
}

bool is_storable(std::string_view text) {
    return is_utf8(text) && text.find('\0') == std::string_view::npos;
}

std::string name_key(std::string_view given) {
    std::string joined(given);
    for (std::size_t at = 0; (at = joined.find("\u00A0", at)) != std::string::npos;) joined.replace(at, 2, " ");
    joined = std::string(trim(joined));
    std::ranges::replace_if(joined, [](char c) { return c == ' ' || c == '-'; }, '_');
    std::string_view name = joined;
    const bool ascii = std::ranges::all_of(name, [](char c) { return (c & 0x80) == 0; });
    if (ascii || !is_utf8(name)) return ascii_lower(name);

    static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    if (unicode == nullptr) return ascii_lower(name);
    std::string key;
    while (!name.empty()) {
        const std::size_t length = character_length(name);
        wint_t code = static_cast<std::uint8_t>(name[0]) & (length == 1 ? 0x7FU : 0x7FU >> length);
        for (const char c : name.substr(1, length - 1)) code = code << 6 | (static_cast<std::uint8_t>(c) & 0x3FU);
        key += fmt::format("{:x} ", towlower_l(towupper_l(code, unicode), unicode));
        name.remove_prefix(length);
    }
    return key;
}

std::string printable(std::string_view text, std::size_t limit) {
    std::string out;
    while (!text.empty()) {
        if (out.size() >= limit) return out + "...";
        const std::size_t length = character_length(text);
        const auto byte = static_cast<std::uint8_t>(text[0]);
        if (byte == '\n') {
            out += "\\n";
        } else if (length == 0 || byte < 0x20 || byte == 0x7F) {
            out += fmt::format("\\x{:02x}", byte);
        } else if (byte == 0xC2 && static_cast<std::uint8_t>(text[1]) < 0xA0) {
            // A terminal obeys the C1 controls too.
            out += fmt::format("\\u{:04x}", static_cast<std::uint8_t>(text[1]));
        } else {
            out += text.substr(0, length);
        }
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return out;
}

std::string in_quotes(std::string_view text) {
    return '"' + printable(text, 100) + '"';
}

}  // namespace headrace
