#pragma once

// Finds where plain JSON values end. The text has a line end, and 8 bytes past that may be read.

#include <bit>
#include <cstdint>

#include "data/values/numbers.hpp"

namespace headrace {

inline const char* skip_digits(const char* at) {
    while (true) {
        const std::uint64_t word = load<std::uint64_t>(at) ^ 0x3030303030303030U;
        const std::uint64_t others = (word | (word + 0x7676767676767676U)) & 0x8080808080808080U;
        if (others != 0) return at + (std::countr_zero(others) / 8);
        at += 8;
    }
}

/// Null unless a number starts here. simdjson could check one only by converting it, which fails for the long ones
/// that numeric can hold.
inline const char* skip_number(const char* at) {
    at += static_cast<std::size_t>(*at == '-');
    const char* end = skip_digits(at);
    if (end == at || (end - at > 1) & (*at == '0')) return nullptr;
    if (*end == '.') {
        at = end + 1;
        end = skip_digits(at);
    }
    if (end != at && (*end | 0x20) == 'e') [[unlikely]] {
        at = end + (end[1] == '+' || end[1] == '-' ? 2 : 1);
        end = skip_digits(at);
    }
    return end != at ? end : nullptr;
}

/// Null unless a string with no escape, a number, true, false or null starts here.
inline const char* skip_plain_value(const char* at) {
    if (*at == '"') {
        for (++at;; at += 8) {
            const auto word = load<std::uint64_t>(at);
            const std::uint64_t controls = (word - 0x2020202020202020U) & ~word & 0x8080808080808080U;
            const std::size_t stop = std::min({find_byte(word, '"'), find_byte(word, '\\'),
                                               static_cast<std::size_t>(std::countr_zero(controls) / 8)});
            if (stop < 8) return at[stop] == '"' ? at + stop + 1 : nullptr;
        }
    }
    if (*at <= '9') return skip_number(at);
    const std::string_view start(at, 5);
    if (start == "false") return at + 5;
    return start.starts_with("null") || start.starts_with("true") ? at + 4 : nullptr;
}

}  // namespace headrace
