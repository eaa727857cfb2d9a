#pragma once

#include <functional>
#include <string_view>

namespace headrace {

enum class LogLevel { trace, info, warning };

/// Receives the library's messages; the library itself never prints. A Graph makes one call at a time.
/// A message writes the name of an option in backticks, as in `date_order`.
using Log = std::function<void(LogLevel, std::string_view message)>;

}  // namespace headrace
