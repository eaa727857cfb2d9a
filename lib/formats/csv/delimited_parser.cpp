#include "formats/csv/delimited_parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "formats/csv/field_scan.hpp"
#include "formats/csv/scan.hpp"
#include "formats/csv/unescape.hpp"
#include "formats/rejects/reading.hpp"
#include "formats/text/text_columns.hpp"

namespace headrace {

/// The parsing of one range.
class DelimitedParser::Pass {
public:
    Pass(const DelimitedParser& parser, const Range& range)
        : parser_(&parser),
          layout_(&parser.layout_),
          range_(&range),
          text_(range.text->data()),
          width_(parser.layout_.schema.size()),
          scratch_(parser.scratch_.take()) {}

    Chunk run() {
        if (range_->unclosed) {
            reject(record(0, range_->size - 1), range_->first_line, "a quote in this row is never closed");
        } else if (scan()) {
            find_rows();
            if (rows_ > 0) build();
        } else {
            reject(record(0, range_->size - 1), range_->first_line,
                   fmt::format("the row has more than {} fields", width_));
        }
        return std::move(chunk_);
    }

private:
    bool scan() {
        // One long record must not get an index many times its size.
        const std::size_t capacity = range_->one_record ? width_ + 1 : range_->size;
        const std::size_t entries = capacity + Separators::spare;
        auto* memory = reinterpret_cast<std::uint32_t*>(scratch_->room(((2 * entries) + 1) * sizeof(std::uint32_t)));
        memory[0] = ~std::uint32_t{0};  // As if a separator stood before the text.
        before_ = memory;
        found_ = {.positions = memory + 1, .record_ends = memory + 1 + entries, .capacity = capacity};
        find_separators({text_, range_->size}, layout_->dialect, found_);
        return !found_.overflow;
    }

    /// The text between two positions, less the CR of a CRLF.
    [[nodiscard]] std::string_view record(std::size_t start, std::size_t end) const {
        if (start < end && text_[start] == '\n') ++start;  // Where CR ends the lines.
        return {text_ + start, end - start - (end > start && text_[end - 1] == '\r' ? 1 : 0)};
    }

    void reject(std::string_view raw, std::uint64_t line, std::string reason, std::string column = {},
                std::string remedy = {}) {
        chunk_.rejects.push_back({.input = parser_->input_,
                                  .line = line,
                                  .column = std::move(column),
                                  .error = std::move(reason),
                                  .remedy = std::move(remedy),
                                  .raw = std::string(raw),
                                  .header = layout_->header,
                                  .reading = layout_->reading});
    }

    [[nodiscard]] bool is_blank(std::string_view raw, std::size_t fields, std::uint64_t line) const {
        if (width_ > 1) return fields == 1 && trim(raw).empty();
        if (!raw.empty() || layout_->dialect.syntax == Syntax::text || layout_->like_copy) return false;
        const bool between_rows = !trim({raw.data(), text_ + range_->size}).empty();
        if (between_rows && !parser_->warned_of_blank_line_.test_and_set()) {
            parser_->log_(LogLevel::warning,
                          fmt::format("{}: line {} is blank, and blank lines are not loaded; write NULL "
                                      "as a word and name that in `null_as`",
                                      parser_->input_, line));
        }
        return true;
    }

    [[nodiscard]] std::string wrong_width(std::size_t fields) const {
        if (!layout_->like_copy)
            return fmt::format("the row has {} field{}, but there should be {}", fields, fields == 1 ? "" : "s",
                               width_);
        if (fields > width_) return "extra data after last expected column";
        return fmt::format("missing data for column \"{}\"", layout_->schema[fields].name);
    }

    /// Counts or rejects a record that is no row, such as a comment, and returns whether it did.
    bool is_other_line(std::string_view raw, std::size_t fields, std::uint64_t line) {
        using enum OtherLines::Verdict;
        const OtherLines::Verdict verdict = layout_->other_lines.judge(raw, fields);
        if (verdict == other_header) {
            throw Error(
                ErrorCode::input,
                fmt::format("{}: line {} is another header, with the names in another order", parser_->input_, line),
                "Load the parts as files of their own. If that line is a row, use `keep_lines`.");
        }
        if (verdict == row_or_comment) {
            reject(raw, line, "the line could be a comment or a row", {},
                   R"(Say which with `comment` "#" or `keep_lines`.)");
        } else if (verdict == no_row && layout_->other_lines.is_comment(raw) &&
                   raw.find(layout_->dialect.newline) != std::string_view::npos) {
            reject(raw, line, "a quote in this comment takes in the lines that follow", {},
                   "Close the quote, or remove it.");
        } else {
            chunk_.lines_skipped += verdict == no_row ? 1 : 0;
            return verdict != row;
        }
        chunk_.rejects.back().reading = as_no_row(layout_->reading);
        return true;
    }

    /// Whether an odd record is a row after all. If it is neither that nor blank nor another line, it is rejected.
    bool is_row(std::uint32_t first, std::size_t fields, std::uint64_t line) {
        const std::string_view raw = record(before_[first] + 1, before_[first + fields]);
        if (is_blank(raw, fields, line) || is_other_line(raw, fields, line)) return false;
        if (fields == width_) return true;
        if (layout_->trailing_delimiter && fields == width_ + 1) {
            std::string_view last = trim({text_ + before_[first + width_] + 1, raw.data() + raw.size()});
            if (last.size() > 1 && last.front() == layout_->dialect.quote && last.back() == last.front())
                last = trim(last.substr(1, last.size() - 2));
            if (last.empty()) return true;
        }
        const bool named = fields < width_ && layout_->schema.match() != Match::by_position;
        reject(raw, line, wrong_width(fields), named ? layout_->schema[fields].name : "");
        return false;
    }

    /// Whether every record is a row, with just the fields that it should have.
    [[nodiscard]] bool is_regular() const {
        const auto width = static_cast<std::uint32_t>(width_);
        std::uint32_t differences = 0;
        std::uint32_t wanted = 0;
        for (const std::uint32_t end : std::span(found_.record_ends, found_.records))
            differences |= end ^ (wanted += width);
        if (differences != 0 || width < 2) return false;
        const OtherLines& others = layout_->other_lines;
        for (std::size_t first = 0; first < wanted; first += width) {
            const std::uint32_t start = before_[first] + 1;
            if (others.may_start(text_ + start) &&
                others.judge(record(start, before_[first + width]), width) != OtherLines::Verdict::row)
                return false;
        }
        return true;
    }

    /// Turns the list of record ends, in place, into a list of where each good row's separators begin.
    void find_rows() {
        std::uint32_t* const firsts = found_.record_ends;
        const bool one_line_each = found_.records == range_->lines;
        if (one_line_each && is_regular()) {
            rows_ = found_.records;
            for (std::size_t row = 0, rows = rows_, width = width_; row < rows; ++row)
                firsts[row] = static_cast<std::uint32_t>(row * width);
            return;
        }
        std::uint64_t line = range_->first_line;
        std::uint32_t first = 0;
        for (std::size_t i = 0; i < found_.records; ++i) {
            const std::uint32_t end = found_.record_ends[i];
            const std::size_t fields = end - first;
            const std::uint32_t start = before_[first] + 1;
            const bool is_plain = fields == width_ && width_ > 1 && !layout_->other_lines.may_start(text_ + start);
            if (is_plain || is_row(first, fields, line)) {
                if (!lines_.empty() || line != range_->first_line + rows_) note_line(line);
                firsts[rows_++] = first;
            }
            line += one_line_each ? 1
                                  : static_cast<std::uint64_t>(
                                        std::count(text_ + start, text_ + before_[end] + 1, layout_->dialect.newline));
            first = end;
        }
    }

    void note_line(std::uint64_t line) {
        while (lines_.size() < rows_) lines_.push_back(static_cast<std::int64_t>(range_->first_line + lines_.size()));
        lines_.push_back(static_cast<std::int64_t>(line));
    }

    void build() {
        TextColumns columns(*range_, parser_->indexes_, width_, rows_);
        locate(columns);
        for (std::size_t column = 0; column < width_; ++column) refine(columns, column);
        Batch batch = columns.finish(layout_->schema, parser_->input_, range_->first_line, std::move(lines_),
                                     layout_->header, layout_->reading);
        if (layout_->backslash_check == BackslashCheck::must_be_data) check_backslashes_are_data(batch);
        if (range_->totals_line > 0 || !layout_->totals.empty()) check_totals(batch);
        if (!layout_->blank_fields.empty()) batch = without_blank_fields(batch);
        if (!faults_.empty()) batch = without_faults(batch);
        chunk_.batches.push_back(std::move(batch));
    }

    /// Finds every field, and each row's raw text.
    void locate(TextColumns& columns) const {
        const std::size_t rows = rows_;
        const std::span<const std::uint32_t> firsts(found_.record_ends, rows);
        spread_separators(before_ + 1, firsts, width_, columns);
        std::ranges::transform(firsts, columns.starts(0),
                               [before = before_](std::uint32_t first) { return before[first] + 1; });
        if (layout_->dialect.newline == '\r') {
            for (std::uint32_t& start : std::span(columns.starts(0), rows)) start += text_[start] == '\n' ? 1 : 0;
        }
        std::copy_n(columns.starts(0), rows, columns.starts(width_));
        const auto longer = static_cast<std::uint32_t>(layout_->dialect.delimiter.size() - 1);
        for (std::size_t column = 0; longer > 0 && column + 1 < width_; ++column) {
            for (std::uint32_t& end : std::span(columns.ends(column), rows)) end -= longer;
        }
        std::uint32_t* field_ends = columns.ends(width_ - 1);
        std::uint32_t* row_ends = columns.ends(width_);
        const char* text = text_;
        const char newline = layout_->dialect.newline;
        for (std::size_t row = 0; row < rows; ++row) {
            const std::uint32_t end = field_ends[row];
            if (text[end] != newline) [[unlikely]] {
                // A trailing delimiter, after which there may be spaces or empty quotes.
                row_ends[row] = end + static_cast<std::uint32_t>(record(end, before_[firsts[row] + width_ + 1]).size());
                field_ends[row] -= longer;
                continue;
            }
            const bool crlf = newline == '\n' && end > 0 && text[end - 1] == '\r';
            row_ends[row] = field_ends[row] = end - (crlf ? 1 : 0);
        }
    }

    [[nodiscard]] bool has_quotes(const TextColumns& columns, std::size_t column) const {
        const std::uint32_t* starts = columns.starts(column);
        return std::any_of(starts, starts + rows_, [text = text_, quote = layout_->dialect.quote](std::uint32_t start) {
            return text[start] == quote;
        });
    }

    /// All rows, or those whose field may be NULL. The list takes the place of the separators.
    [[nodiscard]] std::span<const std::uint32_t> odd_rows(const TextColumns& columns, std::size_t column,
                                                          bool all) const {
        std::uint32_t* const rows = found_.positions;
        if (all) {
            std::iota(rows, rows + rows_, 0U);
            return {rows, rows_};
        }
        const FieldTexts fields{
            .text = text_, .starts = columns.starts(column), .ends = columns.ends(column), .rows = rows_};
        return {rows, find_null_fields(fields, layout_->null_as[0], rows)};
    }

    [[nodiscard]] bool means_null(std::string_view field) const {
        return std::ranges::any_of(layout_->null_as, [field](const std::string& word) {
            return field.size() == word.size() && (field.empty() || (field[0] == word[0] && field == word));
        });
    }

    void refine(TextColumns& columns, std::size_t column) {
        std::uint32_t* starts = columns.starts(column);
        std::uint32_t* ends = columns.ends(column);
        const Dialect& dialect = layout_->dialect;
        const bool trimming = layout_->trim;
        const bool spaced = dialect.spaces_before_quotes;
        const bool looks_at_all =
            trimming || layout_->null_as.size() > 1 ||
            (found_.has_escapes && (dialect.has_backslashes() || spaced || has_quotes(columns, column)));
        const std::span<const std::uint32_t> rows = odd_rows(columns, column, looks_at_all);
        if (!looks_at_all && layout_->null_as[0].empty() && !rows.empty()) {
            std::uint8_t* const validity = columns.validity(column, true);
            for (const std::uint32_t row : rows) set_bit(validity, row, false);
            return;
        }
        for (const std::uint32_t row : rows) {
            std::string_view field(text_ + starts[row], ends[row] - starts[row]);
            if (trimming || (spaced && trim(field, " ").starts_with(dialect.quote))) field = trim(field, " \t");
            if (means_null(field)) {
                set_bit(columns.validity(column, true), row, false);
            } else if (needs_unescaping(field, dialect)) {
                field = unescaped(field, row, column);
                if (layout_->quoted_nulls && dialect.syntax == Syntax::csv && means_null(field))
                    set_bit(columns.validity(column, true), row, false);
            } else if (!trimming) {
                continue;
            }
            starts[row] = static_cast<std::uint32_t>(field.data() - text_);
            ends[row] = starts[row] + static_cast<std::uint32_t>(field.size());
        }
    }

    std::string_view unescaped(std::string_view field, std::size_t row, std::size_t column) {
        const Dialect& dialect = layout_->dialect;
        if (layout_->doubts_quotes && dialect.has_quotes() && field.starts_with(dialect.quote) &&
            field.find(dialect.newline) != std::string_view::npos &&
            field.find(dialect.delimiter) != std::string_view::npos) {
            add_fault(row, column, "the quotes could enclose a field of several lines, or be data",
                      R"(If they are data, use `quote` "none"; if not, `quote` "double".)");
        }
        if (!dialect.has_backslashes() && field.find(dialect.quote, 1) == field.size() - 1)
            return field.substr(1, field.size() - 2);
        if (layout_->backslash_check == BackslashCheck::must_be_escapes &&
            backslashes_of(field, dialect.delimiter) == Backslashes::data) {
            add_fault(row, column, "the field has a backslash that PostgreSQL's text format would not have",
                      R"(If backslashes are data, use `format` "tsv" with `null_as` "\N"; if not, `format` "text".)");
        }
        Buffer& text = *range_->text;
        char* start = text.data() + text.size();
        char* end = unescape(field, dialect, start, layout_->like_copy);
        if (end == nullptr) {
            const bool has_escape =
                !dialect.backslash_escapes && field.find(std::string{'\\', dialect.quote}) != std::string_view::npos;
            add_fault(
                row, column, "text follows the quote that closes the field",
                has_escape
                    ? R"(If a backslash escapes the quotes inside a field, use `escape` "backslash".)"
                    : R"(Look for a quote that is never closed, or not written twice inside a field. If the file's quotes are data, use `quote` "none".)");
            return field;
        }
        text.advance_to(end);
        return {start, end};
    }

    void check_backslashes_are_data(const Batch& batch) {
        if (std::memchr(text_, '\\', range_->size) == nullptr) return;
        for (std::size_t column = 0; column < width_; ++column) {
            for (std::size_t row = 0; row < rows_; ++row) {
                const Backslashes kind = backslashes_of(batch.column(column).text(row), layout_->dialect.delimiter);
                if (kind == Backslashes::none || kind == Backslashes::data || batch.column(column).is_null(row))
                    continue;
                add_fault(
                    row, column, "the backslashes in this field could be escapes or data",
                    R"(If the file is in PostgreSQL's text format, use `format` "text"; if not, `format` "tsv".)");
            }
        }
    }

    void check_totals(const Batch& batch) {
        for (std::size_t row = 0; row < rows_; ++row) {
            if (batch.line(row) != range_->totals_line && !layout_->totals.contains(batch.line(row))) continue;
            add_fault(row, width_, "the row looks like the totals of the rows above it",
                      "Set it aside with `max_errors` or, if it is data, load it with `keep_lines`.");
        }
    }

    Batch without_blank_fields(const Batch& batch) {
        std::vector<Column> columns;
        for (std::size_t field = 0; field < width_; ++field) {
            const Column& column = batch.column(field);
            if (!std::ranges::binary_search(layout_->blank_fields, field)) {
                columns.push_back(column);
                continue;
            }
            for (std::size_t row = 0; row < rows_; ++row) {
                if (column.is_null(row) || trim(column.text(row)).empty()) continue;
                add_fault(row, field, "the field has no name, and no value in the first rows",
                          "Give it a name in the header.");
            }
        }
        return batch.with_columns(parser_->output_, std::move(columns));
    }

    /// A `column` of `width_` is none.
    void add_fault(std::size_t row, std::size_t column, const char* error, const char* remedy) {
        faults_.try_emplace(row, Fault{.column = column, .error = error, .remedy = remedy});
    }

    Batch without_faults(const Batch& batch) {
        std::vector<std::uint32_t> good;
        for (std::uint32_t row = 0; row < rows_; ++row) {
            const auto bad = faults_.find(row);
            if (bad == faults_.end()) {
                good.push_back(row);
                continue;
            }
            const auto& [column, error, remedy] = bad->second;
            chunk_.rejects.push_back(batch.reject(row, error, column < width_ ? layout_->schema[column].name : ""));
            chunk_.rejects.back().remedy = remedy;
            // Only totals are the fault of no field.
            if (column == width_) chunk_.rejects.back().reading = as_no_row(layout_->reading);
        }
        std::ranges::stable_sort(chunk_.rejects, {}, &Reject::line);
        return batch.take(good);
    }

    struct Fault {
        std::size_t column;
        const char* error;
        const char* remedy;
    };

    const DelimitedParser* parser_;
    const DelimitedLayout* layout_;
    const Range* range_;
    const char* text_;
    std::size_t width_;
    std::shared_ptr<Buffer> scratch_;
    Separators found_;
    const std::uint32_t* before_ = nullptr;  ///< before_[i] is the separator before field i.
    std::size_t rows_ = 0;
    std::vector<std::int64_t> lines_;
    std::map<std::size_t, Fault> faults_;  ///< By row.
    Chunk chunk_;
};

Schema DelimitedLayout::output_schema() const {
    if (blank_fields.empty()) return schema;
    std::vector<Field> fields;
    for (std::size_t i = 0; i < schema.size(); ++i) {
        if (!std::ranges::binary_search(blank_fields, i)) fields.push_back(schema[i]);
    }
    return Schema(std::move(fields), schema.match());
}

Chunk DelimitedParser::parse(const Range& range, RangeCursor& cursor) const {
    cursor = {.at = range.size, .line = range.first_line + range.lines};
    return Pass(*this, range).run();
}

}  // namespace headrace
