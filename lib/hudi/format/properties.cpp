#include "hudi/format/properties.hpp"

#include <charconv>

#include "formats/avro/cursor.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/java_text.hpp"

namespace headrace::hudi {
namespace {

constexpr std::string_view blanks = " \t\f";

bool next_is(const Cursor& input, std::string_view characters) {
    return !input.at_end() && characters.find(input.rest()[0]) != std::string_view::npos;
}

void skip(Cursor& input, std::string_view characters) {
    while (next_is(input, characters)) input.byte();
}

char16_t escaped(Cursor& input) {
    const auto letter = static_cast<char>(input.byte());
    if (const std::size_t control = std::string_view("tnrf").find(letter); control != std::string_view::npos)
        return u"\t\n\r\f"[control];
    if (letter != 'u') return static_cast<std::uint8_t>(letter);
    const std::string_view digits = input.take(4);
    std::uint16_t unit = 0;
    if (std::from_chars(digits.begin(), digits.end(), unit, 16).ptr != digits.end())
        throw Damaged("\\u is not followed by four hexadecimal digits");
    return unit;
}

std::string read_until(Cursor& input, std::string_view ends) {
    std::u16string text;
    while (!input.at_end() && !next_is(input, ends)) {
        if (const std::uint8_t next = input.byte(); next != '\\') {
            text += next;
        } else if (next_is(input, "\r\n")) {
            if (input.byte() == '\r' && next_is(input, "\n")) input.byte();
            skip(input, blanks);
        } else if (!input.at_end()) {
            text += escaped(input);
        }
    }
    return from_utf16(text);
}

}  // namespace

Properties parse_properties(std::string_view latin1) {
    Properties properties;
    Cursor input(latin1);
    for (skip(input, " \t\f\r\n"); !input.at_end(); skip(input, " \t\f\r\n")) {
        if (next_is(input, "#!")) {
            input.take(std::min(input.rest().find_first_of("\r\n"), input.rest().size()));
            continue;
        }
        const std::string key = read_until(input, "=: \t\f\r\n");
        skip(input, blanks);
        if (next_is(input, "=:")) input.byte();
        skip(input, blanks);
        properties[key] = read_until(input, "\r\n");
    }
    return properties;
}

}  // namespace headrace::hudi
