#include "headrace/value.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "base/strings.hpp"
#include "data/values/datetime.hpp"
#include "data/values/numbers.hpp"

namespace headrace {
namespace {

using std::chrono::microseconds;

[[noreturn]] void refuse(const Value& value, std::string_view wanted) {
    throw BadValue(fmt::format("{} is not {}", value.is_null() ? "NULL" : in_quotes(value.as<std::string>()), wanted));
}

/// A text value without outer spaces, or a plus sign before a number. Empty for any other value.
std::string_view bare_text(const Value& value) {
    const auto* string = value.get_if<std::string>();
    std::string_view text = string != nullptr ? trim(*string) : std::string_view();
    if (text.size() > 1 && text[0] == '+' && is_digit(text[1])) text.remove_prefix(1);
    return text;
}

/// The largest value and its negative stand for infinity.
template <class T>
std::optional<T> infinity_in(std::string_view text) {
    if (text != "infinity" && text != "-infinity") return std::nullopt;
    return text[0] == '-' ? -std::numeric_limits<T>::max() : std::numeric_limits<T>::max();
}

/// A date that is before the year 1 or after 9999, moved to where the parsers reach.
struct MovedDate {
    std::string text{};
    std::int64_t days = 0;  ///< To add to what is parsed.
};

/// The calendar repeats every 400 years.
MovedDate within_reach(std::string_view text) {
    constexpr std::int64_t cycle_days = 146'097;
    const bool is_bc = text.ends_with(" BC");
    const std::size_t digits = text.find('-');
    std::int64_t year = 0;
    if (digits < (is_bc ? 4U : 5U) || digits > 7 || !is_digits(text.substr(0, digits))) return {};
    std::from_chars(text.data(), text.data() + digits, year);
    if (year == 0) return {};
    if (is_bc) year = 1 - year;
    const std::int64_t cycles = floor_div(year - 2000, 400);
    return {
        .text = fmt::format("{}{}", year - (400 * cycles), text.substr(digits, text.size() - digits - (is_bc ? 3 : 0))),
        .days = cycles * cycle_days};
}

/// Reads whatever format_timestamp() writes too. Nothing unless it has a zone just when one is wanted.
std::optional<microseconds> micros_in(std::string_view text, bool has_zone) {
    ParsedTimestamp parsed;
    std::int64_t micros = 0;
    if (!parse_timestamp(text, parsed)) {
        if (const auto infinity = infinity_in<std::int64_t>(text)) return microseconds(*infinity);
        const MovedDate moved = within_reach(text);
        if (!parse_timestamp(moved.text, parsed) || __builtin_mul_overflow(moved.days, micros_per_day, &micros))
            return std::nullopt;
    }
    if (parsed.offset.has_value() != has_zone ||
        __builtin_add_overflow(micros, parsed.wall - (parsed.offset.value_or(0) * micros_per_second), &micros))
        return std::nullopt;
    return microseconds(micros);
}

struct Formatter {
    std::string operator()(std::monostate /*null*/) const { throw BadValue("NULL is not text"); }
    std::string operator()(bool value) const { return value ? "true" : "false"; }
    std::string operator()(std::int64_t value) const { return std::to_string(value); }
    std::string operator()(double value) const { return format_float(value); }
    std::string operator()(const std::string& value) const { return value; }
    std::string operator()(Date value) const {
        return format_date(static_cast<std::int32_t>(value.time_since_epoch().count()));
    }
    std::string operator()(Timestamp value) const { return format_timestamp(value.time_since_epoch().count(), false); }
    std::string operator()(TimestampTz value) const { return format_timestamp(value.time_since_epoch().count(), true); }
};

}  // namespace

template <>
std::string Value::as<std::string>() const {
    return std::visit(Formatter{}, data_);
}

template <>
bool Value::as<bool>() const {
    if (const auto* same = std::get_if<bool>(&data_)) return *same;
    if (*this == Value(0) || *this == Value(1)) return *this == Value(1);
    bool parsed = false;
    if (!parse_bool(bare_text(*this), parsed)) refuse(*this, "a boolean");
    return parsed;
}

template <>
std::int64_t Value::as<std::int64_t>() const {
    if (const auto* same = std::get_if<std::int64_t>(&data_)) return *same;
    const auto* real = std::get_if<double>(&data_);
    if (real != nullptr && *real == std::trunc(*real) && std::abs(*real) < 0x1p63)
        return static_cast<std::int64_t>(*real);
    std::int64_t parsed = 0;
    if (!parse_int(PaddedCopy(bare_text(*this)).text(), parsed)) refuse(*this, "a 64-bit integer");
    return parsed;
}

template <>
double Value::as<double>() const {
    if (const auto* same = std::get_if<double>(&data_)) return *same;
    if (const auto* integer = std::get_if<std::int64_t>(&data_)) {
        const auto real = static_cast<double>(*integer);
        if (real >= 0x1p63 || static_cast<std::int64_t>(real) != *integer) refuse(*this, "exact as a double");
        return real;
    }
    double parsed = 0;
    const std::string_view text = bare_text(*this);
    if (parse_float(text, parsed)) return parsed;
    // parse_float() refuses subnormal numbers because servers differ over them, but no server is involved here.
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), parsed);
    if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(parsed)) refuse(*this, "a number");
    return parsed;
}

template <>
Date Value::as<Date>() const {
    if (const auto* same = std::get_if<Date>(&data_)) return *same;
    std::int32_t days = 0;
    const std::string_view text = bare_text(*this);
    if (parse_date(text, days)) return Date(std::chrono::days(days));
    if (const auto infinity = infinity_in<std::int32_t>(text)) return Date(std::chrono::days(*infinity));
    const MovedDate moved = within_reach(text);
    if (!parse_date(moved.text, days) || !std::in_range<std::int32_t>(days + moved.days))
        refuse(*this, "a date such as 2024-01-31");
    return Date(std::chrono::days(days + moved.days));
}

template <>
Timestamp Value::as<Timestamp>() const {
    if (const auto* same = std::get_if<Timestamp>(&data_)) return *same;
    if (const auto* day = std::get_if<Date>(&data_)) {
        constexpr auto reach = std::chrono::floor<std::chrono::days>(microseconds::max());
        if (*day > Date(reach) || *day < Date(-reach)) refuse(*this, "within the range of a timestamp");
        return Timestamp(day->time_since_epoch());
    }
    const std::optional<microseconds> wall = micros_in(bare_text(*this), false);
    if (!wall) refuse(*this, "a timestamp with no zone, such as 2024-01-31 09:30:00");
    return Timestamp(*wall);
}

template <>
TimestampTz Value::as<TimestampTz>() const {
    if (const auto* same = std::get_if<TimestampTz>(&data_)) return *same;
    const std::optional<microseconds> instant = micros_in(bare_text(*this), true);
    if (!instant) refuse(*this, "a timestamp with a zone, such as 2024-01-31 09:30:00+01");
    return TimestampTz(*instant);
}

}  // namespace headrace
