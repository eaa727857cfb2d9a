#include "io/places/find_inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "base/strings.hpp"
#include "base/waiting.hpp"
#include "io/places/local_place.hpp"
#include "io/places/path_pattern.hpp"
#include "io/places/table_folders.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_found_inputs = 1'000'000;

/// In a store's address, a question mark is a wildcard unless a setting follows it.
std::size_t start_of_query(const Place::Address& address) {
    const std::string& text = address.path;
    if (address.scheme.starts_with("http")) return std::min(text.find('?'), text.size());
    for (std::size_t mark = 0; (mark = text.find('?', mark + 1)) != std::string::npos;) {
        const std::size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", mark + 1);
        if (end != std::string::npos && end > mark + 1 && text[end] == '=') return mark;
    }
    return text.size();
}

Place::Address parse_address(const std::string& text) {
    const std::size_t colon = text.find("://");
    const auto is_in_scheme = [](char c) { return is_letter(c) || is_digit(c) || c == '+' || c == '-'; };
    if (colon == std::string::npos || colon == 0 || !std::ranges::all_of(text.substr(0, colon), is_in_scheme))
        return {.path = text};
    Place::Address address{.scheme = ascii_lower(text.substr(0, colon)), .path = text.substr(colon + 3)};
    if (address.scheme == "file") return {.path = address.path};
    address.query = address.path.substr(start_of_query(address));
    address.path.resize(address.path.size() - address.query.size());
    return address;
}

/// One search for the inputs at some addresses.
class InputSearch {
public:
    InputSearch(const FileOptions& options, std::stop_token stop) : options_(&options), stop_(std::move(stop)) {}

    /// Returns whether the address has any input.
    bool add(const Place::Address& address) {
        const Place& place = place_of(address.scheme);
        if (std::shared_ptr<Input> input = place.find(address, stop_)) {
            if (may_be_table_data(address.path) && !address.scheme.starts_with("http")) named_.push_back(address);
            inputs_.push_back(std::move(input));
            return true;
        }
        std::error_code unreadable;
        const bool is_folder = address.scheme.empty() && std::filesystem::is_directory(address.path, unreadable);
        const std::size_t wildcard = is_folder ? std::string::npos : address.path.find_first_of("*?[");
        Place::Address base = address;
        if (wildcard != std::string::npos) base.path.resize(address.path.rfind('/', wildcard) + 1);
        std::vector<Place::Entry> found = search(place, base, PathPattern(address.path.substr(base.path.size())));
        for (Place::Entry& entry : found) inputs_.push_back(std::move(entry.input));
        has_searched_ = true;
        return !found.empty();
    }

    [[nodiscard]] Inputs finish() {
        // The shell may have expanded a pattern. One file alone, or a format that is given, is taken at its word.
        if (named_.size() > 1 && options_->format.empty()) {
            for (const Place::Address& file : named_) tables_.look_above(place_of(file.scheme), file, stop_);
            for (const Place::Address& file : named_) tables_.check(file);
        }
        if (!has_searched_) return std::move(inputs_);
        // Two patterns, or a link, may lead to the same file.
        Inputs distinct;
        std::unordered_set<std::string> seen;
        for (std::shared_ptr<Input>& input : inputs_) {
            if (seen.insert(input->location()).second) distinct.push_back(std::move(input));
        }
        return distinct;
    }

private:
    [[nodiscard]] const Place& place_of(const std::string& scheme) const {
        for (const std::shared_ptr<const Place>& place : options_->places | std::views::reverse) {
            if (place->has_scheme(scheme)) return *place;
        }
        if (scheme.empty()) return local_place();
        throw Error(ErrorCode::usage, fmt::format("this program cannot read from {}:// addresses", scheme),
                    options_->places.empty() ? "Add the web and the object stores with add_modules()."
                                             : "Give a path, or an address in http, https, s3, gs, az or abfss.");
    }

    [[nodiscard]] static Place::Address at(Place::Address base, const std::string& path) {
        if (!path.empty()) base.path = std::filesystem::path(base.path) / path;
        return base;
    }

    std::vector<Place::Entry> search(const Place& place, const Place::Address& base, const PathPattern& pattern) {
        std::vector<Place::Entry> found;
        std::set<std::filesystem::path> visited;
        for (std::set<std::string> folders{""}; !folders.empty();) {
            if (stop_.stop_requested()) throw_cancelled();
            const std::string path = folders.extract(folders.begin()).value();
            const Place::Address folder = at(base, path);
            // Links could lead round in a circle.
            std::error_code missing;
            if (base.scheme.empty() &&
                !visited.insert(std::filesystem::canonical("." / std::filesystem::path(folder.path), missing)).second)
                continue;
            const bool is_deep = pattern.is_deep_from(path_parts(path).size()) ||
                                 (pattern.has_folders() && !place.lists_folders(folder));
            for (Place::Entry& entry : place.list(folder, is_deep, stop_)) {
                tables_.note(place, folder, entry, stop_);
                if (!path.empty()) entry.path.insert(0, path + '/');
                if (!entry.input && pattern.may_match_below(entry.path)) folders.insert(entry.path);
                if (entry.input && pattern.matches(entry.path)) found.push_back(std::move(entry));
            }
            if (found.size() + inputs_.size() > most_found_inputs)
                throw Error(ErrorCode::input, "there are more than 1,000,000 files", "Load them folder by folder.");
        }
        std::ranges::sort(found, {}, &Place::Entry::path);
        if (std::ranges::any_of(found, may_be_table_data, &Place::Entry::path)) tables_.look_above(place, base, stop_);
        for (const Place::Entry& entry : found) tables_.check(at(base, entry.path));
        return found;
    }

    const FileOptions* options_;
    std::stop_token stop_;
    TableFolders tables_;
    Inputs inputs_;
    bool has_searched_ = false;          ///< Some address was a folder or a pattern.
    std::vector<Place::Address> named_;  ///< The files that were given by name, and could be a table's.
};

[[noreturn]] void refuse_no_input(const Place::Address& address) {
    const std::string name = printable((address.scheme.empty() ? "" : address.scheme + "://") + address.path, 1000);
    if (has_wildcard(address.path)) throw Error(ErrorCode::input, "no file matches " + name);
    throw Error(ErrorCode::input, name + (address.scheme.empty() ? " is a directory with no file to load"
                                                                 : " does not exist, or holds no file to load"));
}

}  // namespace

Inputs find_any_inputs(const std::vector<std::filesystem::path>& addresses, const FileOptions& options,
                       bool may_be_missing, const std::stop_token& stop) {
    InputSearch search(options, stop);
    for (const std::filesystem::path& text : addresses) {
        const Place::Address address = parse_address(text);
        // A store has no empty folders, so only a last slash tells one from an object that is missing.
        const bool may_be_empty = address.scheme.empty() || has_wildcard(address.path) || address.path.ends_with('/');
        if (!search.add(address) && !may_be_empty && !may_be_missing) refuse_no_input(address);
    }
    return search.finish();
}

std::vector<std::shared_ptr<Input>> find_inputs(const std::vector<std::filesystem::path>& addresses,
                                                const FileOptions& options, const std::stop_token& stop) {
    InputSearch search(options, stop);
    for (const std::filesystem::path& text : addresses) {
        if (const Place::Address address = parse_address(text); !search.add(address)) refuse_no_input(address);
    }
    return search.finish();
}

}  // namespace headrace
