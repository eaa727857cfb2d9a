#include "data/values/guess.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "data/values/datetime.hpp"
#include "data/values/json.hpp"
#include "data/values/numbers.hpp"
#include "data/values/written_number.hpp"
#include "data/values/written_time.hpp"
#include "data/values/written_zone.hpp"

namespace headrace {
namespace {

/// SQL Server writes seven. Rounding away more than that would lose what tells one value from the next.
constexpr std::size_t most_second_digits = 7;

std::optional<Kind> guess_number(std::string_view text) {
    LongDecimal number;
    if (!parse_long_decimal(text, number)) return std::nullopt;
    // Leading zeros and plus signs belong to codes and telephone numbers, and 12E3 is more often a code too.
    const bool has_point = text.find('.') != std::string_view::npos;
    const bool has_exponent = text.find_first_of("eE") != std::string_view::npos;
    const bool signed_exponent = text.find_first_of("+-", 1) != std::string_view::npos;
    if ((text[0] == '+' && !has_point) || (number.whole.size() > 1 && number.whole[0] == '0')) return Kind::text;
    if (has_point && number.fraction.empty()) return Kind::text;
    if (has_exponent && !has_point && !signed_exponent) return Kind::text;
    if (has_point || has_exponent) return Kind::decimal;
    std::int64_t integer = 0;
    return number.whole.size() < 19 || parse_int(PaddedCopy(text).text(), integer) ? Kind::int64 : Kind::decimal;
}

/// Whether a number with marks is more likely something else: a footnote's (1), a phone's 555 123, or an IP address.
bool is_number_lookalike(std::string_view text, const WrittenNumber& number, const ValueFormat& format) {
    if (!number.currency.empty()) return false;
    const auto count = [&](char c) { return std::ranges::count(text, c); };
    if (count(',') == 0 && count('.') == 3) return true;
    const bool is_bare = text.find_first_of(".,") == std::string_view::npos;
    return is_bare && (number.accounting_sign || count(' ') > 0) && !format.mark_is_certain;
}

Kind guess_clock(std::string_view clock) {
    const std::size_t point = clock.find('.');
    if (point == std::string_view::npos || clock.size() - point - 1 <= most_second_digits) return Kind::time;
    throw AmbiguousValue(fmt::format("{} is finer than the microseconds that PostgreSQL keeps", in_quotes(clock)), "");
}

std::optional<Kind> guess_time(std::string_view text, const ValueFormat& format) {
    if (text.size() < 6 || std::ranges::none_of(text, is_digit)) return std::nullopt;
    // 10:30 may as well be minutes and seconds, or a score.
    if (const std::optional<std::string> clock = read_clock(text))
        return std::ranges::count(text, ':') >= 2 || is_letter(text.back()) ? guess_clock(*clock) : Kind::text;
    const std::optional<std::string> rezoned = with_plain_zone(text, {}, false);
    const std::optional<WrittenTime> time = read_time(rezoned ? *rezoned : text);
    if (!time || time->only_digits || (!time->zone.empty() && !is_plain_zone(time->zone))) return std::nullopt;
    // Versions and codes look like dates too.
    if (time->clock.empty() && time->short_year && !format.order_is_given && text.find('/') == std::string_view::npos &&
        std::ranges::none_of(text, is_letter))
        return std::nullopt;
    (void)plain_time(text, format, true);
    if (time->short_year && !format.order_is_given) {
        throw AmbiguousValue(
            fmt::format("{} does not say its century", in_quotes(text)),
            fmt::format("To read 70 to 99 as 19xx and the other years as 20xx, use {}.",
                        format.as_option(name_of(format.order == DateOrder::unknown ? DateOrder::dmy : format.order))));
    }
    if (time->clock.empty()) return Kind::date;
    (void)guess_clock(time->clock);
    return time->zone.empty() ? Kind::timestamp : Kind::timestamptz;
}

}  // namespace

Kind guess_kind(std::string_view text) {
    if (const std::optional<Kind> number = guess_number(text)) return *number;
    std::int32_t days = 0;
    std::int64_t micros = 0;
    ParsedTimestamp stamp;
    std::array<char, 16> uuid{};
    const bool dated = text.size() >= 10 && text[4] == '-' && text[7] == '-';
    if (dated && parse_date(text, days)) return Kind::date;
    if (dated && parse_timestamp(text, stamp)) return stamp.offset ? Kind::timestamptz : Kind::timestamp;
    if (text.size() >= 8 && parse_time(text, micros)) return Kind::time;
    if (text.size() == 36 && parse_uuid(text, uuid.data())) return Kind::uuid;
    return equal_in_any_case(text, "true") || equal_in_any_case(text, "false") ? Kind::boolean : Kind::text;
}

std::optional<Kind> guess_kind(std::string_view text, const ValueFormat& format) {
    if (format.raw) return guess_kind(text);
    if (is_null_word(text)) return std::nullopt;
    if (format.epoch_is_own) return Kind::timestamptz;
    if (!format.pattern.empty()) return kind_of_pattern(format.pattern);
    text = trim(text);
    if (format.order_is_own && is_plain_number(text, 0) && read_time(text)) return Kind::date;
    const Kind plain = guess_kind(text);
    const bool reads_plainly = format.mark != DecimalMark::comma && !format.marks_are_mixed;
    if (plain != Kind::text && (plain != Kind::decimal || reads_plainly)) return plain;

    if (const std::optional<WrittenNumber> number = read_number(text)) {
        if (is_number_lookalike(text, *number, format)) return Kind::text;
        return guess_kind(plain_number(text, format, false).value_or(std::string(text)));
    }
    if (const std::optional<Kind> time = guess_time(text, format)) return time;
    // A single byte, as in 0x1F, is more often a number.
    if (text.size() >= 6 && text.size() % 2 == 0 && plain_bytes(text)) return Kind::bytes;
    return text.starts_with('[') && is_json(text) && text.find("\\u0000") == std::string_view::npos ? Kind::json
                                                                                                    : Kind::text;
}

Kind common_kind(Kind a, Kind b) {
    if (a == b) return a;
    const auto [low, high] = std::minmax(a, b);
    if (low == Kind::int64 && high == Kind::decimal) return Kind::decimal;
    if (low >= Kind::int64 && high <= Kind::decimal) return Kind::float64;
    if (low == Kind::date && high == Kind::timestamp) return Kind::timestamp;
    return Kind::text;
}

bool is_bare_power_of_ten(std::string_view text) {
    const std::size_t at = text.find_first_of("eE");
    LongDecimal number;
    return at != std::string_view::npos && guess_kind(text.substr(0, at)) == Kind::int64 &&
           parse_long_decimal(text, number);
}

}  // namespace headrace
