#pragma once

#include "command_line.hpp"
#include "console.hpp"

namespace cli {

/// Shows the mapping and the first rows. The status is what those rows would give.
[[nodiscard]] ExitStatus dry_run(const LoadCommand& command, headrace::Source& source, Console& console);

}  // namespace cli
