#pragma once

#include "common/text.hpp"

namespace kafka {

using cli::is_digits;
using cli::items_of;
using cli::lower;
using cli::trimmed;
using cli::wrong;

}  // namespace kafka
