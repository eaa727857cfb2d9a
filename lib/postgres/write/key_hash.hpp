#pragma once

#include <cstdint>
#include <span>

#include "headrace/column.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// Whether hash_key() gives one hash to all the spellings that the server takes for one value.
[[nodiscard]] bool has_true_hash(const ColumnType& type);

/// Mixes each row's value into its hash.
void hash_key(const Column& column, const ColumnType& type, std::span<std::uint64_t> hashes);

}  // namespace headrace::pg
