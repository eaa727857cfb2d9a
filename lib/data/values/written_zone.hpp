#pragma once

// The zones in a written time that PostgreSQL would misread.

#include <optional>
#include <string>
#include <string_view>

namespace headrace {

/// The text with its zone as a plain offset, or nothing if the server would read it rightly as it is.
///
/// The server takes GMT+01:00 for an hour west of Greenwich, and IST for Israel's time wherever it was written.
/// `timezone` says where an abbreviation like that is from. If it does not settle one, this throws AmbiguousValue,
/// unless the zone `matters` not, as in a column that keeps only the clock.
[[nodiscard]] std::optional<std::string> with_plain_zone(std::string_view text, std::string_view timezone,
                                                         bool matters);

/// Whether every server knows this zone, and all read it alike.
[[nodiscard]] bool is_plain_zone(std::string_view zone);

}  // namespace headrace
