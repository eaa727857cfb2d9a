#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "gateway/flags.hpp"

namespace cli {

/// Those of a gateway, in the order of the configuration file.
[[nodiscard]] std::span<const Flag> gateway_flags();

/// A gateway's flags over its configuration file.
struct Settings {
    struct Table {
        std::string table;
        Values own{};
        std::string name{};

        [[nodiscard]] bool operator==(const Table&) const = default;
    };
    struct Topic {
        std::string topic{};
        std::string group{};
        std::string partition = "*";
        std::string job{};

        [[nodiscard]] bool operator==(const Topic&) const = default;
    };
    Values values;
    std::vector<Table> tables;
    std::vector<Topic> topics;
    std::filesystem::path file;
    bool mxgate_defaults = true;
    std::vector<std::string> notices;
};

[[nodiscard]] Settings settings_from(const Values& given, bool mxgate_defaults);

}  // namespace cli
