#pragma once

#include <filesystem>
#include <string>

#include "gateway/settings.hpp"

namespace cli {

[[nodiscard]] Settings read_config_file(const std::filesystem::path& path);

/// Defaults stand as comments. Secrets are left out, each with a notice.
[[nodiscard]] std::string config_file_text(Settings& settings);

}  // namespace cli
