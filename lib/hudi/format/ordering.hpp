#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "headrace/column.hpp"

namespace headrace::hudi {

// An ordering value is kept as bytes that sort as the values do. The first tells the type, as Java would see it.
// NULL is the least. Values can be joined, to compare several fields from left to right.

__extension__ using Int128 = __int128;

inline constexpr std::string_view null_ordering{"\0", 1};

[[nodiscard]] std::string ordering_of(bool value);
[[nodiscard]] std::string ordering_of(std::int32_t value);
[[nodiscard]] std::string ordering_of(std::int64_t value);
[[nodiscard]] std::string ordering_of(float value);
[[nodiscard]] std::string ordering_of(double value);
[[nodiscard]] std::string ordering_of_text(std::string_view value);
[[nodiscard]] std::string ordering_of_decimal(Int128 digits, int scale);
/// Dates count as ints, and times and timestamps as longs in microseconds.
[[nodiscard]] std::string ordering_of(const Column& column, std::size_t row);

}  // namespace headrace::hudi
