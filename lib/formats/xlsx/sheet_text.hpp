#pragma once

#include <memory>

#include "formats/xlsx/lookups.hpp"
#include "formats/xlsx/xml_reader.hpp"

namespace headrace::xlsx {

/// A sheet in PostgreSQL's text format, with one line for each of its rows, and an empty field for an empty cell.
/// The rules for headers, titles and totals are therefore those of any other file. The last two must outlive it.
[[nodiscard]] std::unique_ptr<ByteStream> sheet_text(std::unique_ptr<ByteStream> part, const Lookups& lookups,
                                                     Budget& budget);

}  // namespace headrace::xlsx
