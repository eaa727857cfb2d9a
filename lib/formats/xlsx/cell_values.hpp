#pragma once

// Spells the values of cells as text that has one meaning.

#include <cstddef>
#include <string>
#include <string_view>

namespace headrace::xlsx {

/// What a cell's number stands for, as its format shows.
struct NumberStyle {
    enum class Meaning { number, date, timestamp, clock, duration };
    Meaning meaning = Meaning::number;
    std::size_t least_digits = 0;  ///< For a code such as 00501, which is stored without its zeros.
};

/// The style of one of Excel's own formats.
[[nodiscard]] NumberStyle style_of_id(int id);
/// The style of a format such as dd.mm.yyyy.
[[nodiscard]] NumberStyle style_of_code(std::string_view code);

/// Appends a number as it is stored, such as 45296.5. A workbook counts its days from 1900 or from 1904.
void append_number(std::string& out, std::string_view stored, NumberStyle style, bool counts_from_1904);

/// Appends text in PostgreSQL's text format, with its escapes such as _x000D_ read.
void append_text(std::string& out, std::string_view stored);

}  // namespace headrace::xlsx
