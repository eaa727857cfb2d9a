#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/text/record_splitter.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// How far into a range a parser has come.
struct RangeCursor {
    std::size_t at = 0;
    std::uint64_t line = 0;
};

/// Turns one input's ranges into rows. Several lanes use it at once.
class Parser {
public:
    Parser() = default;
    Parser(const Parser&) = delete;
    Parser& operator=(const Parser&) = delete;
    virtual ~Parser() = default;

    /// Reads at least one line, and moves the cursor past what it read.
    [[nodiscard]] virtual Chunk parse(const Range& range, RangeCursor& cursor) const = 0;
};

}  // namespace headrace
