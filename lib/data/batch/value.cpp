#include "headrace/value.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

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
    // That leaves the tiniest numbers to the server, but here there is none to ask.
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), parsed);
    if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(parsed)) refuse(*this, "a number");
    return parsed;
}

template <>
Date Value::as<Date>() const {
    if (const auto* same = std::get_if<Date>(&data_)) return *same;
    std::int32_t days = 0;
    if (!parse_date(bare_text(*this), days)) refuse(*this, "a date such as 2024-01-31");
    return Date(std::chrono::days(days));
}

template <>
Timestamp Value::as<Timestamp>() const {
    if (const auto* same = std::get_if<Timestamp>(&data_)) return *same;
    if (const auto* day = std::get_if<Date>(&data_)) {
        constexpr auto reach = std::chrono::floor<std::chrono::days>(microseconds::max());
        if (*day > Date(reach) || *day < Date(-reach)) refuse(*this, "within the range of a timestamp");
        return Timestamp(day->time_since_epoch());
    }
    ParsedTimestamp parsed;
    if (!parse_timestamp(bare_text(*this), parsed) || parsed.offset) {
        refuse(*this, "a timestamp with no zone, such as 2024-01-31 09:30:00");
    }
    return Timestamp(microseconds(parsed.wall));
}

template <>
TimestampTz Value::as<TimestampTz>() const {
    if (const auto* same = std::get_if<TimestampTz>(&data_)) return *same;
    ParsedTimestamp parsed;
    if (!parse_timestamp(bare_text(*this), parsed) || !parsed.offset) {
        refuse(*this, "a timestamp with a zone, such as 2024-01-31 09:30:00+01");
    }
    return TimestampTz(microseconds(parsed.wall - (*parsed.offset * micros_per_second)));
}

}  // namespace headrace
