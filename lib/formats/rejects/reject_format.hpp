#pragma once

#include <memory>

#include "headrace/format.hpp"

namespace headrace {

/// Reject files. Each row comes as it came from its own input: with that one's name, line, fields and folders.
[[nodiscard]] std::shared_ptr<const Format> reject_format();

}  // namespace headrace
