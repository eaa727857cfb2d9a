#pragma once

// What a parser makes of the start of an input, before the input is read for real.

#include <string_view>

#include "formats/delimited_parser.hpp"
#include "formats/json_lines_parser.hpp"

namespace headrace {

/// The layout's schema, with the type that each field looks like.
[[nodiscard]] Schema with_guessed_types(std::string_view rows, const DelimitedLayout& layout, const KindGuesser& guess);

/// The keys that the rows have, and with a `guess` the type that each looks like.
[[nodiscard]] Schema json_lines_schema(std::string_view rows, char newline, JsonLinesParser::Setup setup,
                                       const KindGuesser& guess);

}  // namespace headrace
