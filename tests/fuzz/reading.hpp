#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/text/text_input.hpp"

namespace fuzz {

inline void require(bool condition) {
    if (!condition) std::abort();
}

class Bytes final : public headrace::ByteStream {
public:
    Bytes(std::string_view bytes, std::size_t step) : bytes_(bytes), step_(step) {}

    std::optional<std::size_t> read(std::span<char> into, const headrace::ReadWait& /*patience*/) override {
        const std::size_t count = bytes_.copy(into.data(), std::min(into.size(), step_));
        bytes_.remove_prefix(count);
        return count;
    }

private:
    std::string_view bytes_;
    std::size_t step_;
};

/// By line, each row's values in the order of their names, or "rejected". Nothing if the input is refused.
using Rows = std::optional<std::map<std::uint64_t, std::string>>;

inline std::string describe(const headrace::Batch& batch, std::size_t row) {
    std::vector<std::string> cells;
    for (const headrace::Column& column : batch.columns()) {
        if (!column.is_absent(row))
            cells.push_back(column.is_null(row) ? "NULL" : '<' + std::string(column.text(row)) + '>');
    }
    if (batch.schema().match() == headrace::Match::by_name) std::ranges::sort(cells);
    std::string text = batch.reject(row, "").raw;
    for (const std::string& cell : cells) text += cell;
    return text;
}

inline Rows read(std::string_view bytes, const headrace::FileOptions& options, headrace::SourceContext context,
                 std::size_t range_bytes) {
    context.log = [](headrace::LogLevel, std::string_view) {};
    std::map<std::uint64_t, std::string> rows;
    try {
        const headrace::TextInput input = headrace::open_text(std::make_unique<Bytes>(bytes, range_bytes),
                                                              {.name = "input"}, options, context, range_bytes);
        while (const std::optional<headrace::Range> range = input.splitter->next({})) {
            for (headrace::RangeCursor cursor{.line = range->first_line}; cursor.at < range->size;) {
                const headrace::Chunk chunk = input.parser->parse(*range, cursor);
                for (const headrace::Reject& reject : chunk.rejects)
                    require(rows.emplace(reject.line, "rejected").second);
                for (const headrace::Batch& batch : chunk.batches) {
                    for (std::size_t row = 0; row < batch.size(); ++row)
                        require(rows.emplace(batch.line(row), describe(batch, row)).second);
                }
            }
        }
    } catch (const headrace::Error&) {
        return std::nullopt;
    }
    return rows;
}

}  // namespace fuzz
