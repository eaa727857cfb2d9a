#pragma once

#include <parquet/arrow/schema.h>

#include "formats/parquet/flat_column.hpp"

namespace headrace {

/// Reads lists of floats or doubles, such as embeddings, a list at a time where Arrow would look at each number.
/// Empty for any other field.
[[nodiscard]] FlatColumnReader float_lists_reader(parquet::RowGroupReader& group,
                                                  const parquet::arrow::SchemaField& field, Type type);

}  // namespace headrace
