#include <iostream>

#include "command_line.hpp"
#include "load.hpp"

int main(int argc, char** argv) try {
    const auto parsed = cli::parse_command_line(argc, argv);
    const auto* command = std::get_if<cli::LoadCommand>(&parsed);
    return command != nullptr ? cli::load(*command) : std::get<cli::ExitStatus>(parsed);
} catch (const std::exception& error) {
    std::cerr << "headrace: " << error.what() << '\n';
    return cli::failed;
}
