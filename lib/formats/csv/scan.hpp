#pragma once

// Finds separators 64 bytes at a time, with the best instructions that the CPU has.
// A text starts at the start of a record, and 64 bytes past its end may be read.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "formats/csv/dialect.hpp"

namespace headrace {

struct RecordEnds {
    std::size_t first = 0;  ///< Just past the first record's line end, or 0 if no record ends.
    std::size_t last = 0;
    std::uint64_t lines = 0;  ///< Physical lines before `last`.
};

[[nodiscard]] RecordEnds find_record_ends(std::string_view text, const Dialect& dialect);

struct Separators {
    static constexpr std::size_t spare = 80;
    /// The last byte of the delimiter or the line end after each field. Both arrays have room for `capacity` and
    /// `spare` more.
    std::uint32_t* positions = nullptr;
    /// For each record, how many separators there are up to its end.
    std::uint32_t* record_ends = nullptr;
    std::size_t capacity = 0;

    std::size_t records = 0;
    bool overflow = false;     ///< The scan stopped early.
    bool has_escapes = false;  ///< The text may have a quote, or a backslash that escapes.
};

void find_separators(std::string_view text, const Dialect& dialect, Separators& out);

/// Copies a text with one quote for every two, and returns the copy's end, or null if a quote stands alone.
/// It may read and write 128 bytes past the ends.
[[nodiscard]] char* undouble_quotes(std::string_view text, char quote, char* out);

}  // namespace headrace
