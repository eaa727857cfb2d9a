#pragma once

// Producers' encodings, turned into the text that PostgreSQL reads. These throw BadValue.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace headrace::kafka {

[[nodiscard]] std::string to_base64(std::string_view bytes);
[[nodiscard]] std::string from_base64(std::string_view text);
/// One byte for each character, from U+0000 to U+00FF.
[[nodiscard]] std::string from_latin1(std::string_view text);

/// From its 16 bytes.
[[nodiscard]] std::string uuid_text(std::string_view bytes);
/// From a big-endian integer in two's complement.
[[nodiscard]] std::string decimal_text(std::string_view bytes, int scale);
/// From little-endian bytes. Without a width, it has as many bits as they do.
[[nodiscard]] std::string bits_text(std::string_view bytes, std::optional<int> width);
/// From a whole number.
[[nodiscard]] std::string bits_of_number(std::string_view digits, std::optional<int> width);

// A count is a decimal number of units, each of which has `decimals` decimals of a second.

void append_date(std::string& out, std::string_view days);
/// ISO 8601 gives a sign to the years after 9999, and has a year 0. Returns false if the text begins with no such year.
[[nodiscard]] bool append_far_year(std::string& out, std::string_view text);
/// In UTC, which it says if `zoned`.
void append_instant(std::string& out, std::string_view count, int decimals, bool zoned);
/// The same from a whole count, as ISO 8601 writes it.
void append_iso_instant(std::string& out, std::int64_t count, int decimals, bool zoned);
/// As hours, minutes and seconds, which suits a time of day and an interval.
void append_duration(std::string& out, std::string_view count, int decimals);

}  // namespace headrace::kafka
