#include "kafka/decoding/unstated.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "headrace/kafka/fault.hpp"

#include "headrace/value.hpp"

namespace headrace::kafka {
namespace {

using enum Encoding::Kind;

constexpr double seconds_in_a_day = 86'400;
constexpr double seconds_to_year_10000 = 253'402'300'800;
constexpr double seconds_back_to_year_1 = 62'135'596'800;

std::optional<double> number_in(std::string_view text) {
    if (text.starts_with('+')) text.remove_prefix(1);
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
    return number;
}

/// Returns 3 for milliseconds, 6 for microseconds and 9 for nanoseconds.
int unit_of(std::string_view count, const Column& column, std::string_view connector, const Settings& settings) {
    const bool is_instant = column.encoding.kind == instant;
    const bool is_mysql = connector == "mysql" || connector == "mariadb";
    if (is_mysql && !is_instant) return 6;
    if (settings.types_from_target && column.precision) return *column.precision <= 3 ? 3 : 6;

    // A count is nearly always an integer, which is read faster.
    std::int64_t whole = 0;
    const auto [end, error] = std::from_chars(count.data(), count.data() + count.size(), whole);
    const bool is_whole = error == std::errc() && end == count.data() + count.size();
    const double number = is_whole ? static_cast<double>(whole) : number_in(count).value_or(0);
    const double most_seconds =
        is_instant ? (number < 0 ? seconds_back_to_year_1 : seconds_to_year_10000) : seconds_in_a_day;
    const int finest = is_mysql || connector == "postgresql" ? 6 : 9;
    // Zero and the counts that stand for infinity mean the same in every unit.
    if (number == 0 || std::abs(number) > 9.2233720e18) return 6;
    if (std::abs(number) > most_seconds * (finest == 6 ? 1e3 : 1e6)) return finest;
    // MySQL's plain DATETIME has no decimals, and PostgreSQL's plain types have six.
    if (settings.types_from_target) return is_mysql && std::abs(number) <= most_seconds * 1000 ? 3 : 6;
    throw BadValue(
        fmt::format("the message does not give the unit of the time {}; use the setting time_units, or "
                    "types_from_target if the table is declared as the source is",
                    shown(count)));
}

Encoding decimal_encoding(std::string_view text, const Column& column, const Settings& settings) {
    if (!settings.has_decimal_mode && (number_in(text) || text.ends_with("_INFINITY"))) {
        if (text.size() % 4 != 0 || text.find_first_of(".-_") != std::string_view::npos || text == "Infinity")
            return {};
        throw BadValue(shown(text) + " is both digits and base64; say which with the setting decimal_mode");
    }
    if (!settings.types_from_target) {
        throw BadValue(
            "the message does not give this decimal's scale; use the setting scales, or types_from_target if the "
            "table is declared as the source is");
    }
    return {decimal, column.encoding.size};
}

}  // namespace

Encoding settled_encoding(const Json& value, const Column& column, std::string_view connector,
                          const Settings& settings) {
    const Encoding::Kind kind = column.encoding.kind;
    if (value.is(Json::Type::number) && (kind == instant || kind == time_of_day))
        return {kind, unit_of(value.raw, column, connector, settings)};
    if (value.is(Json::Type::string) && kind == decimal) return decimal_encoding(value.text, column, settings);
    if (value.is(Json::Type::string) && kind == base64 && !settings.has_binary_mode && !value.text.empty() &&
        value.text.find_first_not_of("0123456789abcdef") == std::string_view::npos)
        throw BadValue(shown(value.text) + " could be hex or base64; say which with the setting binary_mode");
    return {kind, column.encoding.size};
}

}  // namespace headrace::kafka
