#pragma once

// What the server takes modulo the number of hash partitions. It only groups rows, so a wrong one just costs time.

#include <cstdint>
#include <string_view>

namespace headrace::pg {

/// For text and uuid.
[[nodiscard]] std::uint64_t partition_hash(std::string_view bytes);
/// For integers, and for dates and timestamps as they are stored.
[[nodiscard]] std::uint64_t partition_hash(std::int64_t number);

}  // namespace headrace::pg
