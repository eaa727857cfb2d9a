#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/buffer.hpp"
#include "formats/text/record_splitter.hpp"
#include "headrace/batch.hpp"

namespace headrace {

/// The index of a batch whose columns are all views into one range. A parser fills it in, and then finishes it.
class TextColumns {
public:
    TextColumns(const Range& range, const BufferPool& pool, std::size_t columns, std::size_t rows);

    // Column number `columns` holds the raw records.
    [[nodiscard]] std::uint32_t* starts(std::size_t column) const { return index_ + (2 * column * stride_); }
    [[nodiscard]] std::uint32_t* ends(std::size_t column) const { return starts(column) + stride_; }

    /// The column's bitmap. The first call makes it, with every bit set to `initial`.
    std::uint8_t* validity(std::size_t column, bool initial) { return bitmap(2 * column, initial); }
    std::uint8_t* absent(std::size_t column, bool initial) { return bitmap((2 * column) + 1, initial); }

    /// `lines` may be empty if the rows are on the lines from `first_line` on.
    [[nodiscard]] Batch finish(Schema schema, const std::string& input, std::uint64_t first_line,
                               std::vector<std::int64_t> lines, const std::string& header = {},
                               const std::string& reading = {}) const;

private:
    struct Owner {
        std::shared_ptr<Buffer> text;
        std::shared_ptr<Buffer> index;
        std::vector<std::int64_t> lines;
    };

    std::uint8_t* bitmap(std::size_t number, bool initial);

    std::shared_ptr<Owner> owner_;
    std::size_t columns_;
    std::size_t rows_;
    std::size_t stride_;
    std::uint32_t* index_;
    std::vector<std::uint8_t*> bitmaps_;
};

}  // namespace headrace
