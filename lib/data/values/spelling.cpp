#include "data/values/spelling.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "data/values/value_format.hpp"
#include "data/values/written_number.hpp"
#include "data/values/written_time.hpp"
#include "data/values/written_zone.hpp"

namespace headrace {
namespace {

constexpr std::size_t words_that_settle = 50;

/// A few values against the rest are bad rows. More mean that the field has been put together from several sources.
bool is_mixture(std::size_t against, std::size_t all) {
    return against > 0 && 10 * against >= all;
}

}  // namespace

void SpellingEvidence::add(std::string_view text) {
    if (is_null_word(text)) return;
    ++values_;
    if (!add_number(text) && !add_date(text)) ++words_;
}

bool SpellingEvidence::add_number(std::string_view text) {
    if (is_plain_number(text, 0)) {
        ++bare_integers_;
        hundreds_ += trim(text, "-").size() == 3 ? 1U : 0U;
        // Eight digits may be a date that ends in its year. Six never settle an order.
        if (text.size() == 8) add_date(text);
        return true;
    }
    if (is_plain_number(text, 1) && text.size() - text.find('.') != 4) return ++points_ > 0;
    const std::optional<WrittenNumber> number = read_number(text);
    if (!number) return false;
    if (!number->currency.empty()) ++currencies_[std::string(number->currency)];
    if (!number->with_comma || !number->with_point) {
        ++(number->with_point ? points_ : commas_);
    } else if (!number->has_two_values()) {
        ++bare_integers_;
        hundreds_ += trim(*number->with_point, "-").size() == 3 ? 1U : 0U;
    } else if (text.find(',') == std::string_view::npos) {
        ++either_with_point_;
        has_padded_point_ |= number->with_point->ends_with('0');
    } else if (number->currency == "$" || number->currency == "£") {
        // These are written with a decimal point, and have no third decimal.
        ++points_;
    } else {
        ++either_with_comma_;
        has_padded_comma_ |= number->with_point->ends_with('0');
        has_true_fraction_ |= !number->with_point->ends_with("000");
    }
    return true;
}

bool SpellingEvidence::add_date(std::string_view text) {
    text = trim(text);
    if (text.empty() || (!is_digit(text[0]) && text.find(' ') == std::string_view::npos)) return false;
    if (text.size() > 4 && text[4] == '-' && is_digit(text[2]) && is_digit(text[1])) return false;
    const std::optional<std::string> rezoned = with_plain_zone(text, {}, false);
    const std::optional<WrittenTime> time = read_time(rezoned ? *rezoned : text);
    if (!time || !time->order_matters) return time.has_value();
    const std::optional<std::int32_t> sole = time->day(DateOrder::unknown);
    const bool only_year_first = !time->day(DateOrder::dmy) && !time->day(DateOrder::mdy);
    // A mistyped day, as in 31/04/24, must not make the year come first.
    if (only_year_first && !sole) return true;
    has_leading_year_ |= only_year_first;
    ++ordered_dates_;
    ambiguous_dates_ += sole ? 0U : 1U;
    for (std::size_t order = 1; order < misfits_.size(); ++order) misfits_.at(order) += time->days.at(order) ? 0U : 1U;
    return true;
}

bool SpellingEvidence::is_words() const {
    return words_ >= words_that_settle && words_ == values_;
}

bool SpellingEvidence::is_open(Kind wanted) const {
    if (wanted == Kind::date || wanted == Kind::timestamp || wanted == Kind::timestamptz)
        return ambiguous_dates_ > 0 && own_spelling().date_order == DateOrder::unknown;
    const bool is_number = wanted >= Kind::int16 && wanted <= Kind::decimal;
    return is_number && either_with_comma_ > 0 && points_ + commas_ == 0;
}

Spelling SpellingEvidence::own_spelling() const {
    Spelling spelling{.sampled = true};
    if (!currencies_.empty())
        spelling.currency =
            std::ranges::max_element(currencies_, {}, [](const auto& sign) { return sign.second; })->first;
    if (points_ + commas_ > 0) {
        spelling.decimal_mark = commas_ > points_ ? DecimalMark::comma : DecimalMark::point;
        spelling.own_decimal_mark = true;
        spelling.mixed = is_mixture(std::min(points_, commas_), points_ + commas_);
    } else if (ordered_dates_ > 0) {
        const auto* best = std::min_element(misfits_.begin() + 1, misfits_.end());
        const auto order = static_cast<DateOrder>(best - misfits_.begin());
        if (std::count(misfits_.begin() + 1, misfits_.end(), *best) == 1 &&
            (order != DateOrder::ymd || has_leading_year_))
            spelling.date_order = order;
        spelling.mixed = is_mixture(*best, ordered_dates_ - ambiguous_dates_);
    }
    return spelling;
}

std::vector<Spelling> SpellingEvidence::weigh(std::span<const SpellingEvidence> fields, bool semicolons) {
    std::vector<Spelling> spellings;
    bool has_points = false;
    bool has_commas = false;
    for (const SpellingEvidence& field : fields) {
        const Spelling& own = spellings.emplace_back(field.own_spelling());
        if (10 * field.words_ > field.values_) continue;
        has_points |= own.decimal_mark == DecimalMark::point;
        has_commas |= own.decimal_mark == DecimalMark::comma;
    }
    for (std::size_t i = 0; i < fields.size(); ++i) {
        const SpellingEvidence& field = fields[i];
        Spelling& spelling = spellings[i];
        if (spelling.own_decimal_mark || field.ordered_dates_ > 0) continue;
        // A writer that pads 1.2 to 1.200 would not leave 800 bare, and the same goes for 1,200.
        const bool looks_grouped = semicolons && !has_points && field.has_padded_point_ && field.bare_integers_ > 0;
        if (has_points && has_commas) {
            spelling.mixed = field.either_with_point_ + field.either_with_comma_ > 0;
        } else if (has_commas || looks_grouped) {
            spelling.decimal_mark = DecimalMark::comma;
        } else if (has_points || (!semicolons && field.has_padded_comma_ && field.bare_integers_ > 0)) {
            spelling.decimal_mark = DecimalMark::point;
        } else {
            // Fractions do not look like 1.250 €, nor like a column in which only the numbers below 1000 have no point.
            const bool points_may_group =
                field.either_with_point_ > 0 && std::ranges::any_of(field.currencies_, [](const auto& sign) {
                    return sign.first != "$" && sign.first != "US$" && sign.first != "USD" && sign.first != "£" &&
                           sign.first != "GBP";
                });
            spelling.mixed = points_may_group || (field.either_with_point_ >= 5 && field.hundreds_ >= 2) ||
                             (field.either_with_comma_ > 0 && field.either_with_point_ > 0) ||
                             (semicolons && field.either_with_comma_ > 0 && !field.has_true_fraction_);
        }
    }
    return spellings;
}

}  // namespace headrace
