#include "formats/sniff/sniff.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "data/batch/sampled_spellings.hpp"
#include "data/values/written_number.hpp"
#include "formats/csv/other_lines.hpp"
#include "formats/csv/totals.hpp"
#include "formats/sniff/first_rows.hpp"
#include "formats/sniff/sniff_dialect.hpp"
#include "formats/sniff/sniff_header.hpp"
#include "formats/text/text_input.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_fields = 10'000;
constexpr std::size_t most_known_lines = 20;

/// Takes the first line off a text, and returns it with its line end.
std::string_view take_line(std::string_view& text, char newline) {
    const std::string_view line = text.substr(0, std::min(text.find(newline), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    return line;
}

/// Works out, from the start of one input, whatever the options leave open, and notes each decision.
class Sniffer {
public:
    explicit Sniffer(const Head& head) : options_(*head.options), head_(head), text_(head.text) {
        head_.options = &options_;
    }

    Sniffed run() {
        skip_leading_lines();
        SniffedDialect dialect = sniff_dialect(head_, text_);
        Sample& sample = dialect.sample;
        DelimitedLayout& layout = found_.layout = layout_of(options_, sample.dialect);
        layout.backslash_check = dialect.backslash_check;
        if (dialect.has_null_marks && options_.null_as.words.empty()) layout.null_as = {"", "\\N"};
        layout.doubts_quotes = dialect.doubts_quotes;
        found_.wants_more = dialect.wants_more;
        found_.data_start = offset_of(0);
        if (sample.records.empty()) return found_;
        if (sample.usual_width() > most_fields)
            throw Error(ErrorCode::input, fmt::format("{}: rows have more than {} fields", head_.name, most_fields));

        const Top top = sniff_header(head_, sample);
        if (!top.warning.empty()) found_.warnings.push_back(top.warning);
        const std::span<const SampleRecord> rows = std::span(sample.records).subspan(top.first_row);
        if (top.header) {
            name_fields(sample.records[*top.header], top.names, rows, sample.usual_width(top.first_row));
        } else {
            number_fields(sample, top.first_row);
        }
        if (!options_.trim && layout.dialect.syntax == Syntax::csv && is_padded(sample, top))
            layout.trim = layout.dialect.spaces_before_quotes = true;
        layout.other_lines = other_lines(sample, top);
        count_skipped_lines(top.header ? sample.records[*top.header].raw.data()
                                       : head_.text.data() + found_.data_start);
        look_at_rows();
        note_decisions(top);
        return std::move(found_);
    }

private:
    [[nodiscard]] std::size_t offset_of(std::size_t in_text) const {
        return head_.text.size() - text_.size() + in_text;
    }

    /// Passes over what is no record at all, and so may have quotes that are never closed.
    void skip_leading_lines() {
        for (std::size_t i = 0; i < options_.skip_lines.value_or(0) && !text_.empty(); ++i)
            take_line(text_, head_.newline);
        // Excel's way to name the delimiter.
        std::string_view rest = text_;
        const std::string_view first = trim(take_line(rest, head_.newline), "\r\n\"");
        if (first.size() == 5 && equal_in_any_case(first.substr(0, 4), "sep=")) {
            if (!options_.delimiter) options_.delimiter = first[4];
            text_ = rest;
        }
        if (options_.keep_lines && !options_.comment) return;
        // The last comment is left, since it may be the header.
        const auto is_comment = [&](std::string_view text) {
            return options_.comment ? text.starts_with(*options_.comment) : is_plain_comment(text.substr(0, 2));
        };
        for (rest = text_; is_comment(rest) && !options_.skip_lines; text_ = rest) {
            take_line(rest, head_.newline);
            if (!options_.comment && !is_comment(rest)) break;
        }
    }

    /// Whether most rows have one field more than `width`, and in all of them that is empty.
    [[nodiscard]] static bool all_trail(std::span<const SampleRecord> rows, std::size_t width) {
        const auto is_longer = [&](const SampleRecord& row) { return row.fields.size() == width + 1; };
        const auto is_filled = [&](const SampleRecord& row) {
            return is_longer(row) && !trim(row.fields.back()).empty();
        };
        return 2 * static_cast<std::size_t>(std::ranges::count_if(rows, is_longer)) > rows.size() &&
               std::ranges::none_of(rows, is_filled);
    }

    /// R starts each row with its name, and leaves that out of the header. Any other writer's extra field could as
    /// well be the last, so the rows must show R's hand: a bare NA, or a quoted row number beside bare numbers.
    [[nodiscard]] bool has_row_names(const SampleRecord& header, std::span<const SampleRecord> rows) const {
        const auto is_longer = [&](const SampleRecord& row) { return row.fields.size() == header.fields.size() + 1; };
        if (rows.empty() || !header.raw.starts_with('"') || !std::ranges::all_of(rows, is_longer)) return false;
        bool all_named = true;
        bool is_from_r = false;
        const Dialect& dialect = found_.layout.dialect;
        each_record(text_.substr(header.end, rows.back().end - header.end), dialect,
                    [&](std::string_view raw, std::span<const std::string_view> fields) {
                        if (trim(raw).empty()) return true;
                        const bool is_numbered = is_plain_number(trim(fields[0], "\""), 0);
                        is_from_r |= std::ranges::any_of(fields.subspan(1), [&](std::string_view field) {
                            return field == "NA" || ((is_numbered || dialect.delimiter == " ") && read_number(field));
                        });
                        return all_named = raw.starts_with('"') || fields[0] == "NA";
                    });
        return all_named && is_from_r;
    }

    [[nodiscard]] std::string header_line(const std::vector<std::string>& names) const {
        const Dialect& dialect = found_.layout.dialect;
        std::string line;
        for (const std::string& name : names) {
            const std::string quote(dialect.has_quotes() ? 1 : 0, dialect.quote);
            line += (&name == names.data() ? "" : dialect.delimiter) + quote;
            for (const char c : name) line.append(c == dialect.quote ? 2 : 1, c);
            line += quote;
        }
        return line;
    }

    void name_fields(const SampleRecord& header, std::vector<std::string> names, std::span<const SampleRecord> rows,
                     std::size_t width_of_rows) {
        const bool header_trails = names.size() > 1 && trim(names.back()).empty() && width_of_rows + 1 == names.size();
        if (header_trails) names.pop_back();
        found_.layout.trailing_delimiter = header_trails || all_trail(rows, names.size());
        if (!found_.layout.trailing_delimiter && has_row_names(header, rows)) names.insert(names.begin(), "");
        // A header may be written as a comment. In "# of items", though, the sign is a word of the name.
        if (header.raw.starts_with("# ") && !header.raw.starts_with("# of ") && trim(names[0]).size() > 2 &&
            head_.context->expected.empty())
            names[0].erase(0, 2);
        found_.layout.header = names == header.fields ? std::string(header.raw) : header_line(names);
        std::vector<Field> fields;
        for (const std::string& name : names) {
            if (trim(name).empty()) unnamed_.push_back(fields.size());
            fields.push_back(
                {.name = trim(name).empty() ? fmt::format("unnamed_{}", fields.size() + 1) : std::string(trim(name))});
        }
        found_.layout.schema = Schema(std::move(fields));
        found_.data_start = offset_of(header.end);
    }

    void number_fields(const Sample& sample, std::size_t first_row) {
        const std::span<const SampleRecord> rows = std::span(sample.records).subspan(first_row);
        const std::size_t columns = head_.context->expected.size();
        std::size_t width = sample.usual_width(rows.empty() ? 0 : first_row);
        found_.layout.trailing_delimiter = columns > 0 && all_trail(rows, columns);
        if (found_.layout.trailing_delimiter || (columns > 0 && sample.count_of_width(columns) > 0)) width = columns;
        std::vector<Field> fields(width);
        for (std::size_t i = 0; i < width; ++i) fields[i].name = fmt::format("c{}", i + 1);
        // Which fields are words helps the sink to tell which columns go without.
        for (std::size_t i = 0; i < width && width < columns; ++i) {
            const auto has_word = [i](const SampleRecord& row) {
                return i < row.fields.size() && !could_be(Kind::interval, row.fields[i]);
            };
            if (2 * static_cast<std::size_t>(std::ranges::count_if(rows, has_word)) > rows.size())
                fields[i].looks_like = Kind::text;
        }
        found_.layout.schema = Schema(std::move(fields), Match::by_position);
        if (first_row > 0) found_.data_start = offset_of(sample.records[first_row - 1].end);
    }

    /// Whether the writer put a space after every delimiter, or padded the fields to line up.
    [[nodiscard]] bool is_padded(const Sample& sample, const Top& top) const {
        const std::size_t width = found_.layout.schema.size();
        const Dialect& dialect = sample.dialect;
        if (dialect.delimiter == " " || width < 2) return false;
        std::size_t records = 0;
        std::size_t spaced = 0;
        std::size_t aligned = 0;
        std::size_t first_width = 0;
        bool header_has_spaces = false;
        bool header_is_spaced = true;
        const std::size_t first = top.header.value_or(top.first_row);
        if (first == sample.records.size()) return false;
        each_record(
            text_.substr(sample.records[first].start, sample.records.back().end - sample.records[first].start), dialect,
            [&](std::string_view raw, std::span<const std::string_view> fields) {
                if (fields.size() < width || is_rule(raw, dialect.delimiter) || trim(raw, dialect.delimiter).empty())
                    return true;
                // A writer may leave the space out before a quote, where other readers would not take it.
                const bool is_spaced = std::ranges::all_of(fields.subspan(1, width - 1), [&](std::string_view field) {
                    return field.starts_with(' ') || (field.empty() && field.data() == fields.back().data()) ||
                           (field.starts_with(dialect.quote) && records > 0);
                });
                const auto characters = static_cast<std::size_t>(
                    std::count_if(raw.data(), fields[width - 1].data(), [](char c) { return (c & 0xC0) != 0x80; }));
                if (records++ == 0) {
                    first_width = characters;
                    header_is_spaced = is_spaced;
                    header_has_spaces =
                        std::ranges::any_of(fields, [](auto field) { return field != trim(field, " "); });
                }
                spaced += is_spaced ? 1 : 0;
                aligned += characters == first_width ? 1 : 0;
                return true;
            });
        if (top.header && header_has_spaces && aligned == records && records > 1) return true;
        // Below a header that has no spaces, they are data, unless they also stand before quotes.
        if (!header_is_spaced) return top.header && dialect.spaces_before_quotes && spaced + 1 == records;
        return spaced == records && records > 1;
    }

    [[nodiscard]] OtherLines other_lines(const Sample& sample, const Top& top) const {
        OtherLines::Setup setup{.dialect = found_.layout.dialect,
                                .width = found_.layout.schema.size(),
                                .comment = options_.comment.value_or(""),
                                .only_comments = options_.keep_lines};
        const std::span<const SampleRecord> records(sample.records);
        const std::span<const SampleRecord> rows = records.subspan(top.first_row);
        const std::size_t titles = top.header.value_or(top.first_row);
        for (const SampleRecord& title : records.first(titles)) {
            setup.has_hash_comments |= title.raw.starts_with('#');
            // Only a title that could not be a row is known again further down.
            if (title.fields.size() != setup.width || is_rule(title.raw, setup.dialect.delimiter) || top.header)
                setup.known.emplace_back(title.raw);
        }
        setup.known.resize(std::min(setup.known.size(), most_known_lines));
        setup.has_hash_comments |= is_plain_comment(head_.text.substr(0, 2)) && text_.size() < head_.text.size();
        if (top.header) {
            const SampleRecord& header = records[*top.header];
            setup.names = header.fields;
            if (setup.width > 1) setup.known.emplace_back(header.raw);
            if (!rows.empty() && is_rule(rows[0].raw, setup.dialect.delimiter)) setup.known.emplace_back(rows[0].raw);
        }
        const auto has_hash = [](const SampleRecord& row) { return row.raw.starts_with('#'); };
        setup.rows_start_with_digits =
            !std::ranges::all_of(rows, has_hash) && std::ranges::all_of(rows, [&](const SampleRecord& row) {
                return has_hash(row) || row.raw.starts_with('-') || is_digit(trim(row.fields[0] + '0')[0]);
            });
        setup.rows_start_with_hash = std::ranges::any_of(rows, [&](const SampleRecord& row) {
            return has_hash(row) && row.fields.size() == setup.width && !is_plain_comment(row.raw);
        });
        const Schema& columns = head_.context->expected;
        const Field* first = top.header ? ColumnNames(head_).find(found_.layout.schema[0].name)
                                        : (columns.empty() ? nullptr : &columns[0]);
        setup.first_column_is_typed = first != nullptr && !could_be(first->type, "#1");
        return OtherLines(std::move(setup));
    }

    /// Counts the lines above `end` that are not blank.
    void count_skipped_lines(const char* end) {
        lines_above_ = head_.line_at(end) - 1;
        for (std::string_view above(head_.text.data(), end); !above.empty();)
            found_.lines_skipped += trim(take_line(above, head_.newline)).empty() ? 0U : 1U;
    }

    /// Parses the rows of the head, to learn which fields are blank, how the others are spelt, and which rows are
    /// totals.
    void look_at_rows() {
        DelimitedLayout& layout = found_.layout;
        const std::vector<Batch> rows = first_rows(head_, found_.data_start, layout);
        for (const std::size_t field : unnamed_) {
            if (!rows.empty() && is_blank_field(rows, field)) layout.blank_fields.push_back(field);
        }
        if (layout.blank_fields.size() == layout.schema.size()) layout.blank_fields.clear();
        bool is_open = false;
        layout.schema = with_spellings(layout.schema, rows, *head_.context, layout.dialect.delimiter == ";", is_open);
        found_.wants_more |= is_open;
        if (!options_.keep_lines && head_.whole) layout.totals = find_totals(rows, layout.schema);
        if (!options_.keep_lines && !head_.whole) found_.last_row_check.emplace(rows, layout.schema);
        if (head_.context->guess_kind)
            layout.schema = with_guessed_types(layout.schema, rows, head_.context->guess_kind);
        // A last field that is blank is a separator at the end of the line, which some rows may lack.
        if (!layout.trailing_delimiter && !layout.blank_fields.empty() &&
            layout.blank_fields.back() + 1 == layout.schema.size()) {
            layout.blank_fields.pop_back();
            layout.trailing_delimiter = true;
            layout.schema =
                Schema({layout.schema.fields().begin(), layout.schema.fields().end() - 1}, layout.schema.match());
        }
    }

    void note_decisions(const Top& top) {
        const DelimitedLayout& layout = found_.layout;
        const Dialect& dialect = layout.dialect;
        const auto note = [&](bool is_given, const char* option, std::string value) {
            if (!is_given)
                found_.decisions.push_back({.input = head_.name, .option = option, .value = std::move(value)});
        };
        const bool tabs = dialect.delimiter == "\t";
        note(options_.format != Format::automatic, "format",
             dialect.syntax == Syntax::text ? "text" : (tabs ? "tsv" : "csv"));
        note(delimiter_is_given_, "delimiter", tabs ? "tab" : dialect.delimiter);
        if (dialect.syntax == Syntax::csv) {
            note(options_.quote.has_value(), "quote",
                 dialect.quote == '\0' ? "none" : (dialect.quote == '"' ? "double" : "single"));
            if (dialect.backslash_escapes) note(options_.escape.has_value(), "escape", "backslash");
            if (layout.trim) note(options_.trim.has_value(), "trim", "true");
            if (layout.null_as.size() > 1) note(!options_.null_as.words.empty(), "null_as", layout.null_as.back());
        }
        note(options_.header.has_value(), "header", top.header ? "true" : "false");
        if (found_.lines_skipped > 0) note(options_.skip_lines.has_value(), "skip_lines", std::to_string(lines_above_));
    }

    FileOptions options_;  ///< With the delimiter that the input names itself.
    Head head_;
    std::string_view text_;  ///< The head, from its first line that counts.
    bool delimiter_is_given_ = options_.delimiter.has_value();
    std::vector<std::size_t> unnamed_;
    std::uint64_t lines_above_ = 0;
    Sniffed found_;
};

}  // namespace

std::uint64_t Head::line_at(const char* place) const {
    return 1 + static_cast<std::uint64_t>(std::count(text.data(), place, newline));
}

Sniffed sniff(const Head& head) {
    return Sniffer(head).run();
}

}  // namespace headrace
