#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>
#include <string_view>

namespace cli {

struct CommandName {
    std::string_view name;
    std::string_view help;
};

inline constexpr auto gateway_commands = std::to_array<CommandName>({
    {"serve", "Take rows over HTTP and gRPC, in the foreground"},
    {"config", "Print a configuration file for the given flags"},
    {"start", "Start a gateway in the background"},
    {"stop", "Stop a gateway, once its queue has drained"},
    {"status", "Show the gateways that run"},
    {"log", "Show the end of a gateway's log"},
    {"watch", "Show a gateway's current or past throughput"},
    {"get", "Show a running gateway's settings, pressure or processes"},
    {"set", "Change a running gateway's slots, interval, log level or high-water mark"},
    {"pause", "Stop writing and release the tables' locks; requests wait until resume"},
    {"resume", "End a pause, and read the tables' definitions again"},
    {"version", "Show the version"},
});

[[nodiscard]] inline bool is_named_mxgate(std::span<char*> arguments) {
    const std::filesystem::path name = std::filesystem::path(arguments.empty() ? "" : arguments[0]).filename();
    return name == "mxgate" || name == "mxgated";
}

/// Whether a command line is for headrace-gateway.
[[nodiscard]] inline bool is_for_gateway(std::span<char*> arguments) {
    if (is_named_mxgate(arguments)) return true;
    if (arguments.size() < 2) return false;
    const std::string_view first = arguments[1];
    if (!first.starts_with('-'))
        return std::ranges::find(gateway_commands, first, &CommandName::name) != gateway_commands.end();
    return std::ranges::any_of(arguments, [](std::string_view argument) {
        const std::string_view flag = argument.substr(0, argument.find('='));
        return flag == "--source" || flag == "--config";
    });
}

}  // namespace cli
