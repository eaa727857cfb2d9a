#include "io/places/path_pattern.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/strings.hpp"
#include "io/inputs.hpp"

namespace headrace {

std::vector<std::string> path_parts(std::string_view path) {
    std::vector<std::string> parts;
    for (const auto part : std::views::split(path, '/')) {
        if (const std::string_view name(part.begin(), part.end()); !name.empty() && name != ".")
            parts.emplace_back(name);
    }
    return parts;
}

bool is_passed_over(const std::string& name, bool is_folder) {
    if (name.starts_with('.') || name.starts_with("~$")) return true;
    if (is_folder) return name == "lost+found" || (name.starts_with('_') && name.find('=') == std::string::npos);
    const std::string lower = ascii_lower(name);
    if (name.starts_with('_')) {
        // Hadoop's tools hide all such names, but a person's _2024.csv is data.
        static constexpr std::array data{".csv", ".tsv",  ".jsonl", ".ndjson", ".parquet",
                                         ".zip", ".xlsx", ".avro",  ".arrow"};
        return std::ranges::find(data, extension_of(lower)) == data.end();
    }
    static constexpr std::array endings{".crc",      ".md5",      ".sha1",       ".sha256",  ".done",     ".ok",
                                        ".ready",    ".tmp",      ".part",       ".partial", ".filepart", "._copying_",
                                        "_$folder$", ".download", ".crdownload", "~"};
    return lower == "thumbs.db" || lower == "desktop.ini" ||
           std::ranges::any_of(endings, [&](const char* ending) { return lower.ends_with(ending); });
}

PathPattern::PathPattern(std::string_view pattern) {
    for (std::string& part : path_parts(pattern)) {
        if (part.starts_with("**")) parts_.emplace_back("**");
        if (part != "**") parts_.push_back(part.starts_with("**") ? part.substr(1) : std::move(part));
    }
    if (parts_.empty()) parts_.emplace_back("**");
    if (parts_.back() == "**") parts_.emplace_back("*");
}

std::vector<bool> PathPattern::reach(std::string_view path, bool is_folder) const {
    const auto pass_empty_folders = [&](std::vector<bool>& reached) {
        for (std::size_t i = 0; i < parts_.size(); ++i) {
            if (reached[i] && parts_[i] == "**") reached[i + 1] = true;
        }
    };
    std::vector<bool> reached(parts_.size() + 1);
    reached[0] = true;
    pass_empty_folders(reached);
    const std::vector<std::string> names = path_parts(path);
    for (const std::string& name : names) {
        const bool is_hidden = is_passed_over(name, is_folder || &name != &names.back());
        std::vector<bool> next(reached.size());
        for (std::size_t i = 0; i < parts_.size(); ++i) {
            const std::string& part = parts_[i];
            const bool is_asked_for = part == name || ((name[0] == '.' || name[0] == '_') && part[0] == name[0]);
            if (!reached[i] || (is_hidden && !is_asked_for)) continue;
            if (part == "**") {
                next[i] = true;
            } else if (part == name || fnmatch(part.c_str(), name.c_str(), FNM_NOESCAPE) == 0) {
                next[i + 1] = true;
            }
        }
        reached = std::move(next);
        pass_empty_folders(reached);
    }
    return reached;
}

bool PathPattern::matches(std::string_view file) const {
    return reach(file, false).back();
}

bool PathPattern::may_match_below(std::string_view folder) const {
    const std::vector<bool> reached = reach(folder, true);
    return std::find(reached.begin(), reached.end() - 1, true) != reached.end() - 1;
}

bool PathPattern::is_deep_from(std::size_t depth) const {
    return static_cast<std::size_t>(std::ranges::find(parts_, "**") - parts_.begin()) <=
           std::min(depth, parts_.size() - 1);
}

}  // namespace headrace
