#pragma once

#include <atomic>
#include <set>
#include <string>
#include <vector>

#include "formats/csv/dialect.hpp"
#include "formats/csv/other_lines.hpp"
#include "formats/text/parser.hpp"
#include "headrace/log.hpp"
#include "headrace/schema.hpp"

namespace headrace {

/// Which backslashes make a bad row, because they contradict what the sample showed.
enum class BackslashCheck {
    none,
    must_be_data,     ///< The sample had none, and so was not taken for PostgreSQL's text format.
    must_be_escapes,  ///< The sample had only the escapes that PostgreSQL writes.
};

/// How the records of one input become rows.
struct DelimitedLayout {
    Dialect dialect;
    Schema schema{};
    std::string header{};   ///< As rejects quote it.
    std::string reading{};  ///< For Reject::reading.
    std::vector<std::string> null_as{};
    bool quoted_nulls = false;
    bool trim = false;
    bool trailing_delimiter = false;  ///< A row may have one more field, if that is empty.
    /// A row of the wrong width is refused in COPY's words, and a blank line is a row if there is one column.
    bool like_copy = false;
    /// The sample has no quote to show that fields are quoted, so one that would swallow rows makes a bad row.
    bool doubts_quotes = false;
    OtherLines other_lines{};
    std::vector<std::size_t> blank_fields{};  ///< They have no name and must have no value. Batches do not have them.
    std::set<std::uint64_t> totals{};         ///< The lines of the rows that hold totals.
    BackslashCheck backslash_check = BackslashCheck::none;

    /// The schema without the blank fields.
    [[nodiscard]] Schema output_schema() const;
};

/// CSV and PostgreSQL's text format. Its columns are views into the range, and nothing is converted. Several lanes use
/// it at once.
class DelimitedParser final : public Parser {
public:
    DelimitedParser(std::string input, DelimitedLayout layout, Log log)
        : input_(std::move(input)),
          layout_(std::move(layout)),
          output_(layout_.output_schema()),
          log_(std::move(log)) {}

    [[nodiscard]] Chunk parse(const Range& range, RangeCursor& cursor) const override;

private:
    class Pass;

    std::string input_;
    DelimitedLayout layout_;
    Schema output_;
    Log log_;
    BufferPool scratch_;
    BufferPool indexes_;
    mutable std::atomic_flag warned_of_blank_line_;
};

}  // namespace headrace
