#pragma once

// Dates and times as people, spreadsheets and other databases write them.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/schema.hpp"

namespace headrace {

/// The readings of one date, with or without a time of day.
struct WrittenTime {
    /// Days since 1970, for each DateOrder under which there is such a day. For `unknown`, the day that the text means
    /// if it has only one meaning.
    std::array<std::optional<std::int32_t>, 4> days{};
    bool order_matters = false;  ///< It is three numbers, and does not start with a year of four digits.
    bool short_year = false;     ///< The century is not written. As on the server, 70 to 99 are taken to be 19xx.
    bool only_digits = false;    ///< As in 20240131.
    std::string clock{};         ///< As HH:MM:SS with any fraction, or empty.
    std::string_view zone{};     ///< An offset, an abbreviation or a name, or empty.

    [[nodiscard]] std::optional<std::int32_t> day(DateOrder order) const {
        return days.at(static_cast<std::size_t>(order));
    }
    /// In ISO's spelling, on that day.
    [[nodiscard]] std::string plain(std::int32_t on_day) const;
};

/// Nothing if the text has none of the forms that are known here. The server may still know it.
[[nodiscard]] std::optional<WrittenTime> read_time(std::string_view text);

/// A time of day alone, as HH:MM:SS with any fraction.
[[nodiscard]] std::optional<std::string> read_clock(std::string_view text);

/// Reads by one of strptime's patterns, in which %f is the fraction of a second. The result is in ISO's spelling.
[[nodiscard]] std::optional<std::string> read_by_pattern(std::string_view text, const std::string& pattern);
/// Kind::date, time, timestamp or timestamptz. Nothing if the pattern gives neither a date nor a time.
[[nodiscard]] std::optional<Kind> kind_of_pattern(std::string_view pattern);

}  // namespace headrace
