#pragma once

#include "headrace/input.hpp"

namespace headrace {

/// This machine's files, whose addresses have no scheme.
[[nodiscard]] const Place& local_place();

}  // namespace headrace
