#include "formats/json/json_scan.hpp"

#include "base/strings.hpp"

namespace headrace {
namespace {

const char* skip_spaces(const char* at) {
    while (*at == ' ') ++at;
    return at;
}

/// The number in the four digits after a \u, or -1.
int code_unit(const char* digits) {
    std::array<char, 2> bytes{};
    if (!parse_hex({digits, 4}, bytes.data())) return -1;
    return (static_cast<std::uint8_t>(bytes[0]) << 8) | static_cast<std::uint8_t>(bytes[1]);
}

/// The character of the escape at `at`, which then points past it. It is -1 for a faulty one.
int take_escape(const char*& at) {
    constexpr std::string_view letters = R"("\/bfnrt)";
    constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
    const char letter = at[1];
    at += 2;
    if (letter != 'u') {
        const auto* known = std::ranges::find(letters, letter);
        return known != letters.end()
                   ? static_cast<std::uint8_t>(meanings[static_cast<std::size_t>(known - letters.begin())])
                   : -1;
    }
    const int first = code_unit(at);
    if (first < 0) return -1;
    at += 4;
    if ((first & 0xF800) != 0xD800) return first;
    const int second = first < 0xDC00 && at[0] == '\\' && at[1] == 'u' ? code_unit(at + 2) : -1;
    at += 6;
    return second >= 0xDC00 && second < 0xE000 ? 0x10000 + ((first & 0x3FF) << 10) + (second & 0x3FF) : -1;
}

const char* skip_string(const char* at) {
    char* nowhere = nullptr;
    at = skip_characters(at + 1);
    return *at == '"' ? at + 1 : take_escaped_string(at, nowhere);
}

}  // namespace

const char* take_escaped_string(const char* at, char*& out) {
    while (*at == '\\') {
        const int character = take_escape(at);
        if (character < 0) return nullptr;
        const char* const end = skip_characters(at);
        if (out != nullptr) out = std::copy(at, end, put_utf8(static_cast<std::uint32_t>(character), out));
        at = end;
    }
    return *at == '"' ? at + 1 : nullptr;
}

const char* skip_value(const char* at, std::size_t depth) {
    if (*at == '"') return skip_string(at);
    if (*at != '{' && *at != '[') return skip_plain_value(at);
    if (depth == 0) return nullptr;
    const char close = *at == '{' ? '}' : ']';
    at = skip_spaces(at + 1);
    if (*at == close) return at + 1;
    while (true) {
        if (close == '}') {
            at = *at == '"' ? skip_string(at) : nullptr;
            if (at == nullptr || *at != ':') return nullptr;
            at = skip_spaces(at + 1);
        }
        at = skip_value(at, depth - 1);
        if (at == nullptr) return nullptr;
        at = skip_spaces(at);
        if (*at != ',') return *at == close ? at + 1 : nullptr;
        at = skip_spaces(at + 1);
    }
}

}  // namespace headrace
