#pragma once

#include <string>

namespace headrace {

enum class Syntax {
    csv,    ///< A quote at the start of a field hides separators until it is closed.
    text,   ///< A backslash hides the next byte.
    lines,  ///< Nothing hides a line end.
};

/// What ends the fields and the records of a text.
struct Dialect {
    Syntax syntax = Syntax::csv;
    std::string delimiter = ",";
    char quote = '"';                   ///< '\0' if quotes are data.
    bool backslash_escapes = false;     ///< In CSV, a backslash hides the next byte too.
    char newline = '\n';                ///< '\r' only in a file that has no other line end.
    bool spaces_before_quotes = false;  ///< A quote still opens a field after spaces.

    [[nodiscard]] bool has_quotes() const { return syntax == Syntax::csv && quote != '\0'; }
    [[nodiscard]] bool has_backslashes() const {
        return syntax == Syntax::text || (syntax == Syntax::csv && backslash_escapes);
    }
};

}  // namespace headrace
