#pragma once

// What a parser makes of the start of an input, before the input is read for real.

#include <cstddef>
#include <span>
#include <vector>

#include "formats/csv/delimited_parser.hpp"
#include "formats/json/json_lines_parser.hpp"
#include "formats/sniff/sniff.hpp"

namespace headrace {

/// The good rows of the head, from `start` on.
[[nodiscard]] std::vector<Batch> first_rows(const Head& head, std::size_t start, const DelimitedLayout& layout);

/// Whether no row has a value in that field.
[[nodiscard]] bool is_blank_field(std::span<const Batch> rows, std::size_t field);

/// The schema, with the type that each field looks like.
[[nodiscard]] Schema with_guessed_types(const Schema& schema, std::span<const Batch> rows, const KindGuesser& guess);

/// The keys that the head's rows have, with their spellings and, for a new table, the type that each looks like.
/// Sets `is_open` if more rows could settle a spelling.
[[nodiscard]] Schema json_lines_schema(const Head& head, JsonLinesParser::Setup setup, bool& is_open);

}  // namespace headrace
