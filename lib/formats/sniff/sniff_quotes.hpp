#pragma once

#include <cstddef>
#include <string_view>

#include "formats/csv/dialect.hpp"
#include "formats/sniff/sniff.hpp"

namespace headrace {

/// How well one way of quoting explains a text.
struct QuoteEvidence {
    std::size_t records = 0;
    std::size_t irregular = 0;   ///< Records that do not have the usual number of fields.
    std::size_t quoted = 0;      ///< Fields whose quotes are as a writer would put them.
    std::size_t doubled = 0;     ///< Those of them that have a quote inside.
    std::size_t enclosing = 0;   ///< Those that have a delimiter or a line end inside.
    std::size_t misquoted = 0;   ///< Fields that go on after their closing quote, or never close it.
    std::size_t stray = 0;       ///< Unquoted fields that have a quote in them.
    bool swallows_rows = false;  ///< Some quoted field holds both delimiters and line ends.

    [[nodiscard]] std::size_t faults() const { return misquoted + irregular; }
};

struct Quoting {
    Dialect dialect;
    QuoteEvidence evidence;
    bool has_rival = false;  ///< The text is as regular if its quotes are data, but has other rows then.
};

/// The way of quoting that explains `text`, a part of the head, best under the dialect's delimiter.
[[nodiscard]] Quoting sniff_quoting(const Head& head, std::string_view text, Dialect dialect);

}  // namespace headrace
