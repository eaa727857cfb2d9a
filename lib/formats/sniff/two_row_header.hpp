#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "formats/csv/sample.hpp"

namespace headrace {

/// The names of a header that takes two rows, as a sheet with merged cells is saved:
///
///     Date,Travel,,Total       gives Date, Travel Air, Travel Rail and Total.
///     ,Air,Rail,
///
/// Nothing unless record `upper` and the one below it each name what the other leaves out.
[[nodiscard]] std::optional<std::vector<std::string>> two_row_names(const Sample& sample, std::size_t upper);

}  // namespace headrace
