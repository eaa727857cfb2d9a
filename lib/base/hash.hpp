#pragma once

#include <cstdint>
#include <string_view>

namespace headrace {

/// XXH3. Labels store these hashes, so the function must never change.
[[nodiscard]] std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed = 0);

[[nodiscard]] constexpr std::uint64_t hash_number(std::uint64_t number, std::uint64_t seed) {
    std::uint64_t mixed = (number ^ (seed * 0xD6E8FEB86659FD93U)) * 0x9E3779B97F4A7C15U;
    mixed = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93U;
    return mixed ^ (mixed >> 32);
}

}  // namespace headrace
