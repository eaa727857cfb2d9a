#pragma once

// In the library headrace::parquet, which needs Arrow C++.

#include <filesystem>
#include <memory>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// Reads Parquet files, with row groups in parallel. A row's line is its number in its file.
/// Throws at once if a file cannot be read.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_parquet(const std::vector<std::filesystem::path>& paths);

}  // namespace headrace
