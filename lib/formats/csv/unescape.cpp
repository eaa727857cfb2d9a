#include "formats/csv/unescape.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/strings.hpp"
#include "data/values/numbers.hpp"
#include "formats/csv/scan.hpp"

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

char* unquote_csv(std::string_view field, char quote, char* out, bool like_copy) {
    if (!like_copy && field.back() != quote) field = trim(field, " \t");
    if (field.size() >= 2 && field.back() == quote)
        return undouble_quotes(field.substr(1, field.size() - 2), quote, out);
    const char* in = field.data() + 1;
    const char* end = field.data() + field.size();
    while (like_copy && copy_until(quote, in, end, out)) {
        if (*++in == quote) {
            *out++ = *in++;
            continue;
        }
        // With more quotes in the rest, or a line end before it, the likelier story is a quote that was never closed
        // or never doubled.
        const std::string_view rest(in, end);
        const bool one_line = field.find_first_of("\r\n") == std::string_view::npos;
        if (rest.find(quote) != std::string_view::npos || (!one_line && !trim(rest).empty())) return nullptr;
        return out + rest.copy(out, rest.size());
    }
    return nullptr;
}

/// A backslash is dropped only before what needs one, since some writers leave the others as they are.
char* unescape_csv(std::string_view field, const Dialect& dialect, char* out) {
    const bool is_quoted = dialect.has_quotes() && field.starts_with(dialect.quote);
    const std::string escapable = dialect.delimiter + "\\\r\n" + (dialect.has_quotes() ? dialect.quote : '\\');
    for (std::size_t at = is_quoted ? 1 : 0; at < field.size(); ++at) {
        const std::string_view next = field.substr(at + 1, 1);
        if (field[at] == '\\' && next.find_first_of(escapable) == 0) {
            ++at;
        } else if (is_quoted && field[at] == dialect.quote) {
            if (!next.starts_with(dialect.quote)) return trim(field.substr(at + 1), " \t").empty() ? out : nullptr;
            ++at;
        }
        *out++ = field[at];
    }
    return is_quoted ? nullptr : out;
}

char* unescape_text(std::string_view field, char* out) {
    const char* in = field.data();
    const char* end = field.data() + field.size();
    while (copy_until('\\', in, end, out) && ++in < end) *out++ = escaped_byte(in, end);
    return out;
}

}  // namespace

char* unescape(std::string_view field, const Dialect& dialect, char* out, bool like_copy) {
    if (dialect.syntax == Syntax::text) return unescape_text(field, out);
    return dialect.backslash_escapes ? unescape_csv(field, dialect, out)
                                     : unquote_csv(field, dialect.quote, out, like_copy);
}

Backslashes backslashes_of(std::string_view field, std::string_view delimiter) {
    if (field == "\\N") return Backslashes::null_mark;
    Backslashes kind = Backslashes::none;
    for (std::size_t at = field.find('\\'); at != std::string_view::npos; at = field.find('\\', at + 2)) {
        const std::string_view next = field.substr(at + 1, 1);
        const bool follows_drive =
            at >= 2 && field[at - 1] == ':' && is_letter(field[at - 2]) && (at == 2 || !is_letter(field[at - 3]));
        // PostgreSQL writes a tab as \t, but any other delimiter with a backslash before it.
        const bool hides_delimiter = delimiter != "\t" && (next.empty() || delimiter.starts_with(next));
        if (next == "\\") {
            kind = std::max(kind, Backslashes::doubled);
        } else if (!follows_drive && (hides_delimiter || next.find_first_of("bfnrtv") == 0)) {
            kind = Backslashes::escapes;
        } else {
            return Backslashes::data;
        }
    }
    return kind;
}

}  // namespace headrace
