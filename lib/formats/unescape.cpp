#include "formats/unescape.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/strings.hpp"
#include "formats/scan.hpp"
#include "values/numbers.hpp"

namespace headrace {
namespace {

/// Copies up to the next `mark`, a word at a time. Returns false if the field ends first.
bool copy_until(char mark, const char*& in, const char* end, char*& out) {
    while (in < end) {
        const auto word = load<std::uint64_t>(in);
        std::memcpy(out, &word, sizeof word);
        const auto plain = static_cast<std::ptrdiff_t>(find_byte(word, mark));
        const std::ptrdiff_t step = std::min(plain, end - in);
        in += step;
        out += step;
        if (plain < 8 && in < end) return true;
    }
    return false;
}

char escaped_byte(const char*& in, const char* end) {
    const char letter = *in++;
    const auto number = [&](int base, int most, int value) {
        for (; most > 0 && in < end && hex_value(*in) >= 0 && hex_value(*in) < base; --most)
            value = (value * base) + hex_value(*in++);
        return static_cast<char>(value);
    };
    if (letter >= '0' && letter <= '7') return number(8, 2, letter - '0');
    switch (letter) {
        case 'x': return in < end && hex_value(*in) >= 0 ? number(16, 2, 0) : letter;
        case 'b': return '\b';
        case 'f': return '\f';
        case 'n': return '\n';
        case 'r': return '\r';
        case 't': return '\t';
        case 'v': return '\v';
        default: return letter;
    }
}

}  // namespace

char* unquote_csv(std::string_view field, char* out) {
    if (field.size() >= 2 && field.back() == '"') return undouble_quotes(field.substr(1, field.size() - 2), out);
    const char* in = field.data() + 1;
    const char* end = field.data() + field.size();
    while (copy_until('"', in, end, out)) {
        if (*++in == '"') {
            *out++ = *in++;
            continue;
        }
        // COPY joins text after the closing quote to the field. With more quotes in it, or a line end before it,
        // the likelier story is a quote that was never closed or never doubled.
        const std::string_view rest(in, end);
        const bool one_line = field.find_first_of("\r\n") == std::string_view::npos;
        if (rest.find('"') != std::string_view::npos || (!one_line && !trim(rest).empty())) return nullptr;
        return out + rest.copy(out, rest.size());
    }
    return nullptr;
}

char* unescape_text(std::string_view field, char* out) {
    const char* in = field.data();
    const char* end = field.data() + field.size();
    while (copy_until('\\', in, end, out) && ++in < end) *out++ = escaped_byte(in, end);
    return out;
}

}  // namespace headrace
