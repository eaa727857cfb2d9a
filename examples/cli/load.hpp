#pragma once

#include <memory>

#include "command_line.hpp"

namespace cli {

[[nodiscard]] ExitStatus load(const LoadCommand& command);

/// Either reads the command's files or, in the program without Arrow, hands the whole command to its twin.
[[nodiscard]] std::shared_ptr<headrace::Source> parquet_source(const LoadCommand& command);

}  // namespace cli
