#pragma once

// What scan.hpp does, byte by byte, for the rare delimiters that are longer than one byte.

#include <string_view>

#include "formats/csv/scan.hpp"

namespace headrace {

[[nodiscard]] RecordEnds find_record_ends_bytewise(std::string_view text, const Dialect& dialect);
void find_separators_bytewise(std::string_view text, const Dialect& dialect, Separators& out);

}  // namespace headrace
