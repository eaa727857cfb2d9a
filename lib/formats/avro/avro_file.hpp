#pragma once

#include <memory>

#include "headrace/format.hpp"

namespace headrace::avro {

/// Avro's container files. A row's line is its number in its file.
[[nodiscard]] std::shared_ptr<const Format> file_format();

}  // namespace headrace::avro
