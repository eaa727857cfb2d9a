#include "io/places/table_folders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "io/inputs.hpp"
#include "io/places/path_pattern.hpp"

namespace headrace {
namespace {

/// Tables seldom have more levels of partitions, and each level costs requests.
constexpr int most_levels_above = 6;

std::filesystem::path whole_path(const Place::Address& address) {
    const std::filesystem::path path = address.scheme.empty()
                                           ? std::filesystem::absolute("." / std::filesystem::path(address.path))
                                           : std::filesystem::path(address.path);
    return (path / "").lexically_normal().parent_path();
}

Place::Address below(Place::Address folder, const std::string& name) {
    folder.path = std::filesystem::path(folder.path) / name;
    return folder;
}

bool is_iceberg_metadata(const std::string& name) {
    return name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
}

/// The kind of table whose own folder the part of a path at `index` is. Empty if none.
std::string kind_shown_by(const std::vector<std::string>& parts, std::size_t index) {
    if (parts[index] == "_delta_log") return "a Delta";
    if (parts[index] == ".hoodie") return "a Hudi";
    return parts[index] == "metadata" && is_iceberg_metadata(parts.back()) ? "an Iceberg" : "";
}

[[noreturn]] void refuse_table(const std::string& name, const std::string& kind) {
    throw Error(ErrorCode::input,
                fmt::format("{} is {} table, whose files also hold rows that have been updated or deleted", name, kind),
                kind == "a Hudi" ? "Load it with headrace-hudi, or with read_hudi()."
                                 : "Read it with its own Python package, and give headrace.load() the result.");
}

}  // namespace

void check_member_of_no_table(const std::string& archive, const std::string& member) {
    const std::vector<std::string> parts = path_parts(member);
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
        if (const std::string kind = kind_shown_by(parts, i); !kind.empty()) refuse_table(archive, kind);
    }
}

bool may_be_table_data(const std::string& path) {
    const std::string extension = extension_of(path);
    return extension == ".parquet" || extension == ".avro" || extension == ".orc";
}

void TableFolders::note(const Place& place, const Place::Address& folder, const Place::Entry& entry,
                        const std::stop_token& stop) {
    if (entry.path.find("_delta_log") == std::string::npos && entry.path.find(".hoodie") == std::string::npos &&
        entry.path.find("metadata") == std::string::npos)
        return;
    const std::vector<std::string> parts = path_parts(entry.path);
    Place::Address root = folder;
    for (std::size_t i = 0; i + (entry.input ? 1 : 0) < parts.size(); root = below(root, parts[i++])) {
        if (std::string kind = kind_shown_by(parts, i); !kind.empty()) kinds_[whole_path(root)] = std::move(kind);
        if (parts[i] == "metadata" && !entry.input) look_at(place, root, stop);
    }
}

void TableFolders::look_at(const Place& place, const Place::Address& folder, const std::stop_token& stop) {
    const auto entries_of = [&](const char* name) {
        try {
            return place.list(below(folder, name), false, stop);
        } catch (const Error& error) {
            // The right to read a folder need not extend to those above it.
            if (error.code() == ErrorCode::cancelled) throw;
            return std::vector<Place::Entry>();
        }
    };
    std::string& kind = kinds_[whole_path(folder)];
    if (!entries_of("_delta_log").empty()) kind = "a Delta";
    if (!entries_of(".hoodie").empty()) kind = "a Hudi";
    if (std::ranges::any_of(entries_of("metadata"), is_iceberg_metadata, &Place::Entry::path)) kind = "an Iceberg";
}

void TableFolders::look_above(const Place& place, Place::Address address, const std::stop_token& stop) {
    std::filesystem::path folder = whole_path(address).parent_path();
    for (int level = 0; level < most_levels_above && folder.has_filename(); ++level, folder = folder.parent_path()) {
        if (kinds_.contains(folder) || folder.filename().native().find('=') != std::string::npos) continue;
        address.path = folder;
        look_at(place, address, stop);
    }
}

void TableFolders::check(const Place::Address& file) const {
    if (kinds_.empty()) return;
    for (std::filesystem::path folder = whole_path(file).parent_path(); folder.has_filename();
         folder = folder.parent_path()) {
        const auto known = kinds_.find(folder);
        if (known == kinds_.end() || known->second.empty()) continue;
        refuse_table((file.scheme.empty() ? "" : file.scheme + "://") + printable(folder.native(), 1000),
                     known->second);
    }
}

}  // namespace headrace
