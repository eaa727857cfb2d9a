#pragma once

// In the library headrace::remote, which needs libcurl and Arrow C++. These are for FileOptions::places.

#include <memory>

#include "headrace/api.hpp"
#include "headrace/input.hpp"

namespace headrace {

/// http:// and https://.
[[nodiscard]] HEADRACE_API std::shared_ptr<const Place> web_place();
/// s3://, gs://, and Azure's az:// and abfss://, each with its vendor's usual credentials.
[[nodiscard]] HEADRACE_API std::shared_ptr<const Place> object_store_place();

}  // namespace headrace
