#include "formats/sniff/sniff_dialect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <set>

#include "base/strings.hpp"
#include "data/values/written_number.hpp"
#include "formats/csv/other_lines.hpp"
#include "formats/csv/unescape.hpp"
#include "formats/sniff/sniff_header.hpp"
#include "formats/sniff/sniff_quotes.hpp"
#include "formats/text/text_input.hpp"

namespace headrace {
namespace {

constexpr std::string_view usual_delimiters = ",;\t|";
/// What may be a delimiter by itself, and what only as a part of a longer one.
constexpr std::string_view rare_delimiters = "~^:\x01\x1F";
constexpr std::string_view delimiter_parts = ",;\t|~^:\x01\x1F!#*@$%&=";
constexpr std::string_view signs_of_values = ":!#*@$%&=";
constexpr std::size_t longest_sniffed_delimiter = 5;
constexpr std::size_t most_rare_candidates = 12;

std::string delimiter_name(const std::string& delimiter) {
    return delimiter == "\t" ? "a tab" : in_quotes(delimiter);
}

/// One delimiter with the quoting that suits it, and how well they explain the text.
struct Reading {
    /// What speaks for it, from least to most.
    enum class Support { nothing, regular_rows, width_of_table, column_names };

    Quoting quoting;
    Sample sample;
    Support support = Support::nothing;
    std::size_t score = 0;  ///< How many names, or how many rows.
    std::size_t rows = 0;   ///< How many records have the width that the support is about.

    [[nodiscard]] const std::string& delimiter() const { return sample.dialect.delimiter; }
    [[nodiscard]] auto merit() const { return std::tie(support, score, rows); }

    /// Whether a few bad rows could account for the difference between two readings.
    [[nodiscard]] bool is_close_to(const Reading& other) const {
        if (support != other.support || support == Support::nothing || support == Support::column_names) return false;
        const auto [less, more] = std::minmax(score, other.score);
        return merit() == other.merit() || (support == Support::width_of_table && less > 0 && 2 * less >= more);
    }

    /// How many fields look like pieces of another reading's: they have a quote, or a delimiter and are no number.
    [[nodiscard]] std::size_t debris() const {
        std::size_t count = quoting.evidence.stray + quoting.evidence.misquoted;
        const std::size_t width = sample.usual_width();
        for (const SampleRecord& record : sample.records) {
            if (record.fields.size() != width) continue;
            count += static_cast<std::size_t>(std::ranges::count_if(record.fields, [&](const std::string& field) {
                // A tab is hardly ever data, whereas the others often are.
                const bool has_other =
                    delimiter() != "\t" && field.find_first_of(usual_delimiters) != std::string::npos;
                return has_other && !read_number(field) && quoting.evidence.quoted == 0;
            }));
        }
        return count;
    }
};

/// Tries the usual delimiters on a sample, and picks the one that fits it best.
class DelimiterSniffer {
public:
    DelimiterSniffer(const Head& head, std::string_view text) : head_(&head), text_(text), names_(head) {}

    /// `usual` has the delimiter that the format or the extension suggests.
    [[nodiscard]] Reading run(const Dialect& usual) const {
        Reading best = read(usual, usual.delimiter);
        const bool is_settled =
            best.support == Reading::Support::column_names && best.score > 1 && best.score == best.sample.usual_width();
        if (head_->options->delimiter || is_settled) return best;

        std::optional<std::string> rival;
        for (const char delimiter : usual_delimiters) {
            if (usual.delimiter[0] == delimiter || text_.find(delimiter) == std::string_view::npos) continue;
            Reading other = read(usual, {delimiter});
            if (best.delimiter() == "\t" && usual.delimiter == "\t" && !outweighs_named_tab(other, best)) continue;
            const bool is_tie = best.merit() == other.merit() && best.support != Reading::Support::nothing;
            if (is_tie && (best.debris() == 0) != (other.debris() == 0)) {
                if (other.debris() == 0) std::tie(best, rival) = std::pair(std::move(other), std::nullopt);
            } else if (other.merit() > best.merit()) {
                rival = best.is_close_to(other) ? std::optional(best.delimiter()) : std::nullopt;
                best = std::move(other);
            } else if (best.is_close_to(other)) {
                rival = other.delimiter();
            }
        }
        for (const std::string& delimiter : rare_candidates()) {
            Reading other = read(usual, delimiter);
            if (outweighs_usual(other, best)) std::tie(best, rival) = std::pair(std::move(other), std::nullopt);
        }
        // In a column of amounts, the comma is no delimiter.
        const auto is_amount = [](const SampleRecord& record) { return read_number(record.raw).has_value(); };
        if (head_->context->expected.size() == 1 && best.sample.usual_width() > 1 &&
            std::ranges::all_of(std::span(best.sample.records).subspan(1), is_amount) &&
            best.sample.records.size() > 1 &&
            (is_amount(best.sample.records[0]) || best.sample.records[0].fields.size() == 1))
            return read(usual, "\t");
        if (rival) {
            throw Error(ErrorCode::input,
                        fmt::format("{}: the fields could be separated by {} or by {}", head_->name,
                                    delimiter_name(best.delimiter()), delimiter_name(*rival)),
                        "Say which with `delimiter`.");
        }
        return best;
    }

    [[nodiscard]] Sample sample_of(const Dialect& dialect) const {
        Sample sample(text_, dialect);
        const FileOptions& options = *head_->options;
        std::erase_if(sample.records, [&](const SampleRecord& record) {
            if (options.comment && record.raw.starts_with(*options.comment)) return true;
            return !options.keep_lines && is_trailer(record.raw, dialect.delimiter);
        });
        return sample;
    }

private:
    [[nodiscard]] Reading read(Dialect dialect, const std::string& delimiter) const {
        dialect.delimiter = delimiter;
        Quoting quoting = sniff_quoting(*head_, text_, std::move(dialect));
        Reading reading{.quoting = quoting, .sample = sample_of(quoting.dialect)};
        if (const std::optional<std::size_t> header = names_.clear_header(reading.sample)) {
            reading.support = Reading::Support::column_names;
            reading.score = names_.matches(reading.sample.records[*header]);
            return reading;
        }
        Sample rows = reading.sample;
        std::erase_if(rows.records, [&](const SampleRecord& record) {
            return is_plain_comment(record.raw) || is_rule(record.raw, delimiter);
        });
        const std::size_t columns = head_->context->expected.size();
        const auto is_full = [&](const SampleRecord& record) {
            const std::size_t width = record.fields.size();
            return width == columns || (width == columns + 1 && record.fields.back().empty());
        };
        const auto count = [&](auto test) {
            return static_cast<std::size_t>(std::ranges::count_if(rows.records, test));
        };
        const std::size_t full_rows = count(is_full);
        if (columns > 1 && full_rows > 0 && 2 * full_rows >= rows.records.size()) {
            reading.support = Reading::Support::width_of_table;
            reading.score = count([&](const SampleRecord& row) { return is_full(row) && names_.misfits(row) == 0; });
            reading.rows = full_rows;
        } else if (const std::size_t width = rows.usual_width(); width > 1 && columns != 1) {
            reading.support = Reading::Support::regular_rows;
            reading.score = reading.rows = rows.count_of_width(width);
            // A title may have this many fields by chance, but then the header below it has not.
            const auto has_width = [&](const SampleRecord& record) { return record.fields.size() == width; };
            const auto first = std::ranges::find_if(rows.records, has_width);
            if (reading.rows > 1 && !has_width(first[1])) reading.score = --reading.rows;
        }
        return reading;
    }

    /// A format or an extension that names the tab gives it up only for a much better reading.
    [[nodiscard]] bool outweighs_named_tab(const Reading& other, const Reading& tabs) const {
        const bool is_named = head_->options->format != Format::automatic || head_->hint == Format::tsv;
        if (other.support <= tabs.support) return false;
        if (!is_named || other.support != Reading::Support::regular_rows) return true;
        // One name above rows with commas in them is a table of one column, unless a gap makes it a title.
        const std::vector<SampleRecord>& records = other.sample.records;
        const auto first = std::ranges::find_if(records, [](const SampleRecord& row) { return row.fields.size() > 1; });
        return first == records.begin() || first->after_gap || is_plain_comment(first[-1].raw);
    }

    /// The runs of signs in the first lines that could be a delimiter, the shortest first.
    [[nodiscard]] std::vector<std::string> rare_candidates() const {
        std::set<std::string> found;
        const std::string_view start = text_.substr(0, 2000);
        for (const std::string_view single : {" ", "\u00A6", "\u00A7"}) {
            if (start.find(single) != std::string_view::npos) found.emplace(single);
        }
        for (std::size_t at = 0; (at = start.find_first_of(delimiter_parts, at)) != std::string_view::npos;) {
            const std::string_view run = start.substr(at, start.find_first_not_of(delimiter_parts, at) - at);
            at += run.size();
            // Several commas, semicolons or tabs in a row are empty fields.
            const bool is_candidate = run.size() == 1 ? rare_delimiters.find(run) != std::string_view::npos
                                                      : run.find_first_not_of(",;\t") != std::string_view::npos;
            if (is_candidate && run.size() <= longest_sniffed_delimiter && found.size() < most_rare_candidates)
                found.emplace(run);
        }
        std::vector<std::string> candidates(found.begin(), found.end());
        std::ranges::stable_sort(candidates, {}, &std::string::size);
        return candidates;
    }

    /// A rare delimiter must split every row alike, and explain more than a usual one does.
    [[nodiscard]] bool outweighs_usual(const Reading& rare, const Reading& usual) const {
        using enum Reading::Support;
        if (rare.support == nothing || rare.sample.usual_width() < 2) return false;
        if (rare.support == column_names)
            return rare.merit() > usual.merit() ||
                   (rare.merit() == usual.merit() && rare.delimiter().find(usual.delimiter()) != std::string::npos);
        const std::vector<SampleRecord>& records = rare.sample.records;
        const std::size_t width = rare.sample.usual_width();
        const auto has_width = [&](const SampleRecord& record) { return record.fields.size() == width; };
        const auto first = std::ranges::find_if(records, has_width);
        const auto rows = static_cast<std::size_t>(records.end() - first);
        const bool has_title = first != records.begin() && !first->after_gap && !first[-1].raw.starts_with('#');
        // R quotes every word, and NumPy writes only numbers.
        const auto is_fraction = [](const std::string& field) {
            return read_number(field) && field.find('.') != std::string::npos;
        };
        const auto has_fractions = [&](const SampleRecord& record) {
            return has_width(record) && std::ranges::any_of(record.fields, is_fraction) && !read_number(record.raw) &&
                   std::ranges::all_of(record.fields, [](const auto& field) { return read_number(field).has_value(); });
        };
        const bool has_quoted_names = records[0].raw.find("\" \"") != std::string_view::npos &&
                                      rare.quoting.evidence.misquoted == 0 && first - records.begin() <= 1 &&
                                      rare.sample.count_of_width(width) == rows;
        if (rare.delimiter() == " " && usual.support == nothing &&
            (has_quoted_names || std::ranges::all_of(records, has_fractions)))
            return true;
        if (rows < 2 || 20 * rare.rows < 19 * rows || (has_title && width == 2)) return false;

        const FirstRowEvidence top = weigh_first_row(rare.sample, static_cast<std::size_t>(first - records.begin()));
        // Words and clocks have spaces and colons too, so these two must also set numbers or dates apart.
        if (rare.delimiter() == " " || rare.delimiter() == ":") {
            const auto is_typed = [](const Field& column) { return column.type != Type(Kind::text); };
            const bool fits_types = rare.support == width_of_table && 2 * rare.score >= rare.rows &&
                                    std::ranges::any_of(head_->context->expected.fields(), is_typed);
            // The spaces may also be those of a title, which a gap or the real header follows.
            const bool starts_with_title =
                first[1].after_gap || (usual.support != nothing && usual.sample.records.size() > 2 &&
                                       weigh_first_row(usual.sample, 1).names_over_values > 0);
            if (!fits_types && (has_title || starts_with_title || top.names_over_values == 0 || top.values > 0))
                return false;
        }
        if (rare.support != usual.support) return rare.support > usual.support;
        // In a||b, the bars could also enclose an empty field.
        const bool only_repeats = rare.delimiter().find_first_not_of(usual.delimiter()) == std::string::npos;
        const bool holds_usual = rare.delimiter().find(usual.delimiter()) != std::string::npos;
        if (!holds_usual) return rare.merit() > usual.merit() && usual.sample.records[0].fields.size() == 1;
        if (only_repeats) return rare.merit() >= usual.merit() && top.values == 0;
        // In 1,$5 and 1,#tag, the sign belongs to the value.
        const bool is_symmetric = std::ranges::equal(rare.delimiter(), rare.delimiter() | std::views::reverse);
        if (!is_symmetric && rare.delimiter().find_first_of(signs_of_values) != std::string::npos) return false;
        return rare.merit() >= usual.merit() || (!has_title && width <= usual.sample.usual_width());
    }

    const Head* head_;
    std::string_view text_;
    ColumnNames names_;
};

/// How many fields have each kind of backslashes, and the first that could be read either way.
struct BackslashEvidence {
    std::array<std::size_t, 5> fields{};
    std::string_view doubtful;
    bool has_end_mark = false;

    BackslashEvidence(std::string_view text, const Dialect& as_text) {
        const std::size_t first = text.find('\\');
        if (first == std::string_view::npos) return;
        text = text.substr(text.rfind(as_text.newline, first) + 1);
        Dialect plain = as_text;
        plain.syntax = Syntax::lines;
        each_record(text, plain, [&](std::string_view raw, std::span<const std::string_view> written) {
            has_end_mark = raw == "\\.";
            for (const std::string_view field : has_end_mark ? written.first(0) : written) {
                const Backslashes kind = backslashes_of(field, as_text.delimiter);
                ++fields.at(static_cast<std::size_t>(kind));
                if (kind == Backslashes::escapes && doubtful.empty()) doubtful = field;
            }
            return !has_end_mark;
        });
    }

    [[nodiscard]] std::size_t of(Backslashes kind) const { return fields.at(static_cast<std::size_t>(kind)); }
};

/// MySQL and Hive write \N for NULL also between commas.
bool has_null_marks_among_numbers(const Sample& sample) {
    for (std::size_t field = 0, width = sample.usual_width(); field < width; ++field) {
        const auto count = [&](auto test) {
            return static_cast<std::size_t>(std::ranges::count_if(sample.records, [&](const SampleRecord& record) {
                return record.fields.size() == width && test(record.fields[field]);
            }));
        };
        const std::size_t marks = count([](const std::string& text) { return text == "\\N"; });
        const std::size_t values = marks > 0 ? count(is_value) : 0;
        if (values > 0 && marks + values + 1 >= sample.count_of_width(width)) return true;
    }
    return false;
}

/// Read as one column, or with each space as a delimiter, such a table would load, and be of no use.
void refuse_aligned_columns(const Head& head, const Sample& sample) {
    if (head.context->expected.size() == 1 || sample.records.size() < 3) return;
    const auto lines = std::span(sample.records).first(std::min<std::size_t>(sample.records.size(), 20));
    const auto all_have_space = [&](std::size_t at) {
        return std::ranges::all_of(
            lines, [at](const SampleRecord& line) { return at < line.raw.size() && line.raw[at] == ' '; });
    };
    const auto is_padded = [](const SampleRecord& line) { return trim(line.raw).find("  ") != std::string_view::npos; };
    const std::string_view first = lines[0].raw;
    for (std::size_t at = first.find_first_not_of(' '); at < first.size(); ++at) {
        if (!all_have_space(at) ||
            2 * static_cast<std::size_t>(std::ranges::count_if(lines, is_padded)) <= lines.size())
            continue;
        throw Error(
            ErrorCode::input, head.name + ": its columns are lined up with spaces, and have no delimiter",
            R"(Save it with tabs or commas between the fields. To load each line whole, use `delimiter` "tab".)");
    }
}

/// Decides between CSV and PostgreSQL's text format, which both may be separated by tabs.
void sniff_syntax(const Head& head, std::string_view text, const Reading& reading, SniffedDialect& found) {
    const QuoteEvidence& quotes = reading.quoting.evidence;
    const bool tabs = reading.delimiter() == "\t" || reading.delimiter() == "\x01";
    const bool is_quoted = quotes.misquoted == 0 && (tabs ? quotes.doubled + quotes.enclosing : quotes.quoted) > 0;
    if ((!tabs && head.hint != Format::text) || is_quoted) return;

    Dialect as_text{.syntax = Syntax::text, .delimiter = reading.delimiter(), .newline = head.newline};
    const BackslashEvidence evidence(text, as_text);
    const std::size_t marks = evidence.of(Backslashes::null_mark) + (evidence.has_end_mark && tabs ? 1 : 0);
    const std::size_t data = evidence.of(Backslashes::data);
    const std::size_t escapes = evidence.of(Backslashes::doubled) + evidence.of(Backslashes::escapes);
    // The extensions .csv and .tsv, and a spreadsheet's line ends and quotes, speak for backslashes that are data.
    const bool may_be_text = tabs && (head.hint == Format::text || head.hint == Format::automatic) &&
                             quotes.quoted == 0 &&
                             text.substr(0, text.find('\n') + 1).find('\r') == std::string_view::npos;
    // MySQL writes a line break in a value as a backslash before it, which only the text format reads as one row.
    const auto mends_rows = [&] {
        const auto is_regular = [](const Sample& rows) {
            return rows.count_of_width(rows.usual_width()) == rows.records.size();
        };
        return text.find("\\\n") != std::string_view::npos && is_regular(Sample(text, as_text)) &&
               !is_regular(reading.sample);
    };
    if (marks > 0 ? data == 0 || data < escapes || mends_rows()
                  : may_be_text && data == 0 && escapes > 0 && evidence.doubtful.empty()) {
        found.sample = DelimiterSniffer(head, text).sample_of(as_text);
        found.backslash_check = data == 0 ? BackslashCheck::must_be_escapes : BackslashCheck::none;
    } else if (marks > 0) {
        found.has_null_marks = true;
    } else if (may_be_text && data == 0 && escapes > 0) {
        throw Error(ErrorCode::input,
                    fmt::format("{}: line {}: the backslashes in {} could be escapes or data", head.name,
                                head.line_at(evidence.doubtful.data()), in_quotes(evidence.doubtful)),
                    R"(If the file is in PostgreSQL's text format, use `format` "text"; if not, `format` "tsv".)");
    } else if (may_be_text && data == 0) {
        found.backslash_check = BackslashCheck::must_be_data;
        found.wants_more = true;
    }
}

}  // namespace

SniffedDialect sniff_dialect(const Head& head, std::string_view text) {
    const FileOptions& options = *head.options;
    Dialect usual = dialect_of(options);
    usual.newline = head.newline;
    if (options.format == Format::automatic && !options.delimiter &&
        (head.hint == Format::tsv || head.hint == Format::text))
        usual.delimiter = "\t";
    const Reading reading = DelimiterSniffer(head, text).run(usual);
    if (!options.delimiter && (reading.delimiter() == " " || reading.sample.usual_width() == 1))
        refuse_aligned_columns(head, reading.sample);
    if (reading.quoting.has_rival) {
        throw Error(ErrorCode::input,
                    fmt::format("{}: its quotes could enclose fields of several lines, or be data", head.name),
                    R"(If they are data, use `quote` "none"; if not, `quote` "double".)");
    }
    SniffedDialect found{.sample = reading.sample};
    found.wants_more =
        reading.delimiter() == "\t" && usual.has_quotes() && !options.quote && text.find('"') == std::string_view::npos;
    found.doubts_quotes = reading.delimiter() == "\t" && !options.quote && reading.quoting.evidence.quoted == 0;
    found.has_null_marks = has_null_marks_among_numbers(found.sample);
    if (options.format == Format::automatic && !options.quote && !options.escape)
        sniff_syntax(head, text, reading, found);
    return found;
}

}  // namespace headrace
