#pragma once

#include <parquet/file_reader.h>

#include <cstddef>
#include <functional>

#include "headrace/column.hpp"

namespace headrace {

/// Gives the next so many rows of one column of a row group. Throws parquet::ParquetException.
using FlatColumnReader = std::function<Column(std::size_t rows)>;

/// Reads a top-level column without building Arrow arrays, which would cost more than all the rest of a load.
/// Empty unless its values are stored just as `type` holds them, or are decimals.
[[nodiscard]] FlatColumnReader flat_column_reader(parquet::RowGroupReader& group, int index, Type type);

}  // namespace headrace
