#pragma once

// Keeps passwords out of the process list, and out of messages that quote what was typed.

#include <string>
#include <string_view>

namespace cli {

/// With stars for the password of any address in it, and for values such as that of password=.
[[nodiscard]] std::string without_secrets(std::string_view text);

/// Returns a copy of the arguments that lasts as long as the process, and overwrites those that hold a secret.
[[nodiscard]] char** hide_secret_arguments(int argc, char** argv);

}  // namespace cli
