#pragma once

// Turns a range's separators into columns, a vector of rows at a time.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "formats/text/text_columns.hpp"

namespace headrace {

/// For each row, separators[firsts[row] + i] is where its field i ends, and the next field starts just after it.
/// Three more separators may be read.
void spread_separators(const std::uint32_t* separators, std::span<const std::uint32_t> firsts, std::size_t fields,
                       const TextColumns& columns);

/// One column's fields.
struct FieldTexts {
    const char* text;
    const std::uint32_t* starts;
    const std::uint32_t* ends;
    std::size_t rows;
};

/// Lists the rows whose field may be `null_as`. Returns how many there are.
std::size_t find_null_fields(const FieldTexts& fields, std::string_view null_as, std::uint32_t* rows);

}  // namespace headrace
