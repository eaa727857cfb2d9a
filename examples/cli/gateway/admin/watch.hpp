#pragma once

#include "gateway/command.hpp"

namespace cli {

[[nodiscard]] Command watch_command();

}  // namespace cli
