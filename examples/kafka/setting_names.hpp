#pragma once

// The consumer's settings under the names that GBase's own consumer has for them.

#include <span>
#include <string_view>

#include "kafka/library.hpp"

namespace kafka {

/// Its `help` is empty if it is one of GBase's that is taken and ignored.
struct KnownSetting : Setting {
    std::string_view gbase_name{};
};

[[nodiscard]] std::span<const KnownSetting> known_settings();
/// By either name, in any letter case, with - for _. Throws if there is none.
[[nodiscard]] const KnownSetting& known_setting(std::string_view name);

}  // namespace kafka
