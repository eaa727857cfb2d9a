#include "formats/text/text_columns.hpp"

#include <cstring>

namespace headrace {

TextColumns::TextColumns(const Range& range, const BufferPool& pool, std::size_t columns, std::size_t rows)
    : owner_(std::make_shared<Owner>(range.text, pool.take(), std::vector<std::int64_t>())),
      columns_(columns),
      rows_(rows),
      stride_(rows + 1),
      bitmaps_(2 * columns) {
    const std::size_t index_bytes = 2 * (columns + 1) * stride_ * sizeof(std::uint32_t);
    index_ = reinterpret_cast<std::uint32_t*>(owner_->index->room(index_bytes + (bitmaps_.size() * ((rows / 8) + 1))));
}

std::uint8_t* TextColumns::bitmap(std::size_t number, bool initial) {
    std::uint8_t*& bits = bitmaps_[number];
    if (bits == nullptr) {
        const std::size_t bytes = (rows_ / 8) + 1;
        bits = reinterpret_cast<std::uint8_t*>(starts(columns_ + 1)) + (number * bytes);
        std::memset(bits, initial ? 0xFF : 0, bytes);
    }
    return bits;
}

Batch TextColumns::finish(Schema schema, const std::string& input, std::uint64_t first_line,
                          std::vector<std::int64_t> lines, const std::string& header,
                          const std::string& reading) const {
    const auto column = [&](std::size_t index, Type type) {
        const bool field = index < columns_;
        return Column(type, rows_,
                      {.validity = field ? bitmaps_[2 * index] : nullptr,
                       .absent = field ? bitmaps_[(2 * index) + 1] : nullptr,
                       .values = owner_->text->data(),
                       .starts = starts(index),
                       .ends = ends(index),
                       .readable_bytes = owner_->text->capacity() + Buffer::padding,
                       .owner = owner_});
    };
    std::vector<Column> columns;
    columns.reserve(columns_);
    for (std::size_t i = 0; i < columns_; ++i) columns.push_back(column(i, schema[i].type));
    Provenance origin{.input = input,
                      .first_line = first_line,
                      .raw = column(columns_, Kind::text),
                      .header = header,
                      .reading = reading};
    if (!lines.empty()) {
        owner_->lines = std::move(lines);
        origin.lines = Column(Kind::int64, rows_, {.values = owner_->lines.data(), .owner = owner_});
    }
    return {std::move(schema), std::move(columns), std::move(origin)};
}

}  // namespace headrace
