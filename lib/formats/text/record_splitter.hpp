#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/buffer.hpp"
#include "formats/csv/dialect.hpp"
#include "formats/csv/totals.hpp"
#include "headrace/log.hpp"
#include "io/byte_stream.hpp"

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
    bool one_record = false;        ///< It is longer than a range should be.
    bool unclosed = false;          ///< It is the input's last line, and a quote in it is never closed.
    std::uint64_t totals_line = 0;  ///< That of the input's last row, if it is here and looks like totals.
};

/// Makes sure that an input's last line has a line end. A last Ctrl-Z, and a last LF after lines that end in CR, are no
/// part of it. They become line ends, so that the text keeps the size by which a label knows it.
void end_last_line(Buffer& text, char newline);

/// Cuts an input into ranges at the ends of records. Only this is done in order; ranges are parsed side by side.
class RecordSplitter {
public:
    struct Setup {
        std::string name{};
        Dialect dialect = Dialect();
        std::size_t range_bytes = default_range_bytes;
        std::size_t max_row_bytes = 0;
        std::uint64_t offset = 0;
        std::uint64_t line = 1;
        /// Hand on what a pipe has given once it goes quiet. The cuts then depend on timing.
        bool eager = true;
        std::optional<LastRowCheck> last_row_check{};  ///< Fills in Range::totals_line.
        Log log{};
    };

    RecordSplitter(std::unique_ptr<Lookahead> input, Setup setup)
        : input_(std::move(input)), setup_(std::move(setup)) {}

    [[nodiscard]] std::optional<Range> next(const std::stop_token& stop);

private:
    bool fill(Buffer& text, std::size_t size, const std::stop_token& stop);
    void read_records(Range& range, const std::stop_token& stop);
    void close_last_record(Range& range) const;
    [[noreturn]] void refuse_long_row() const;
    void stop_at_end_marker(Range& range, const std::stop_token& stop);
    void check_last_row(const LastRowCheck& check, Range& range, const std::stop_token& stop);
    void shorten(Range& range, std::size_t size);

    std::unique_ptr<Lookahead> input_;
    Setup setup_;
    BufferPool pool_;
    bool ended_ = false;
};

}  // namespace headrace
