#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

/// The text of each element, or nothing if this is not a JSON array.
[[nodiscard]] std::optional<std::vector<std::string_view>> json_elements(std::string_view json);

/// A string's content, and any other value as it is spelt. Throws BadValue for a string that is not well formed.
[[nodiscard]] std::string json_unquote(std::string_view json);

[[nodiscard]] std::string json_quote(std::string_view text);

[[nodiscard]] bool is_json(std::string_view text);

}  // namespace headrace
