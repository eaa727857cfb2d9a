#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "headrace/kafka/client.hpp"

namespace headrace::kafka {

/// Where a schema registry is, and how to be let in.
struct RegistryLogin {
    /// The properties overrule `list`, which has URLs between commas.
    RegistryLogin(const std::string& list, const Properties& properties);

    std::vector<std::string> urls;  ///< Without logins.
    std::string user_info;          ///< As user:password.
    std::string token;
    std::string authorities;
    std::string certificate;
    std::string key;
    std::vector<std::string> headers;
};

/// Whether it is one of those that are not librdkafka's.
[[nodiscard]] bool is_registry_property(std::string_view name);

}  // namespace headrace::kafka
