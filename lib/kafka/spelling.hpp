#pragma once

#include <string>
#include <string_view>

#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "headrace/option_values.hpp"

namespace headrace::kafka {

using option_values::items_of;

[[noreturn]] inline void wrong(const std::string& message) {
    throw Error(ErrorCode::usage, message);
}

/// Digits, perhaps with a minus sign and decimals.
[[nodiscard]] inline bool is_count(std::string_view text) {
    if (text.starts_with('-')) text.remove_prefix(1);
    const std::size_t point = text.find('.');
    return is_digits(text.substr(0, point)) && (point == std::string_view::npos || is_digits(text.substr(point + 1)));
}

}  // namespace headrace::kafka
