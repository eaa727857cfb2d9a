#include "data/values/value_format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/strings.hpp"
#include "data/values/datetime.hpp"
#include "data/values/numbers.hpp"
#include "data/values/written_number.hpp"
#include "data/values/written_time.hpp"
#include "data/values/written_zone.hpp"
#include "headrace/error.hpp"

namespace headrace {
namespace {

[[noreturn]] void refuse_two_numbers(std::string_view text, const ValueFormat& format) {
    const bool has_comma = text.find(',') != std::string_view::npos;
    throw AmbiguousValue(
        fmt::format("the {} in {} could mark thousands or decimals", has_comma ? "comma" : "point", in_quotes(text)),
        fmt::format(
            "If numbers are written as 1.234,5, use {}; if as 1,234.5, use {}.",
            format.mark_is_given || format.marks_are_mixed ? format.as_option("decimal-comma") : "`decimal_comma`",
            format.as_option("decimal-point")));
}

[[noreturn]] void refuse_other_mark(std::string_view text, const ValueFormat& format) {
    if (format.mark == DecimalMark::unknown) {
        throw AmbiguousValue(
            fmt::format("{} is a number only if the comma marks decimals, and no earlier value shows that",
                        in_quotes(text)),
            "If numbers are written as 1.234,5, use `decimal_comma`.");
    }
    const bool comma = format.mark == DecimalMark::comma;
    throw AmbiguousValue(
        fmt::format("{} is not a number in this column, where the {} marks decimals", in_quotes(text),
                    comma ? "comma" : "point"),
        fmt::format("Correct the row or, if the column's numbers are written as {}, use {}.",
                    comma ? "1,234.5" : "1.234,5", format.as_option(comma ? "decimal-point" : "decimal-comma")));
}

/// Chooses between the two readings of a number.
const std::string& chosen_reading(std::string_view text, const WrittenNumber& number, const ValueFormat& format,
                                  bool integer) {
    using enum ValueFormat::PlainNumbers;
    const bool has_comma = text.find(',') != std::string_view::npos;
    if (number.with_point && number.with_comma == number.with_point) return *number.with_point;
    if (number.has_two_values() && format.marks_are_mixed) refuse_two_numbers(text, format);
    if (format.mark == DecimalMark::comma) {
        const bool is_plain = number.with_point && !has_comma;
        if (is_plain && (format.plain_numbers == always || (format.plain_numbers != refused && !number.with_comma)))
            return *number.with_point;
        if (!number.with_comma) refuse_other_mark(text, format);
        if (is_plain && !format.mark_is_certain && !(integer && format.mark_is_given)) refuse_two_numbers(text, format);
        return *number.with_comma;
    }
    if (!number.with_point) refuse_other_mark(text, format);
    // Of the two readings of 1,200, only one is an integer. 1.200 is as the server reads it, which an integer is not.
    const bool is_settled = has_comma ? integer : !integer || format.plain_numbers == always;
    if (format.mark == DecimalMark::unknown && number.with_comma && !is_settled) refuse_two_numbers(text, format);
    return *number.with_point;
}

[[noreturn]] void refuse_date(std::string_view text, const ValueFormat& format, const WrittenTime& time) {
    const auto as_option = [&](DateOrder order) {
        const bool is_general = format.order == DateOrder::unknown && !format.order_is_given;
        return is_general ? fmt::format("`date_order` \"{}\"", name_of(order)) : format.as_option(name_of(order));
    };
    std::string options;
    for (const DateOrder order : {DateOrder::dmy, DateOrder::mdy, DateOrder::ymd}) {
        if (time.day(order)) options += (options.empty() ? "" : " or ") + as_option(order);
    }
    if (format.order != DateOrder::unknown && !time.day(format.order)) {
        throw AmbiguousValue(
            fmt::format("{} is not a date in this column's order, which is {}", in_quotes(text), name_of(format.order)),
            fmt::format("Correct the row or, if that order is wrong, use {}.", options));
    }
    throw AmbiguousValue(format.orders_are_mixed
                             ? fmt::format("{} is among dates that are not all in one order", in_quotes(text))
                             : fmt::format("{} can be read as more than one date", in_quotes(text)),
                         fmt::format("Give the order of day, month and year with {}.", options));
}

std::string restated_time(std::string_view text, const WrittenTime& time, const ValueFormat& format) {
    const std::optional<std::int32_t> day = time.day(format.order);
    const bool is_doubtful = time.order_matters && format.orders_are_mixed &&
                             (format.order == DateOrder::unknown || !time.day(DateOrder::unknown));
    if (!day || is_doubtful) refuse_date(text, format, time);
    return time.plain(*day);
}

std::string by_pattern(std::string_view text, const ValueFormat& format) {
    if (std::optional<std::string> plain = read_by_pattern(text, format.pattern)) return std::move(*plain);
    throw AmbiguousValue(fmt::format("{} does not have the format {}", in_quotes(text), in_quotes(format.pattern)), "");
}

/// The server takes the last four digits of any long number for a month and a day.
void check_not_a_count(std::string_view text, const ValueFormat& format) {
    if (text.size() < 6 || !is_plain_number(text, 1)) return;
    const std::size_t digits = std::min(text.find('.'), text.size()) - (text.starts_with('-') ? 1 : 0);
    if (digits < 6) return;
    if (text.size() == 6 && (text.starts_with("19") || text.starts_with("20")) && text.substr(4) <= "12")
        throw AmbiguousValue(fmt::format("{} is not a whole date", in_quotes(text)),
                             fmt::format("If it is a year and a month, use {}.", format.as_option("%Y%m")));
    if (digits <= 8 && digits == text.size())
        throw AmbiguousValue(fmt::format("{} is not a date", in_quotes(text)),
                             fmt::format("Correct the row or, if it counts seconds since 1970, use {}.",
                                         format.as_option("unix-second")));
    const std::string_view unit = likely_epoch_unit(text);
    throw AmbiguousValue(
        fmt::format("{} is a number, and not a date", in_quotes(text)),
        fmt::format("If it counts time since 1970, give its unit with `time_format` \"{}\" or, for this column alone, "
                    "with {}.",
                    unit, format.as_option(unit)));
}

}  // namespace

void ValueFormat::overrule(std::string_view text) {
    static const std::map<std::string, int> units{{"unix-second", 9}, {"unix-ms", 6}, {"unix-us", 3}, {"unix-nano", 0}};
    static const std::map<std::string, DateOrder> orders{
        {"ymd", DateOrder::ymd}, {"dmy", DateOrder::dmy}, {"mdy", DateOrder::mdy}};
    if (kind_of_pattern(text)) {
        pattern = text;
        return epoch_digits.reset();
    }
    std::string_view rest = trim(text);
    do {
        const std::string_view given = rest.substr(0, rest.find(' '));
        rest = trim(rest.substr(given.size()));
        std::string word = ascii_lower(given);
        std::ranges::replace(word, '_', '-');
        if (word == "raw") {
            raw = true;
        } else if (word == "decimal-comma" || word == "decimal-point") {
            mark = word == "decimal-comma" ? DecimalMark::comma : DecimalMark::point;
            mark_is_given = mark_is_certain = true;
            marks_are_mixed = false;
            plain_numbers = PlainNumbers::refused;
        } else if (orders.contains(word)) {
            server_has_order = server_has_order && order == orders.at(word);
            order = orders.at(word);
            order_is_given = order_is_own = true;
            orders_are_mixed = false;
            epoch_digits.reset();
        } else if (units.contains(word)) {
            epoch_digits = units.at(word);
            epoch_is_own = true;
        } else if (is_currency(given)) {
            currency = given;
        } else {
            throw Error(ErrorCode::usage, fmt::format("`column_format` does not know the format {}", in_quotes(text)),
                        "Give decimal-comma, decimal-point, a currency sign, dmy, mdy, ymd, unix-second, unix-ms, "
                        "unix-us, unix-nano, raw, or a pattern such as %d.%m.%Y %H:%M.");
        }
    } while (!rest.empty());
}

std::string ValueFormat::as_option(std::string_view format) const {
    return fmt::format("`column_format` \"{}={}\"", printable(column, 200), format);
}

std::string_view name_of(DateOrder order) {
    return std::array<std::string_view, 4>{"", "ymd", "dmy", "mdy"}.at(static_cast<std::size_t>(order));
}

std::string_view name_of(DecimalMark mark) {
    return std::array<std::string_view, 3>{"", "decimal-point", "decimal-comma"}.at(static_cast<std::size_t>(mark));
}

std::string_view likely_epoch_unit(std::string_view count) {
    static constexpr std::array<std::string_view, 4> units{"unix-second", "unix-ms", "unix-us", "unix-nano"};
    const std::size_t digits = std::min(count.find('.'), count.size()) - (count.starts_with('-') ? 1 : 0);
    return units.at(std::min<std::size_t>((std::max<std::size_t>(digits, 9) - 9) / 3, 3));
}

bool is_null_word(std::string_view text) {
    static constexpr auto words = std::to_array<std::string_view>(
        {"NULL", "NA", "N/A", "#N/A", "<NA>", "None", "NaN", "NaT", "(null)", "<null>", "[NULL]"});
    if (!text.empty() && text[0] != ' ' && (is_digit(text[0]) || (text.size() > 6 && text.back() != ' '))) return false;
    text = trim(text);
    return text.empty() || text == "\\N" ||
           std::ranges::any_of(words, [&](std::string_view word) { return equal_in_any_case(text, word); });
}

std::optional<std::string> plain_number(std::string_view text, const ValueFormat& format, bool integer) {
    const bool takes_point = !integer && format.mark != DecimalMark::comma && !format.marks_are_mixed;
    if (is_plain_number(text, takes_point ? 1 : 0)) return std::nullopt;
    const std::optional<WrittenNumber> number = read_number(text);
    if (!number) return std::nullopt;
    if (!number->currency.empty() && number->currency != format.currency) {
        if (!format.currency.empty()) {
            throw AmbiguousValue(
                fmt::format("{} is in another currency than the column's {}", in_quotes(text), format.currency), "");
        }
        throw AmbiguousValue(
            fmt::format("{} has a currency sign, which no earlier value has", in_quotes(text)),
            fmt::format("If the column is in that currency, use {}.", format.as_option(number->currency)));
    }
    const std::string& plain = chosen_reading(text, *number, format, integer);
    if (Int128 whole = 0; integer && parse_scaled(plain, 0, whole)) return format_scaled(whole, 0);
    return plain == text ? std::nullopt : std::optional(plain);
}

std::optional<std::string> plain_money(std::string_view text, const ValueFormat& format, DecimalMark server_mark) {
    const std::optional<WrittenNumber> number = read_number(text);
    const bool server_has_comma = server_mark == DecimalMark::comma;
    if (!number) {
        // The server would drop every thousands mark, wherever it stands.
        if (text.find(server_has_comma ? '.' : ',') == std::string_view::npos) return std::nullopt;
        throw AmbiguousValue(fmt::format("{} is not an amount of money", in_quotes(text)), "");
    }
    if (format.mark_is_given) {
        ValueFormat any_currency = format;
        if (any_currency.currency.empty()) any_currency.currency = number->currency;
        std::string plain = plain_number(text, any_currency, false).value_or(std::string(text));
        if (server_has_comma) std::ranges::replace(plain, '.', ',');
        return plain;
    }
    const bool column_disagrees = format.mark != server_mark && format.mark != DecimalMark::unknown;
    if ((server_has_comma ? number->with_comma : number->with_point) &&
        !(number->has_two_values() && (column_disagrees || format.marks_are_mixed)))
        return std::nullopt;
    throw AmbiguousValue(fmt::format("the server's money would take the {} in {} for a thousands mark",
                                     server_has_comma ? "point" : "comma", in_quotes(text)),
                         fmt::format("If it marks decimals, use {}.",
                                     server_has_comma ? format.as_option("decimal-point") : "`decimal_comma`"));
}

std::optional<std::string> plain_time(std::string_view text, const ValueFormat& format, bool zoned) {
    if (!format.pattern.empty()) return by_pattern(text, format);
    if (ParsedTimestamp iso; parse_timestamp(text, iso)) return std::nullopt;
    // This is only a quicker way to the same result, for a column that is all such dates.
    if (std::int32_t days = 0;
        !format.orders_are_mixed && format.order > DateOrder::ymd &&
        parse_date(text, days, format.order == DateOrder::dmy ? DayMonth::day_first : DayMonth::month_first))
        return format_date(days);
    std::optional<std::string> rezoned = with_plain_zone(text, format.timezone, zoned);
    if (const std::optional<WrittenTime> time = read_time(rezoned ? *rezoned : text))
        return restated_time(text, *time, format);
    check_not_a_count(trim(text), format);
    // The server reads a form that is not known here by its DateStyle, which only the option for all columns sets.
    if (!format.server_has_order && is_ambiguous_date(text)) {
        throw AmbiguousValue(fmt::format("{} can be read as more than one date", in_quotes(text)),
                             "Give the order of day, month and year with `date_order`, as dmy, mdy or ymd.");
    }
    return rezoned;
}

std::optional<std::string> plain_clock(std::string_view text, const ValueFormat& format, bool zoned) {
    if (!format.pattern.empty()) return by_pattern(text, format);
    if (std::int64_t micros = 0; parse_time(text, micros)) return std::nullopt;
    if (std::optional<std::string> clock = read_clock(text)) return clock;
    return with_plain_zone(text, format.timezone, zoned);
}

std::optional<std::string> plain_interval(std::string_view text) {
    text = trim(text);
    // Oracle has a space where .NET has a point. In both, the sign holds for the hours too.
    const std::size_t point = text.find_first_of(text.starts_with('-') ? ". " : ".");
    std::int64_t micros = 0;
    if (point == std::string_view::npos || !is_plain_number(text.substr(0, point), 0) || text.size() < point + 9 ||
        !parse_time(text.substr(point + 1), micros))
        return std::nullopt;
    return fmt::format("{} days {}{}", text.substr(0, point), text[0] == '-' ? "-" : "+", text.substr(point + 1));
}

std::optional<std::string> plain_bytes(std::string_view text) {
    if (!text.starts_with("0x") && !text.starts_with("0X")) return std::nullopt;
    const std::string_view digits = text.substr(2);
    if (!std::ranges::all_of(digits, [](char c) { return hex_value(c) >= 0; })) return std::nullopt;
    return "\\x" + std::string(digits);
}

}  // namespace headrace
