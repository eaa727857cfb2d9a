#pragma once

#include <cstddef>
#include <memory>

#include "headrace/files.hpp"
#include "io/inputs.hpp"

namespace headrace {

void check_file_options(const FileOptions& options);

/// read_inputs(), with text cut into ranges of another size. The rows must not depend on it.
[[nodiscard]] std::shared_ptr<Source> read_inputs_in_ranges(Inputs inputs, FileOptions options,
                                                            std::size_t range_bytes);

}  // namespace headrace
