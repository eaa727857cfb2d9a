#include "formats/recognise.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.hpp"
#include "formats/sample.hpp"
#include "values/guess.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_title_rows = 100;
constexpr std::size_t most_fields = 10'000;

std::string delimiter_name(char delimiter) {
    return delimiter == '\t' ? "a tab" : in_quotes(std::string(1, delimiter));
}

class Recogniser {
public:
    Recogniser(std::string_view head, const std::string& input, const FileOptions& options,
               const SourceContext& context)
        : head_(head), input_(&input), options_(&options), context_(&context), columns_(&context.expected.fields()) {
        for (const Field& column : *columns_) names_.emplace(name_key(column.name), column.type);
    }

    Recognised run(const Dialect& usual) {
        const Sample sample = choose_delimiter(usual);
        Recognised found{.layout = {.dialect = sample.dialect,
                                    .null_as = options_->null_as.value_or(usual.syntax == Syntax::text ? "\\N" : ""),
                                    .quoted_nulls = options_->quoted_nulls,
                                    .trim = options_->trim}};
        if (sample.records.empty()) return found;
        if (sample.usual_width() > most_fields) {
            throw Error(ErrorCode::input, fmt::format("{}: rows have more than {} fields", *input_, most_fields));
        }
        if (const std::optional<std::size_t> header = find_header(sample)) {
            name_fields(sample, *header, found);
        } else {
            number_fields(sample, found);
        }
        return found;
    }

private:
    [[nodiscard]] std::uint64_t line_of(const Sample& sample, std::size_t record) const {
        return 1 + static_cast<std::uint64_t>(
                       std::ranges::count(head_.substr(0, sample.records[record].start), sample.dialect.newline));
    }

    [[nodiscard]] std::size_t matches(const SampleRecord& record) const {
        std::set<std::string> matched;
        for (const std::string& field : record.fields) {
            if (field.size() > 1000) continue;
            if (std::string key = name_key(field); names_.contains(key)) matched.insert(std::move(key));
        }
        return matched.size();
    }

    /// How many names a header could be expected to match.
    [[nodiscard]] std::size_t possible(const SampleRecord& record) const {
        return std::min(record.filled(), columns_->size());
    }

    /// The earliest record with the most names, among those that are mostly names.
    [[nodiscard]] std::optional<std::size_t> clear_header(const Sample& sample) const {
        std::optional<std::size_t> best;
        std::size_t most = 0;
        for (std::size_t i = 0; i < std::min(sample.records.size(), most_title_rows) && options_->header != false;
             ++i) {
            const SampleRecord& record = sample.records[i];
            const std::size_t count = matches(record);
            // One name alone, among rows with more in them, is a title or a value.
            const bool lone = count == 1 && record.filled() == 1 && !trim(record.fields[0]).empty() &&
                              columns_->size() > 1 && sample.usual_width() > 1;
            if (count > most && 2 * count > possible(record) && !lone) std::tie(best, most) = std::pair(i, count);
        }
        return best;
    }

    [[nodiscard]] bool fits_by_position(const SampleRecord& record) const {
        for (std::size_t i = 0; i < std::min(record.fields.size(), columns_->size()); ++i) {
            if (record.fields[i] != options_->null_as && !could_be((*columns_)[i].type, record.fields[i])) return false;
        }
        return true;
    }

    /// Greater is likelier. Equal readings are both possible.
    [[nodiscard]] std::vector<std::size_t> merit(const Sample& sample) const {
        if (const auto header = clear_header(sample)) return {3, matches(sample.records[*header])};
        const auto full = [&](const SampleRecord& record) {
            const std::size_t width = record.fields.size();
            return width == columns_->size() || (width == columns_->size() + 1 && record.fields.back().empty());
        };
        const auto full_rows = static_cast<std::size_t>(std::ranges::count_if(sample.records, full));
        if (columns_->size() > 1 && 2 * full_rows >= sample.records.size() && full_rows > 0) {
            const auto fitting = std::ranges::count_if(
                sample.records, [&](const auto& row) { return full(row) && fits_by_position(row); });
            return {2, static_cast<std::size_t>(fitting), full_rows};
        }
        const std::size_t width = sample.usual_width();
        if (width > 1 && columns_->size() != 1) return {1, sample.count_of_width(width)};
        return {0};
    }

    /// Whether a few bad rows could account for the difference between two merits.
    [[nodiscard]] static bool are_close(const std::vector<std::size_t>& a, const std::vector<std::size_t>& b) {
        if (a[0] != b[0] || (a[0] != 1 && a[0] != 2)) return false;
        return a == b || (a[0] == 2 && std::min(a[1], b[1]) > 0 && 2 * std::min(a[1], b[1]) >= std::max(a[1], b[1]));
    }

    [[nodiscard]] Sample choose_delimiter(Dialect dialect) const {
        // Excel's way to say it.
        const bool declared =
            head_.size() > 5 && ascii_lower(head_.substr(0, 4)) == "sep=" && (head_[5] == '\r' || head_[5] == '\n');
        const char usual = dialect.delimiter;
        dialect.delimiter = options_->delimiter.value_or(declared && head_[4] != '"' ? head_[4] : usual);
        Sample best(head_, dialect);
        if (declared && !best.records.empty()) best.records.erase(best.records.begin());
        if (options_->delimiter || declared) return best;

        std::vector<std::size_t> best_merit = merit(best);
        std::optional<char> rival;
        for (const char delimiter : {',', ';', '\t', '|'}) {
            if (delimiter == usual || head_.find(delimiter) == std::string_view::npos) continue;
            dialect.delimiter = delimiter;
            Sample other(head_, dialect);
            const std::vector<std::size_t> other_merit = merit(other);
            // A format that names the tab gives it up only for a much better reading.
            const bool weak =
                other_merit[0] <= best_merit[0] || (other_merit[0] == 1 && other.records[0].fields.size() == 1);
            if (best.dialect.delimiter == '\t' && usual == '\t' && weak) continue;
            const bool close = are_close(best_merit, other_merit);
            if (other_merit > best_merit) {
                rival = close ? std::optional(best.dialect.delimiter) : std::nullopt;
                best = std::move(other);
                best_merit = other_merit;
            } else if (close) {
                rival = delimiter;
            }
        }
        if (rival) {
            throw Error(ErrorCode::input,
                        fmt::format("{}: the fields could be separated by {} or by {}", *input_,
                                    delimiter_name(best.dialect.delimiter), delimiter_name(*rival)),
                        "Say which with `delimiter`.");
        }
        return best;
    }

    [[noreturn]] void refuse_header(const Sample& sample, std::size_t record) const {
        throw Error(ErrorCode::input,
                    fmt::format("{}: line {} could be a header or a row", *input_, line_of(sample, record)),
                    "Say which with `header` or `no_header`.");
    }

    /// Whether a record above a header could be one of its rows, and so must not be taken for a title.
    [[nodiscard]] bool looks_like_row(const SampleRecord& record, const SampleRecord& header) const {
        if (record.fields.size() != header.fields.size()) return false;
        std::size_t fitting = 0;
        std::size_t misfits = 0;
        for (std::size_t i = 0; i < record.fields.size(); ++i) {
            const auto column = names_.find(name_key(header.fields[i]));
            const std::string& field = record.fields[i];
            if (column == names_.end() || column->second == Type(Kind::text) || field.empty() ||
                field == options_->null_as)
                continue;
            ++(could_be(column->second, field) ? fitting : misfits);
        }
        if (fitting + misfits > 0)
            return fitting >= misfits && (misfits == 0 || record.filled() == header.filled()) &&
                   (guess_kind(record.fields[0]) != Kind::text || 2 * record.filled() > header.filled());
        return 2 * record.filled() > header.filled();
    }

    /// The first record that is no title. A title starts with words, and leaves most of the width empty.
    [[nodiscard]] static std::size_t first_after_titles(const Sample& sample) {
        const std::size_t width = sample.usual_width();
        for (std::size_t i = 0; i < std::min(sample.records.size(), most_title_rows); ++i) {
            const SampleRecord& record = sample.records[i];
            const std::string_view first = trim(record.fields[0]);
            const bool wide = record.fields.size() + 1 >= width && record.fields.size() > width / 2;
            if (wide && (2 * record.filled() > width || (first.empty() && record.filled() + 1 >= width))) return i;
            if (wide && guess_kind(first) != Kind::text) return 0;
        }
        return 0;
    }

    [[nodiscard]] std::optional<std::size_t> find_header(const Sample& sample) const {
        if (options_->header == false) return std::nullopt;
        if (const std::optional<std::size_t> header = clear_header(sample)) {
            for (std::size_t i = 0; i < *header; ++i) {
                if (!looks_like_row(sample.records[i], sample.records[*header])) continue;
                if (options_->header) return i;
                throw Error(
                    ErrorCode::input,
                    fmt::format("{}: line {} looks like a header, but line {} above it like a row", *input_,
                                line_of(sample, *header), line_of(sample, i)),
                    "Remove the lines above the header, or say how the file starts with `header` or `no_header`.");
            }
            return header;
        }
        const std::size_t candidate = first_after_titles(sample);
        // A title over two columns, or a header over one whose values have a separator in them?
        if (columns_->empty() && candidate == 1 && sample.usual_width() == 2 && sample.records[0].fields.size() == 1 &&
            line_of(sample, 1) == line_of(sample, 0) + 1 && !options_->delimiter) {
            throw Error(ErrorCode::input,
                        fmt::format("{}: line 1 could be a title, or the header of one column", *input_),
                        "Give the `delimiter`: that of the two columns, or one that the file does not have.");
        }
        const SampleRecord& record = sample.records[candidate];
        const auto is_word = [](const std::string& field) { return guess_kind(trim(field)) == Kind::text; };
        const bool words = std::ranges::all_of(record.fields, is_word);
        if (options_->header) return words ? candidate : 0;
        if (columns_->empty()) {
            if (words) return candidate;
            context_->log(LogLevel::warning,
                          fmt::format("{}: line {} is not all words, so it is taken for a row; `header` says otherwise",
                                      *input_, line_of(sample, 0)));
            return std::nullopt;
        }
        const std::size_t count = matches(record);
        if (count == 0) return std::nullopt;
        if (!fits_by_position(record)) return candidate;
        if (2 * count == possible(record) || (words && record.fields.size() != columns_->size()))
            refuse_header(sample, candidate);
        context_->log(
            LogLevel::warning,
            fmt::format("{}: line {} has a column's name in it, but is taken for a row; `header` says otherwise",
                        *input_, line_of(sample, candidate)));
        return std::nullopt;
    }

    /// Whether every record from `first` on has one field more than `width`, and that empty.
    [[nodiscard]] static bool all_trail(const Sample& sample, std::size_t first, std::size_t width) {
        const auto rows = std::span(sample.records).subspan(first);
        const auto trails = [&](const SampleRecord& row) {
            return row.fields.size() == width + 1 && row.fields.back().empty();
        };
        const auto filled = [&](const SampleRecord& row) {
            return row.fields.size() == width + 1 && !row.fields.back().empty();
        };
        const auto count = static_cast<std::size_t>(std::ranges::count_if(rows, trails));
        return 2 * count > rows.size() && std::ranges::none_of(rows, filled);
    }

    void name_fields(const Sample& sample, std::size_t header, Recognised& found) const {
        std::vector<std::string> names = sample.records[header].fields;
        const bool last_unnamed = names.size() > 1 && trim(names.back()).empty();
        if (last_unnamed &&
            (all_trail(sample, header, names.size() - 1) || sample.usual_width(header + 1) + 1 == names.size()))
            names.pop_back();
        found.layout.trailing_delimiter =
            names.size() < sample.records[header].fields.size() || all_trail(sample, header + 1, names.size());
        std::vector<Field> fields;
        for (const std::string& name : names) {
            fields.push_back(
                {.name = trim(name).empty() ? fmt::format("unnamed_{}", fields.size() + 1) : std::string(trim(name))});
        }
        found.layout.schema = Schema(std::move(fields));
        found.data_start = sample.records[header].end;
        found.has_header = true;
        if (header > 0) {
            context_->log(LogLevel::info, fmt::format("{}: the header is on line {}; the lines above it are not loaded",
                                                      *input_, line_of(sample, header)));
        }
        const auto spaced = [](const SampleRecord& record) {
            return record.fields.size() > 1 && std::all_of(record.fields.begin() + 1, record.fields.end(),
                                                           [](const auto& field) { return field.starts_with(' '); });
        };
        if (!options_->trim && spaced(sample.records[header]) && spaced(sample.records.back())) {
            context_->log(
                LogLevel::warning,
                fmt::format("{}: a space follows each separator, and text columns keep it; `trim` drops it", *input_));
        }
    }

    void number_fields(const Sample& sample, Recognised& found) const {
        std::size_t width = sample.usual_width();
        if (!columns_->empty() && all_trail(sample, 0, columns_->size())) {
            found.layout.trailing_delimiter = true;
            width = columns_->size();
        } else if (!columns_->empty() && sample.count_of_width(columns_->size()) > 0) {
            width = columns_->size();
        }
        std::vector<Field> fields(width);
        for (std::size_t i = 0; i < width; ++i) fields[i].name = fmt::format("c{}", i + 1);
        found.layout.schema = Schema(std::move(fields), Match::by_position);
        if (ascii_lower(head_.substr(0, 4)) == "sep=" && sample.records.front().start > 0)
            found.data_start = sample.records.front().start;
    }

    std::string_view head_;
    const std::string* input_;
    const FileOptions* options_;
    const SourceContext* context_;
    const std::vector<Field>* columns_;
    std::map<std::string, Type> names_;
};

}  // namespace

Recognised recognise(std::string_view head, const std::string& input, Dialect dialect, const FileOptions& options,
                     const SourceContext& context) {
    return Recogniser(head, input, options, context).run(dialect);
}

}  // namespace headrace
