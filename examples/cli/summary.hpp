#pragma once

#include <headrace/headrace.hpp>

#include "command_line.hpp"
#include "console.hpp"

namespace cli {

/// Says how the load went: on standard output, in words or as JSON.
[[nodiscard]] ExitStatus report_success(const LoadCommand& command, const headrace::Report& report, Console& console);
[[nodiscard]] ExitStatus report_failure(const LoadCommand& command, const headrace::Error& error, Console& console);

}  // namespace cli
