#include "values/guess.hpp"

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "values/datetime.hpp"
#include "values/numbers.hpp"

namespace headrace {
namespace {

std::optional<Kind> guess_number(std::string_view text) {
    LongDecimal number;
    if (!parse_long_decimal(text, number)) return std::nullopt;
    // Leading zeros and plus signs belong to codes and telephone numbers, and 12E3 is more often a code too.
    const bool has_point = text.find('.') != std::string_view::npos;
    const bool has_exponent = text.find_first_of("eE") != std::string_view::npos;
    const bool signed_exponent = text.find_first_of("+-", 1) != std::string_view::npos;
    if (text[0] == '+' || (number.whole.size() > 1 && number.whole[0] == '0')) return Kind::text;
    if (has_point && number.fraction.empty()) return Kind::text;
    if (has_exponent && !has_point && !signed_exponent) return Kind::text;
    std::int64_t integer = 0;
    return parse_int(PaddedCopy(text).text(), integer) ? Kind::int64 : Kind::decimal;
}

}  // namespace

Kind guess_kind(std::string_view text, DayMonth order) {
    if (const std::optional<Kind> number = guess_number(text)) return *number;
    std::int32_t days = 0;
    std::int64_t micros = 0;
    ParsedTimestamp stamp;
    std::array<char, 16> uuid{};
    const bool dated = order != DayMonth::neither || (text.size() >= 10 && text[4] == '-' && text[7] == '-');
    if (dated && parse_date(text, days, order)) return Kind::date;
    if (dated && parse_timestamp(text, stamp, order)) return stamp.offset ? Kind::timestamptz : Kind::timestamp;
    if (text.size() >= 8 && parse_time(text, micros)) return Kind::time;
    if (text.size() == 36 && parse_uuid(text, uuid.data())) return Kind::uuid;
    if (text.size() <= 5 && (ascii_lower(text) == "true" || ascii_lower(text) == "false")) return Kind::boolean;
    return Kind::text;
}

Kind common_kind(Kind a, Kind b) {
    if (a == b) return a;
    const auto [low, high] = std::minmax(a, b);
    if (low == Kind::int64 && high == Kind::decimal) return Kind::decimal;
    if (low == Kind::date && high == Kind::timestamp) return Kind::timestamp;
    return Kind::text;
}

}  // namespace headrace
