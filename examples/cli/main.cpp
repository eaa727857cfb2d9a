#include <iostream>

#include "command_line.hpp"
#include "common/secrets.hpp"
#include "common/wording.hpp"
#include "gateway/commands.hpp"
#include "load.hpp"
#include "twin.hpp"

int main(int argc, char** argv) try {
    if (cli::is_for_gateway({argv, static_cast<std::size_t>(argc)}))
        cli::become_twin("headrace-gateway", argv, "HEADRACE_GATEWAY");
    const auto parsed = cli::parse_command_line(argc, cli::hide_secret_arguments(argc, argv));
    const auto* command = std::get_if<cli::LoadCommand>(&parsed);
    return command != nullptr ? cli::load(*command) : std::get<cli::ExitStatus>(parsed);
} catch (const std::exception& error) {
    std::cerr << "headrace: " << cli::plain_message(error.what()) << '\n';
    return cli::failed;
}
