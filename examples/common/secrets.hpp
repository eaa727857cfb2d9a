#pragma once

// Keeps passwords out of the process list, and out of messages that quote what was typed.

#include <headrace/log_text.hpp>

namespace cli {

using headrace::without_secrets;

/// Returns a copy of the arguments that lasts as long as the process, and overwrites those that hold a secret.
[[nodiscard]] char** hide_secret_arguments(int argc, char** argv);

}  // namespace cli
