#pragma once

// A label knows the ranges that it has committed by their places, which depend on how the input is read. So a load
// that is resumed must read its input as it did when it began, even if the sniffer would now decide otherwise.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "formats/sniff/sniff.hpp"

namespace headrace {

/// A hash of what stands above the rows, and of what decides their meaning. Labels store it, so it must never change.
[[nodiscard]] std::uint64_t reading_hash(const DelimitedLayout& layout, std::string_view above_rows);

/// Options that agree with the head's, and under which its reading has a hash that `is_stored` accepts.
[[nodiscard]] std::optional<FileOptions> find_earlier_reading(const Head& head,
                                                              const std::function<bool(std::uint64_t)>& is_stored);

}  // namespace headrace
