#pragma once

#include <string_view>

#include "common/text.hpp"

namespace kafka {

using cli::is_digits;
using cli::items_of;
using cli::lower;
using cli::trimmed;
using cli::wrong;

/// Digits, perhaps with a minus sign and decimals.
[[nodiscard]] inline bool is_count(std::string_view text) {
    if (text.starts_with('-')) text.remove_prefix(1);
    const std::size_t point = text.find('.');
    return is_digits(text.substr(0, point)) && (point == std::string_view::npos || is_digits(text.substr(point + 1)));
}

}  // namespace kafka
