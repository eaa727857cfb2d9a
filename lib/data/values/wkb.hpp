#pragma once

// WKB, the well-known binary form of a geometry. It starts with a byte for the byte order and four for the type.
// PostGIS adds flags to the type, one of which says that an SRID follows.

#include <cstdint>
#include <string>
#include <string_view>

#include "data/values/numbers.hpp"

namespace headrace {

inline constexpr std::uint32_t wkb_has_z = 1U << 31;
inline constexpr std::uint32_t wkb_has_m = 1U << 30;
inline constexpr std::uint32_t wkb_has_srid = 1U << 29;

[[nodiscard]] inline bool starts_as_wkb(std::string_view bytes) {
    return !bytes.empty() && static_cast<std::uint8_t>(bytes[0]) <= 1;
}

/// Turns a number from this machine's byte order to the geometry's, or back.
[[nodiscard]] inline std::uint32_t in_order_of(std::string_view wkb, std::uint32_t number) {
    return wkb[0] == 1 ? number : __builtin_bswap32(number);
}

/// Gives WKB that has no SRID this one. The result lies in `scratch`, unless it is the same bytes.
[[nodiscard]] inline std::string_view wkb_with_srid(std::string_view wkb, int srid, std::string& scratch) {
    constexpr std::size_t header_bytes = 5;
    if (srid <= 0 || wkb.size() < header_bytes || !starts_as_wkb(wkb)) return wkb;
    const std::uint32_t flags = in_order_of(wkb, load<std::uint32_t>(wkb.data() + 1));
    if ((flags & wkb_has_srid) != 0) return wkb;
    const std::array numbers{in_order_of(wkb, flags | wkb_has_srid),
                             in_order_of(wkb, static_cast<std::uint32_t>(srid))};
    scratch.assign(1, wkb[0]).append(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
    return scratch.append(wkb.substr(header_bytes));
}

}  // namespace headrace
