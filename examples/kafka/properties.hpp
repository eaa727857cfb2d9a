#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "kafka/library.hpp"

namespace kafka {

/// The properties that a process was given. They may be secrets, so they are never stored or logged.
class LocalProperties {
public:
    /// Lines of NAME=VALUE. Those below a line [CONSUMER] are for that consumer alone.
    void read(const std::filesystem::path& file);
    void add(std::string_view assignment);

    /// Notes brokers that the process's own user has named, as host:port,host:port.
    void trust(std::string_view brokers);
    [[nodiscard]] bool trusts(std::string_view brokers) const;
    [[nodiscard]] Properties of(std::string_view consumer) const;

private:
    void add(const std::string& section, std::string_view assignment, const std::string& place);

    std::map<std::string, Properties> sections_;
    std::set<std::string> trusted_;
};

}  // namespace kafka
