#pragma once

// The commands get, set, pause and resume.

#include "gateway/command.hpp"

namespace cli {

[[nodiscard]] Command get_command();
[[nodiscard]] Command set_command();
[[nodiscard]] Command pause_command();
[[nodiscard]] Command resume_command();

}  // namespace cli
