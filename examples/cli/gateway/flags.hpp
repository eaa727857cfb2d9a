#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/text.hpp"

namespace cli {

/// A flag and, if it has a section, a key of the configuration file.
struct Flag {
    enum class Kind { text, number, boolean, list };

    std::string_view section;
    std::string_view name;
    Kind kind = Kind::text;
    std::string_view usual{};  ///< Its default under mxgate's names.
    std::string_view help{};   ///< Empty for one that has no meaning here.
    char letter = '\0';
    bool is_shared = false;  ///< The library's table of options reads its value.
};

/// What was given for some flags, by name. The getters throw if a value does not suit.
class Values {
public:
    void add(const Flag& flag, std::string value);
    void set(std::string_view name, std::vector<std::string> values) { given_[std::string(name)] = std::move(values); }
    /// These, overruled by those.
    [[nodiscard]] Values with(const Values& those) const;
    /// Gives one flag the value that it has in those, or none if it has none there.
    void copy(std::string_view name, const Values& those);
    [[nodiscard]] bool operator==(const Values&) const = default;

    [[nodiscard]] bool has(std::string_view name) const { return given_.contains(name); }
    [[nodiscard]] std::string text(std::string_view name, std::string_view otherwise = {}) const;
    [[nodiscard]] std::vector<std::string> list(std::string_view name) const;
    [[nodiscard]] bool boolean(std::string_view name) const;
    [[nodiscard]] std::uint64_t number(std::string_view name, std::uint64_t otherwise, std::uint64_t least = 0,
                                       std::uint64_t most = std::numeric_limits<std::int32_t>::max()) const;

    /// From 0 to 100, with or without the sign.
    [[nodiscard]] double percent(std::string_view name) const;

    /// The first choice is the default.
    template <class T>
    [[nodiscard]] T choice(std::string_view name, const Choices<T>& choices) const {
        return choices[which(name, words_of(choices))].second;
    }
    [[nodiscard]] std::size_t which(std::string_view name, const std::vector<std::string_view>& words) const;

private:
    std::map<std::string, std::vector<std::string>, std::less<>> given_;
};

struct CommandLine {
    Values values;
    std::vector<std::string> words;  ///< What is no flag.
    bool wants_help = false;
    std::string help;
};

/// Takes --flag value and --flag=value, and a boolean bare or as --flag=false. Secrets are wiped from `arguments`,
/// where other users could see them. The first argument is passed over.
[[nodiscard]] CommandLine parse_flags(std::span<char*> arguments, std::span<const Flag> flags);

}  // namespace cli
