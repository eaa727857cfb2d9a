#pragma once

#include <cstddef>
#include <cstdint>

#include "values/numbers.hpp"

namespace headrace {

/// Reads texts[starts[i], ends[i]) as plain decimals, a vector each, with the best instructions that the CPU has.
/// The texts are Padded. One that is anything else, or has over 19 digits, comes out as not `plain`.
void scan_decimals(const char* texts, const std::uint32_t* starts, const std::uint32_t* ends, std::size_t count,
                   ShortDecimal* out);

}  // namespace headrace
