#include "formats/totals.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/strings.hpp"
#include "formats/sample.hpp"
#include "values/numbers.hpp"
#include "values/value_format.hpp"
#include "values/written_number.hpp"

namespace headrace {
namespace {

constexpr auto total_labels = std::to_array<std::string_view>(
    {"total",         "totals",      "grand total",    "subtotal",  "sub-total", "sum",    "summe",
     "gesamt",        "gesamtsumme", "gesamtergebnis", "insgesamt", "totaal",    "totale", "total général",
     "total general", "suma",        "Итого",          "Всего",     "合计",      "总计",   "合計"});

bool is_total_label(std::string_view text) {
    text = trim(text, " *:");
    return std::ranges::any_of(total_labels, [&](std::string_view label) { return equal_in_any_case(text, label); });
}

/// Also "East Total" and "Total for 2024", which count only if their sums are right.
bool has_total_word(std::string_view text) {
    return is_total_label(text) || is_total_label(text.substr(0, text.find(' '))) ||
           is_total_label(text.substr(text.rfind(' ') + 1));
}

/// A number, and how far from the truth it may have been rounded.
struct Amount {
    double value = 0;
    double rounding = 0;
};

std::optional<Amount> amount_in(const Column& column, std::size_t row, const Spelling& spelling) {
    const std::optional<WrittenNumber> number = column.is_null(row) ? std::nullopt : read_number(column.text(row));
    if (!number) return std::nullopt;
    const std::optional<std::string>& plain =
        spelling.decimal_mark == DecimalMark::comma ? number->with_comma : number->with_point;
    Amount amount;
    if (!plain || !parse_float(*plain, amount.value)) return std::nullopt;
    if (const std::size_t point = plain->find('.'); point != std::string::npos)
        amount.rounding = 0.5 * std::pow(10.0, -static_cast<double>(plain->size() - point - 1));
    return amount;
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
        if (!read_number(column.text(row))) return RowLabel::other;
    }
    const Column& first = batch.column(0);
    return first.is_null(row) || trim(first.text(row)).empty() ? RowLabel::none : RowLabel::other;
}

/// The line of the last row that has a number, if its label lets it be a total. Notes may follow it.
std::optional<std::uint64_t> last_candidate(std::span<const Batch> rows) {
    constexpr std::size_t most_notes = 20;
    std::size_t notes = 0;
    for (auto batch = rows.rbegin(); batch != rows.rend(); ++batch) {
        for (std::size_t row = batch->size(); row-- > 0;) {
            const auto has_number = [&](const Column& column) {
                return !column.is_null(row) && read_number(column.text(row));
            };
            if (std::ranges::any_of(batch->columns(), has_number))
                return label_of(*batch, row) != RowLabel::other ? std::optional(batch->line(row)) : std::nullopt;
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

bool has_total_label(std::span<const Batch> rows) {
    constexpr std::size_t label_columns = 3;
    for (const Batch& batch : rows) {
        for (const Column& column : std::span(batch.columns()).first(std::min(label_columns, batch.columns().size()))) {
            for (std::size_t row = 0; row < column.size(); ++row) {
                if (!column.is_null(row) && equal_in_any_case(column.text(row), "total")) return true;
            }
        }
    }
    return false;
}

bool looks_like_totals(std::string_view line, const Dialect& dialect) {
    const auto is_in_line = [&](std::string_view label) {
        return line.find(label.substr(1, 3)) != std::string_view::npos;
    };
    if (std::ranges::none_of(total_labels, is_in_line) && line.find("OTAL") == std::string_view::npos) return false;
    const Sample sample(line, dialect);
    if (sample.records.size() != 1) return false;
    std::size_t labels = 0;
    std::size_t numbers = 0;
    for (const std::string& field : sample.records[0].fields) {
        if (numbers == 0 && is_total_label(field)) {
            ++labels;
        } else if (read_number(trim(field, " %"))) {
            ++numbers;
        } else if (!is_null_word(field)) {
            return false;
        }
    }
    return labels > 0 && numbers > 0;
}

}  // namespace headrace
