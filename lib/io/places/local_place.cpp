#include "io/places/local_place.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "io/inputs.hpp"
#include "io/places/path_pattern.hpp"

namespace headrace {
namespace {

namespace fs = std::filesystem;

class LocalPlace final : public Place {
public:
    [[nodiscard]] bool has_scheme(const std::string& scheme) const override { return scheme.empty(); }

    [[nodiscard]] std::shared_ptr<Input> find(const Address& address, const std::stop_token& /*stop*/) const override {
        std::error_code unreadable;
        const fs::file_status status = fs::status(address.path, unreadable);
        const bool is_pattern = has_wildcard(address.path) && !fs::exists(status);
        return address.path != "-" && (fs::is_directory(status) || is_pattern) ? nullptr : file_input(address.path);
    }

    [[nodiscard]] std::vector<Entry> list(const Address& folder, bool /*deep*/,
                                          const std::stop_token& /*stop*/) const override {
        std::vector<Entry> entries;
        std::error_code error;
        fs::directory_iterator each(folder.path.empty() ? "." : folder.path, error);
        if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) return entries;
        for (; !error && each != fs::directory_iterator(); each.increment(error)) {
            std::error_code broken_link;
            const fs::path name = each->path().filename();
            if (each->is_directory(broken_link)) {
                entries.push_back({.path = name});
            } else if (!each->is_other(broken_link)) {
                entries.push_back({.path = name, .input = listed_file_input(folder.path / name)});
            }
        }
        if (!error) return entries;
        throw Error(ErrorCode::input,
                    fmt::format("{} cannot be listed: {}", printable(folder.path, 1000), error.message()));
    }
};

}  // namespace

const Place& local_place() {
    static const LocalPlace place;
    return place;
}

}  // namespace headrace
