#pragma once

#include <cstddef>
#include <memory>

#include "headrace/files.hpp"
#include "io/inputs.hpp"

namespace headrace {

void check_file_options(const FileOptions& options);

/// Where a load makes its table from the `first` input's fields, those are what the other inputs are read by.
void expect_columns_of(const Schema& first, SourceContext& context);

/// read_inputs(), with no look at the inputs, and so no schema, before open(). The options must have been checked.
[[nodiscard]] std::shared_ptr<Source> read_inputs_lazily(Inputs inputs, FileOptions options);

/// read_inputs(), with text cut into ranges of another size. The rows must not depend on it.
[[nodiscard]] std::shared_ptr<Source> read_inputs_in_ranges(Inputs inputs, FileOptions options,
                                                            std::size_t range_bytes);

}  // namespace headrace
