#pragma once

#include <map>
#include <string>
#include <string_view>

namespace headrace::hudi {

using Properties = std::map<std::string, std::string, std::less<>>;

/// Reads Java's properties format into UTF-8. Throws Damaged.
[[nodiscard]] Properties parse_properties(std::string_view latin1);

}  // namespace headrace::hudi
