#pragma once

#include <string>

namespace headrace {

enum class Syntax {
    csv,    ///< A quote at the start of a field hides separators until it is closed.
    text,   ///< A backslash hides the next byte.
    lines,  ///< Nothing hides a line end.
};

struct Dialect {
    Syntax syntax = Syntax::csv;
    char delimiter = ',';
    char newline = '\n';                ///< '\r' only in a file that has no other line end.
    bool spaces_before_quotes = false;  ///< A quote still opens a field after spaces.
};

}  // namespace headrace
