#include "io/hive_folders.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/strings.hpp"

namespace headrace {
namespace {

/// As in Hive, a plus sign is no space, and a percent sign that begins no escape stands for itself.
std::string unescape_folder_name(std::string_view name) {
    std::string text;
    for (std::size_t at = 0; at < name.size(); ++at) {
        if (name[at] == '%' && at + 2 < name.size() && hex_value(name[at + 1]) >= 0 && hex_value(name[at + 2]) >= 0) {
            text += static_cast<char>((hex_value(name[at + 1]) * 16) + hex_value(name[at + 2]));
            at += 2;
        } else {
            text += name[at];
        }
    }
    return text;
}

}  // namespace

std::vector<HiveFolder> hive_folders(const std::filesystem::path& file) {
    std::vector<HiveFolder> folders;
    const std::string& whole = file.native();
    const std::filesystem::path path = whole.starts_with("http") ? whole.substr(0, whole.find('?')) : whole;
    for (const std::filesystem::path& part : path.lexically_normal().parent_path()) {
        const std::string_view name = part.native();
        const std::size_t equals = name.find('=');
        if (equals == 0 || equals == std::string_view::npos) continue;
        HiveFolder folder{.key = unescape_folder_name(name.substr(0, equals)), .value = std::nullopt};
        if (const std::string_view value = name.substr(equals + 1); value != "__HIVE_DEFAULT_PARTITION__")
            folder.value = unescape_folder_name(value);
        std::erase_if(folders, [&](const HiveFolder& outer) { return outer.key == folder.key; });
        folders.push_back(std::move(folder));
    }
    return folders;
}

}  // namespace headrace
