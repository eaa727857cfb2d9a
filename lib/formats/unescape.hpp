#pragma once

// Both write to `out`, which has room for the field, and return the end of what they wrote.
// The field and `out` are padded as a Buffer is.

#include <string_view>

namespace headrace {

/// The content of a CSV field that starts with a quote. Null if its quotes cannot have been meant that way.
[[nodiscard]] char* unquote_csv(std::string_view field, char* out);

/// The content of a field in PostgreSQL's text format.
[[nodiscard]] char* unescape_text(std::string_view field, char* out);

}  // namespace headrace
