#pragma once

// Encodes the usual spellings of a text column a vector of rows at a time, with the best instructions that the CPU
// has. Every other row is left to the parsers that take one value.

#include <cstddef>
#include <cstdint>

#include "headrace/column.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// Marks a row that is left only for want of a zone. It has been written as if it were in UTC.
inline constexpr std::uint32_t lacks_zone = 1U << 31;

/// For the numbers, uuid, date and the timestamps. Writes a cell of one width for every row, and up to 128 bytes more.
/// Returns how many rows it has listed in `left`, in order; their cells mean nothing. The text must be padded().
std::size_t encode_usual(Codec codec, const Column& text, char* cells, std::uint32_t* left);

}  // namespace headrace::pg
