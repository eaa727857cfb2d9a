#pragma once

#include <memory>

#include "command_line.hpp"

namespace cli {

[[nodiscard]] ExitStatus load(const LoadCommand& command);

}  // namespace cli
