#pragma once

#include <arrow/io/interfaces.h>

#include <memory>

#include "headrace/parquet.hpp"

namespace headrace {

[[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> arrow_file_of(std::shared_ptr<const ParquetInput> input);

}  // namespace headrace
