#pragma once

#include <filesystem>
#include <stop_token>
#include <vector>

#include "headrace/files.hpp"
#include "io/inputs.hpp"

namespace headrace {

/// find_inputs(), where a folder may be empty, and a pattern may match nothing. With `may_be_missing`, so may an
/// address in a store.
[[nodiscard]] Inputs find_any_inputs(const std::vector<std::filesystem::path>& addresses, const FileOptions& options,
                                     bool may_be_missing, const std::stop_token& stop);

}  // namespace headrace
