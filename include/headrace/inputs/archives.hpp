#pragma once

// In the library headrace::archives, which needs libarchive and Expat. These are for FileOptions::formats.

#include <memory>

#include "headrace/api.hpp"
#include "headrace/format.hpp"

namespace headrace {

[[nodiscard]] HEADRACE_API std::shared_ptr<const Format> zip_format();
[[nodiscard]] HEADRACE_API std::shared_ptr<const Format> tar_format();
/// Excel's workbooks. A row's line is its number in its sheet.
[[nodiscard]] HEADRACE_API std::shared_ptr<const Format> xlsx_format();

}  // namespace headrace
