#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace headrace {

/// A folder named `key=value`, which gives one field's value for all the files below it.
struct HiveFolder {
    std::string key;
    std::optional<std::string> value;  ///< Empty for NULL.

    bool operator==(const HiveFolder&) const = default;
};

/// Such folders in the path as it is given, outermost first, with their percent-escapes decoded. If a key comes
/// twice, the inner folder gives its value.
[[nodiscard]] std::vector<HiveFolder> hive_folders(const std::filesystem::path& file);

}  // namespace headrace
