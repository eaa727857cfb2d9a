#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::hudi {

/// One entry of a delete block.
struct Delete {
    std::string key{};
    /// As in ordering.hpp. Empty for a delete that always applies.
    std::string ordering{};
    /// If the ordering value is a plain long, whose unit only the table's schema can tell.
    std::optional<std::int64_t> plain_long{};
};

/// Reads a delete block's content, in any of its versions. Throws Damaged.
[[nodiscard]] std::vector<Delete> read_deletes(std::string_view content);
/// The payload of versions 1 and 2.
[[nodiscard]] std::vector<Delete> read_kryo_deletes(std::string_view payload);

/// Gives a delete its whole number. SQL's DELETE writes 0, and means no event time by it.
void set_ordering(Delete& entry, std::int64_t number, bool is_long);

}  // namespace headrace::hudi
