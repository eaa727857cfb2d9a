#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/dialect.hpp"
#include "headrace/schema.hpp"

namespace headrace {

struct SampleRecord {
    std::vector<std::string> fields;
    std::size_t start = 0;
    std::size_t end = 0;  ///< Past its line end.

    [[nodiscard]] std::size_t filled() const;
};

/// The first records of a text as one dialect reads them, without the blank ones.
struct Sample {
    Dialect dialect;
    std::vector<SampleRecord> records;

    /// `text` is padded as a Buffer is. A record that does not end in it is left out.
    Sample(std::string_view text, const Dialect& read_as);

    /// The commonest number of fields, from record `first` on.
    [[nodiscard]] std::size_t usual_width(std::size_t first = 0) const;
    [[nodiscard]] std::size_t count_of_width(std::size_t width) const;
};

/// False only if the text is clearly no value of that type.
[[nodiscard]] bool could_be(Type type, std::string_view text);

}  // namespace headrace
