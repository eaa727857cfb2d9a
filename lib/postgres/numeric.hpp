#pragma once

// numeric's binary form: four 16-bit fields (count, weight, sign, scale), then digits in base 10,000.
// The scale goes as written, and the server rounds to the column's.

#include <array>
#include <string_view>

#include "postgres/cells.hpp"
#include "values/numbers.hpp"

namespace headrace::pg {

/// Returns false if it is not sure of the spelling.
bool put_long_numeric(Buffer& out, std::string_view text);

/// Returns false if the number is too long for this short cut.
inline bool put_short_numeric(Buffer& out, const ShortDecimal& number) {
    if (number.digits >= powers_of_ten[16]) return false;
    const std::size_t fraction_groups = (number.scale + 3) / 4;
    std::uint64_t rest = number.digits * powers_of_ten[(4 * fraction_groups) - number.scale];
    std::array<std::uint16_t, 5> groups{};
    std::size_t count = 0;
    for (; rest != 0; rest /= 10'000) groups[count++] = static_cast<std::uint16_t>(rest % 10'000);

    char* at = out.room(18);
    at = put(at, static_cast<std::uint16_t>(count));
    at = put(at, static_cast<std::uint16_t>(count == 0 ? 0 : count - fraction_groups - 1));
    at = put(at, static_cast<std::uint16_t>(number.negative && count > 0 ? 0x4000 : 0));
    at = put(at, static_cast<std::uint16_t>(number.scale));
    while (count > 0) at = put(at, groups[--count]);
    out.advance_to(at);
    return true;
}

}  // namespace headrace::pg
