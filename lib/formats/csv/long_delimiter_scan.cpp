#include "formats/csv/long_delimiter_scan.hpp"

#include <algorithm>
#include <utility>

namespace headrace {
namespace {

/// Calls `found(position, ends_record)` for the last byte of each separator, until that returns false.
template <class Found>
void each_separator(std::string_view text, const Dialect& dialect, Found found) {
    bool in_quotes = false;
    bool at_field_start = true;
    bool after_closing_quote = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char c = text[at];
        const bool was_at_start = std::exchange(at_field_start, false);
        const bool may_open = std::exchange(after_closing_quote, false) || was_at_start;
        if (c == '\\' && dialect.has_backslashes()) {
            ++at;
        } else if (c == dialect.quote && dialect.has_quotes() && (in_quotes || may_open)) {
            after_closing_quote = std::exchange(in_quotes, !in_quotes);
        } else if (!in_quotes && (c == dialect.newline || text.substr(at).starts_with(dialect.delimiter))) {
            if (c != dialect.newline) at += dialect.delimiter.size() - 1;
            if (!found(at, c == dialect.newline)) return;
            at_field_start = true;
        } else {
            at_field_start = was_at_start && c == ' ' && dialect.spaces_before_quotes;
        }
    }
}

}  // namespace

RecordEnds find_record_ends_bytewise(std::string_view text, const Dialect& dialect) {
    RecordEnds ends;
    each_separator(text, dialect, [&](std::size_t at, bool ends_record) {
        if (ends_record) ends.last = at + 1;
        if (ends.first == 0) ends.first = ends.last;
        return true;
    });
    ends.lines = static_cast<std::uint64_t>(std::ranges::count(text.substr(0, ends.last), dialect.newline));
    return ends;
}

void find_separators_bytewise(std::string_view text, const Dialect& dialect, Separators& out) {
    std::uint32_t count = 0;
    out.records = 0;
    out.overflow = false;
    each_separator(text, dialect, [&](std::size_t at, bool ends_record) {
        out.overflow = count > out.capacity;
        if (out.overflow) return false;
        out.positions[count++] = static_cast<std::uint32_t>(at);
        if (ends_record) out.record_ends[out.records++] = count;
        return true;
    });
    out.has_escapes = true;
}

}  // namespace headrace
