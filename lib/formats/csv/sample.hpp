#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/dialect.hpp"
#include "headrace/schema.hpp"

namespace headrace {

/// Calls `use` with each record that ends in the text, and with its fields as they are written, until that returns
/// false. The record is without its line end. Returns where the next record starts. `text` is padded as a Buffer is.
std::size_t each_record(std::string_view text, const Dialect& dialect,
                        const std::function<bool(std::string_view, std::span<const std::string_view>)>& use);

struct SampleRecord {
    std::vector<std::string> fields;  ///< Without their quotes and escapes.
    std::string_view raw;
    std::size_t start = 0;
    std::size_t end = 0;     ///< Past its line end.
    bool after_gap = false;  ///< A blank line or an empty row stands above it.

    [[nodiscard]] std::size_t filled() const;
};

/// The first records of a text as one dialect reads them, without blank lines and empty rows.
struct Sample {
    Dialect dialect;
    std::vector<SampleRecord> records;

    /// `text` is padded as a Buffer is, and outlives the sample. A record that does not end in it is left out.
    Sample(std::string_view text, const Dialect& read_as);

    /// The commonest number of fields, from record `first` on.
    [[nodiscard]] std::size_t usual_width(std::size_t first = 0) const;
    [[nodiscard]] std::size_t count_of_width(std::size_t width) const;
};

/// False only if the text is clearly no value of that type.
[[nodiscard]] bool could_be(Type type, std::string_view text);

}  // namespace headrace
