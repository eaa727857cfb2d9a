#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/value.hpp"

namespace headrace {

inline constexpr std::int64_t micros_per_second = 1'000'000;
inline constexpr std::int64_t micros_per_day = 86'400 * micros_per_second;

[[nodiscard]] constexpr std::int64_t floor_div(std::int64_t number, std::int64_t divisor) {
    return (number / divisor) - (number % divisor < 0 ? 1 : 0);
}

/// Rounds half to even, as the server does with a seventh digit.
[[nodiscard]] constexpr std::int64_t nanos_to_micros(std::int64_t nanos) {
    const std::int64_t micros = floor_div(nanos, 1000);
    const std::int64_t rest = ((nanos % 1000) + 1000) % 1000;
    return micros + (rest > 500 || (rest == 500 && micros % 2 != 0) ? 1 : 0);
}

/// Which of day and month comes first in a date that ends with its year. Neither: such dates are not read.
enum class DayMonth { neither, day_first, month_first };

struct ParsedTimestamp {
    std::int64_t wall = 0;               ///< Microseconds since 1970 on the clock that the text shows.
    std::optional<std::int32_t> offset;  ///< Seconds east of UTC, if the text gives them.
};

bool parse_date(std::string_view text, std::int32_t& days, DayMonth order = DayMonth::neither);
bool parse_time(std::string_view text, std::int64_t& micros);
bool parse_timestamp(std::string_view text, ParsedTimestamp& out, DayMonth order = DayMonth::neither);
/// The server's own spelling, as in "1 year 2 mons 3 days 04:05:06.7", with no negative part.
bool parse_interval(std::string_view text, Interval& out);

/// Whether the text has three numbers that give different real dates in different orders.
[[nodiscard]] bool is_ambiguous_date(std::string_view text);

// The largest value of a date or timestamp, and its negative, stand for infinity.
[[nodiscard]] std::string format_date(std::int32_t days);
[[nodiscard]] std::string format_time(std::int64_t micros);
[[nodiscard]] std::string format_timestamp(std::int64_t micros, bool utc);
/// Seconds east of UTC, as in +05:30.
[[nodiscard]] std::string format_offset(std::int32_t seconds);
[[nodiscard]] std::string format_interval(const Interval& interval);
char* write_date(char* out, std::int32_t days);
char* write_timestamp(char* out, std::int64_t micros, bool utc);

}  // namespace headrace
