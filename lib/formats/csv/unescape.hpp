#pragma once

#include <string_view>

#include "formats/csv/dialect.hpp"

namespace headrace {

[[nodiscard]] inline bool needs_unescaping(std::string_view field, const Dialect& dialect) {
    return (dialect.has_quotes() && field.starts_with(dialect.quote)) ||
           (dialect.has_backslashes() && field.find('\\') != std::string_view::npos);
}

/// Writes the content of a field that needs unescaping to `out`, and returns its end. Returns null if the field's
/// quotes cannot have been meant that way. `out` has room for the field, and both are padded as a Buffer is.
/// With `like_copy`, text after the closing quote is joined to the field, as COPY does.
[[nodiscard]] char* unescape(std::string_view field, const Dialect& dialect, char* out, bool like_copy = false);

/// What the backslashes of a field say about whether it is in PostgreSQL's text format.
enum class Backslashes {
    none,
    null_mark,  ///< The field is \N.
    doubled,    ///< They all come in pairs.
    escapes,    ///< Each starts an escape that PostgreSQL writes, as in a\tb.
    data,       ///< PostgreSQL never writes one of them, as in \Users or C:\temp.
};
[[nodiscard]] Backslashes backslashes_of(std::string_view field, std::string_view delimiter);

}  // namespace headrace
