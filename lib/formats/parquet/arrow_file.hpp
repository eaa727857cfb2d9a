#pragma once

#include <arrow/io/interfaces.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "headrace/parquet.hpp"

namespace headrace {

[[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> arrow_file_of(std::shared_ptr<const ParquetInput> input);

/// Throws if the file is two that were joined, as `cat` does. The footer is then the second's, and points into the
/// first. `unused_bytes` lie between the last part that the footer names and itself, and `magic` starts and ends a
/// file.
void refuse_joined_files(const ParquetInput& input, std::uint64_t unused_bytes, std::string_view magic);

}  // namespace headrace
