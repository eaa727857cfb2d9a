#include <fmt/format.h>

#include <iostream>
#include <map>

#include "common/wording.hpp"
#include "gateway/admin/daemon.hpp"
#include "gateway/admin/job_commands.hpp"
#include "gateway/admin/watch.hpp"
#include "gateway/commands.hpp"
#include "gateway/config_file.hpp"
#include "gateway/serve.hpp"

namespace cli {
namespace {

using enum Flag::Kind;

ExitStatus print_config(const CommandLine& line) {
    Settings settings = settings_from(line.values, true);
    // Only to check the values: a file without a target is a template.
    Settings complete = settings;
    if (complete.tables.empty()) complete.tables.push_back({.table = "table"});
    if (complete.topics.empty()) complete.topics.push_back({.topic = "topic", .job = complete.tables[0].table});
    if (!complete.values.has("kafka-broker")) complete.values.set("kafka-broker", {"broker"});
    if (!complete.values.has("src-table")) complete.values.set("src-table", {"table"});
    (void)plan_from(complete);
    fmt::print("{}", config_file_text(settings));
    for (const std::string& notice : settings.notices) fmt::print(stderr, "notice: {}\n", notice);
    return all_loaded;
}

ExitStatus print_version(const CommandLine& /*line*/) {
    fmt::print("headrace " HEADRACE_VERSION "\n");
    return all_loaded;
}

Plan plan_to_run(const CommandLine& line, bool mxgate) {
    const auto read = [given = line.values, mxgate] { return settings_from(given, mxgate); };
    Plan plan = plan_from(read());
    plan.read_settings = read;
    // Scripts that run mxgate, or `start`, learn from the exit status that the database is down.
    plan.gateway.start_without_database = !mxgate && plan.takes_requests();
    return plan;
}

Command command_named(std::string_view name, bool mxgate) {
    const std::vector<Flag> all(gateway_flags().begin(), gateway_flags().end());
    const std::map<std::string_view, Command> commands{
        {"serve", {all, [=](const CommandLine& line) { return serve(plan_to_run(line, mxgate)); }}},
        {"config", {all, print_config}},
        {"start", {all, [](const CommandLine& line) { return start(plan_to_run(line, true)); }}},
        {"stop",
         {process_flags({{"", "force", boolean, "", "Do not drain the queue", 'f'}}),
          [](const CommandLine& line) { return stop(line.values); }}},
        {"status", {process_flags({}), [](const CommandLine& line) { return status(line.values); }}},
        {"log",
         {process_flags({{"", "lines", number, "", "How many (default: 10)", 'n'}}),
          [](const CommandLine& line) { return show_log(line.values); }}},
        {"watch", watch_command()},
        {"get", get_command()},
        {"set", set_command()},
        {"pause", pause_command()},
        {"resume", resume_command()},
        {"version", {{}, print_version}},
    };
    const auto found = commands.find(name);
    if (found == commands.end()) wrong(fmt::format("there is no command {:?}", name));
    return found->second;
}

void print_help(const std::string& program, std::string_view name, bool named, const CommandLine& line) {
    if (!named || name == "serve" || name == "start") {
        fmt::print("Examples:\n  {0} {1} --target readings --db dbname=plant\n  {0} {1} --config mxgate.conf\n\n",
                   program, name);
    }
    fmt::print("Usage: {} {} [FLAGS]\n\n", program, named ? name : "[COMMAND]");
    for (const CommandName& each : gateway_commands) {
        if (!named) fmt::print("  {:10} {}\n", each.name, each.help);
        if (named && each.name == name) fmt::print("{}.\n", each.help);
    }
    fmt::print("{}", line.help);
}

ExitStatus run(std::span<char*> arguments) {
    const std::string program = std::filesystem::path(arguments[0]).filename();
    const std::string first = arguments.size() > 1 ? arguments[1] : "--help";
    const bool named = !first.starts_with('-') && first != "help";
    const std::string name = named ? first : "serve";
    try {
        if (first == "--version") return print_version({});
        const Command command = command_named(name, !named || is_named_mxgate(arguments));
        const CommandLine line = parse_flags(arguments.subspan(named ? 1 : 0), command.flags);
        if (line.wants_help || first == "--help" || first == "help") {
            print_help(program, name, named, line);
            return arguments.size() > 1 ? all_loaded : wrong_usage;
        }
        // It may be the rest of a password, so it is not quoted.
        if (line.words.size() > command.most_words)
            wrong("an argument belongs to no flag; a boolean is written as --flag=true");
        return command.run(line);
    } catch (const headrace::Error& error) {
        const bool usage = error.code() == headrace::ErrorCode::usage;
        (void)std::fflush(stdout);
        fmt::print(stderr, "{}: {}\n", program, plain_message(with_flags(error.what())));
        if (usage) fmt::print(stderr, "  See {} {}--help.\n", program, named ? name + ' ' : "");
        return usage ? wrong_usage : failed;
    }
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) try {
    return cli::run({argv, static_cast<std::size_t>(argc)});
} catch (const std::exception& error) {
    std::cerr << "headrace: " << error.what() << '\n';
    return cli::failed;
}
