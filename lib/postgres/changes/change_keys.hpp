#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "postgres/changes/change_table.hpp"
#include "postgres/write/arrays.hpp"

namespace headrace::pg {

/// For each change, numbers that are equal just where the table and the key's value are.
struct KeyNumbers {
    std::vector<std::uint32_t> before;
    std::vector<std::uint32_t> after;
    std::size_t count = 0;  ///< All are below this.
};

/// Asks the server about keys that have several spellings. A change without a key has a number to itself.
[[nodiscard]] KeyNumbers number_keys(Connection& connection, Arrays& arrays, std::span<const Change> changes);

}  // namespace headrace::pg
