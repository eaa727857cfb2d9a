#include "formats/csv/totals.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <ranges>
#include <vector>

#include "base/buffer.hpp"
#include "base/strings.hpp"
#include "data/values/numbers.hpp"
#include "data/values/value_format.hpp"
#include "data/values/written_number.hpp"
#include "formats/csv/sample.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_notes = 20;
constexpr auto total_labels = std::to_array<std::string_view>(
    {"total",         "totals",      "grand total",    "subtotal",  "sub-total", "sum",        "summe",
     "gesamt",        "gesamtsumme", "gesamtergebnis", "insgesamt", "totaal",    "totale",     "total général",
     "total general", "suma",        "Итого",          "Всего",     "合计",      "总计",       "合計",
     "eindtotaal",    "totalsum",    "totalt",         "summa",     "i alt",     "yhteensä",   "razem",
     "celkem",        "összesen",    "végösszeg",      "toplam",    "totales",   "total geral"});

bool is_total_label(std::string_view text) {
    text = trim(text, " *:");
    return std::ranges::any_of(total_labels, [&](std::string_view label) { return equal_in_any_case(text, label); });
}

/// Also "East Total" and "Total for 2024", which count only if their sums are right.
bool has_total_word(std::string_view text) {
    // These are how pandas and SAP label theirs.
    return text == "All" || (!text.empty() && trim(text, "* ").empty()) || is_total_label(text) ||
           is_total_label(text.substr(0, text.find(' '))) || is_total_label(text.substr(text.rfind(' ') + 1));
}

/// A number, and how far from the truth it may have been rounded.
struct Amount {
    double value = 0;
    double rounding = 0;
};

std::optional<Amount> amount_of(std::string_view text, const Spelling& spelling) {
    const std::optional<WrittenNumber> number = read_number(text);
    if (!number) return std::nullopt;
    const std::optional<std::string>& plain =
        spelling.decimal_mark == DecimalMark::comma ? number->with_comma : number->with_point;
    Amount amount;
    if (!plain || !parse_float(*plain, amount.value)) return std::nullopt;
    if (const std::size_t point = plain->find('.'); point != std::string::npos)
        amount.rounding = 0.5 * std::pow(10.0, -static_cast<double>(plain->size() - point - 1));
    return amount;
}

std::optional<Amount> amount_in(const Column& column, std::size_t row, const Spelling& spelling) {
    return column.is_null(row) ? std::nullopt : amount_of(column.text(row), spelling);
}

/// The sums of some rows, column by column.
class Sums {
public:
    explicit Sums(const Schema& schema) : schema_(&schema), sums_(schema.size()), terms_(schema.size()) {}

    void add(const Batch& batch, std::size_t row) {
        for (std::size_t i = 0; i < sums_.size(); ++i) {
            const std::optional<Amount> amount = amount_in(batch.column(i), row, (*schema_)[i].spelling);
            if (!amount) continue;
            sums_[i].value += amount->value;
            sums_[i].rounding += amount->rounding * amount->rounding;
            terms_[i] += amount->value != 0 ? 1U : 0U;
        }
    }

    struct Match {
        std::size_t right = 0;
        std::size_t wrong = 0;
    };

    /// How many of a row's numbers are these sums. A sum of fewer than `least_terms` values shows nothing.
    [[nodiscard]] Match compare(const Batch& batch, std::size_t row, std::size_t least_terms) const {
        Match match;
        for (std::size_t i = 0; i < sums_.size(); ++i) {
            const std::optional<Amount> amount = amount_in(batch.column(i), row, (*schema_)[i].spelling);
            if (!amount) continue;
            const double slack =
                amount->rounding + (2 * std::sqrt(sums_[i].rounding)) + (1e-9 * std::abs(amount->value));
            if (std::abs(amount->value - sums_[i].value) > slack) {
                ++match.wrong;
            } else if (terms_[i] >= least_terms) {
                ++match.right;
            }
        }
        return match;
    }

private:
    const Schema* schema_;
    std::vector<Amount> sums_;  ///< With the squares of the roundings, which partly cancel each other.
    std::vector<std::size_t> terms_;
};

enum class RowLabel { none, total, other };

/// Goes by the first field that has words.
RowLabel label_of(const Batch& batch, std::size_t row) {
    for (const Column& column : batch.columns()) {
        if (column.is_null(row) || is_null_word(column.text(row))) continue;
        if (has_total_word(column.text(row))) return RowLabel::total;
        if (!read_number(column.text(row))) break;
    }
    const Column& first = batch.column(0);
    return first.is_null(row) || is_null_word(first.text(row)) ? RowLabel::none : RowLabel::other;
}

/// The line of the last row that has a number, if its label lets it be a total. Notes may follow it.
std::optional<std::uint64_t> last_candidate(std::span<const Batch> rows) {
    std::size_t notes = 0;
    for (const Batch& batch : std::views::reverse(rows)) {
        for (std::size_t row = batch.size(); row-- > 0;) {
            const auto has_number = [&](const Column& column) {
                return !column.is_null(row) && read_number(column.text(row));
            };
            if (std::ranges::any_of(batch.columns(), has_number))
                return label_of(batch, row) != RowLabel::other ? std::optional(batch.line(row)) : std::nullopt;
            if (++notes > most_notes) return std::nullopt;
        }
    }
    return std::nullopt;
}

}  // namespace

std::set<std::uint64_t> find_totals(std::span<const Batch> rows, const Schema& schema) {
    const std::optional<std::uint64_t> last = last_candidate(rows);
    std::set<std::uint64_t> lines;
    if (!last) return lines;
    Sums all(schema);
    Sums group(schema);
    bool every_row_has_label = true;
    bool every_label_is_total = true;
    for (const Batch& batch : rows) {
        for (std::size_t row = 0; row < batch.size(); ++row) {
            const RowLabel label = label_of(batch, row);
            bool is_total = false;
            if (label == RowLabel::total) {
                // Beside the sums there may be averages and shares.
                const auto fits = [&](const Sums& sums) {
                    const Sums::Match of_one = sums.compare(batch, row, 1);
                    return sums.compare(batch, row, 2).right > 0 || (of_one.right > 0 && of_one.wrong == 0);
                };
                is_total = fits(all) || fits(group);
            } else if (label == RowLabel::none && batch.line(row) == last && every_row_has_label) {
                const Sums::Match match = all.compare(batch, row, 2);
                is_total = match.wrong == 0 && (match.right > 1 || all.compare(batch, row, 3).right > 0);
            }
            every_row_has_label = every_row_has_label && label != RowLabel::none;
            every_label_is_total = every_label_is_total && label == RowLabel::total;
            if (is_total) {
                lines.insert(batch.line(row));
                group = Sums(schema);
            } else {
                all.add(batch, row);
                group.add(batch, row);
            }
        }
    }
    if (!lines.contains(*last) || every_label_is_total) lines.clear();
    return lines;
}

LastRowCheck::LastRowCheck(std::span<const Batch> first_rows, const Schema& schema)
    : schema_(schema), largest_(schema.size()) {
    constexpr std::size_t rows_measured = 200;
    constexpr std::size_t label_columns = 3;
    for (const Batch& batch : first_rows) {
        for (const Column& column : std::span(batch.columns()).first(std::min(label_columns, batch.columns().size()))) {
            for (std::size_t row = 0; row < column.size(); ++row) {
                const bool is_blank = column.is_null(row) || is_null_word(column.text(row));
                label_is_a_value_ |= !is_blank && equal_in_any_case(column.text(row), "total");
                every_row_has_label_ &= !is_blank || &column != &batch.column(0);
            }
        }
    }
    for (std::size_t i = 0; i < largest_.size() && !first_rows.empty(); ++i) {
        const Column& column = first_rows.front().column(i);
        bool rises = true;
        for (std::size_t row = 0; row < std::min(column.size(), rows_measured); ++row) {
            const std::optional<Amount> amount = amount_in(column, row, schema[i].spelling);
            if (!amount && !column.is_null(row) && !is_null_word(column.text(row))) break;
            if (!amount) continue;
            rises = rises && std::abs(amount->value) > largest_[i];
            largest_[i] = std::max(largest_[i], std::abs(amount->value));
        }
        if (rises) largest_[i] = 0;
    }
}

/// Empty unless the line has a row's fields, and a number among them.
std::vector<std::string> LastRowCheck::fields_of_row(std::string_view line, const Dialect& dialect) const {
    Buffer padded;
    padded.append(line);
    padded.append({&dialect.newline, 1});
    Sample sample(padded.view(), dialect);
    const auto is_number = [](const std::string& field) { return read_number(trim(field, " %")).has_value(); };
    const bool is_row = sample.records.size() == 1 && sample.records[0].fields.size() >= schema_.size() &&
                        std::ranges::any_of(sample.records[0].fields, is_number);
    return is_row ? std::move(sample.records[0].fields) : std::vector<std::string>();
}

bool LastRowCheck::is_totals(const std::vector<std::string>& fields) const {
    constexpr double far_beyond = 100;
    const auto is_word = [](const std::string& field) {
        return !is_null_word(field) && !read_number(trim(field, " %"));
    };
    const auto label = std::ranges::find_if(fields, is_word);
    const bool says_total = label != fields.end() && has_total_word(*label) && !label_is_a_value_;
    if (says_total && is_total_label(*label) && std::all_of(fields.begin(), label, is_null_word) &&
        std::all_of(label, fields.end(), [&](const auto& field) { return !is_word(field) || is_total_label(field); }))
        return true;
    if (!says_total && !(every_row_has_label_ && is_null_word(fields[0]))) return false;
    for (std::size_t i = 0; i < largest_.size(); ++i) {
        const std::optional<Amount> amount = amount_of(fields[i], schema_[i].spelling);
        if (amount && largest_[i] > 0 && std::abs(amount->value) > far_beyond * largest_[i]) return true;
    }
    return false;
}

std::optional<std::size_t> LastRowCheck::totals_at_end(std::string_view text, const Dialect& dialect) const {
    const std::string filler = dialect.delimiter + "\r\n\x1A";
    for (std::size_t notes = 0; notes <= most_notes; ++notes) {
        const std::size_t content = text.find_last_not_of(filler);
        if (content == std::string_view::npos) break;
        const std::size_t start = text.rfind(dialect.newline, content) + 1;
        const std::string_view line = text.substr(start, text.find(dialect.newline, content) - start);
        const std::vector<std::string> fields = fields_of_row(line, dialect);
        if (!fields.empty()) return is_totals(fields) ? std::optional(start) : std::nullopt;
        text = text.substr(0, start);
    }
    return std::nullopt;
}

bool LastRowCheck::has_only_notes(std::string_view text, const Dialect& dialect) const {
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find(dialect.newline));
        if (std::ranges::any_of(line, is_digit) && !fields_of_row(line, dialect).empty()) return false;
        text.remove_prefix(std::min(line.size() + 1, text.size()));
    }
    return true;
}

}  // namespace headrace
