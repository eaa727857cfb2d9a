#pragma once

// Makes users' text fit for a log, a terminal or stored state.

#include <string>
#include <string_view>

#include "headrace/api.hpp"

namespace headrace {

/// Any bytes as UTF-8 with no control character, with escapes for the rest.
[[nodiscard]] HEADRACE_API std::string plain_text(std::string_view bytes);

/// With stars for the password of any address in it, and for values such as that of password=.
[[nodiscard]] HEADRACE_API std::string without_secrets(std::string_view text);

}  // namespace headrace
