#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/buffer.hpp"
#include "formats/byte_stream.hpp"
#include "formats/dialect.hpp"
#include "headrace/log.hpp"

namespace headrace {

/// Fits a core's cache together with what is made of it. Labels store where ranges start, so a labelled load
/// must cut at this size in every release.
inline constexpr std::size_t default_range_bytes = std::size_t{256} << 10;

/// Whole records, of which the last ends with a line end.
struct Range {
    std::shared_ptr<Buffer> text;  ///< Has room for as much again, where a parser puts what it unescapes.
    std::size_t size = 0;
    std::uint64_t offset = 0;  ///< In the unpacked input.
    std::uint64_t first_line = 1;
    std::uint64_t lines = 0;
    bool one_record = false;  ///< It is longer than a range should be.
    bool unclosed = false;    ///< It is the input's last line, and a quote in it is never closed.
};

/// Cuts an input into ranges at the ends of records. Only this is done in order; ranges are parsed side by side.
class Cutter {
public:
    struct Setup {
        std::string name{};
        Dialect dialect{};
        std::size_t range_bytes = default_range_bytes;
        std::size_t max_row_bytes = 0;
        std::uint64_t offset = 0;
        std::uint64_t line = 1;
        /// Hand on what a pipe has given once it goes quiet. The cuts then depend on timing.
        bool eager = true;
        /// Rows of bare separators at the very end are a spreadsheet's padding, not data.
        bool drop_empty_tail = false;
        Log log{};
    };

    Cutter(std::unique_ptr<Lookahead> input, Setup setup) : input_(std::move(input)), setup_(std::move(setup)) {}

    [[nodiscard]] std::optional<Range> next(const std::stop_token& stop);

private:
    bool fill(Buffer& text, std::size_t size, const std::stop_token& stop);
    void read_records(Range& range, const std::stop_token& stop);
    void close_last_record(Range& range) const;
    [[noreturn]] void refuse_long_row() const;
    void stop_at_end_marker(Range& range, const std::stop_token& stop);
    void drop_empty_tail(Range& range, const std::stop_token& stop);
    void shorten(Range& range, std::size_t size);

    std::unique_ptr<Lookahead> input_;
    Setup setup_;
    BufferPool pool_;
    bool ended_ = false;
    std::uint64_t rows_follow_ = 0;  ///< There is data after this offset.
};

}  // namespace headrace
