#include "gateway/flags.hpp"

#include <fmt/format.h>
#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace cli {
namespace {

constexpr int first_flag_code = 1000;

std::string name_in(std::string_view argument) {
    return std::string(argument.substr(0, argument.find('=')));
}

}  // namespace

void Values::add(const Flag& flag, std::string value) {
    std::vector<std::string>& values = given_[std::string(flag.name)];
    if (flag.kind != Flag::Kind::list) values.clear();
    values.push_back(std::move(value));
}

Values Values::with(const Values& those) const {
    Values both = those;
    both.given_.insert(given_.begin(), given_.end());
    return both;
}

std::string Values::text(std::string_view name, std::string_view otherwise) const {
    const std::vector<std::string> values = list(name);
    return values.empty() ? std::string(otherwise) : values.back();
}

std::vector<std::string> Values::list(std::string_view name) const {
    const auto found = given_.find(name);
    return found != given_.end() ? found->second : std::vector<std::string>();
}

bool Values::boolean(std::string_view name) const {
    return boolean_in(fmt::format("--{}", name), text(name, "false"));
}

std::uint64_t Values::number(std::string_view name, std::uint64_t otherwise, std::uint64_t least,
                             std::uint64_t most) const {
    if (!has(name)) return otherwise;
    return static_cast<std::uint64_t>(number_in(fmt::format("--{}", name), text(name), static_cast<std::int64_t>(least),
                                                static_cast<std::int64_t>(most)));
}

double Values::percent(std::string_view name) const {
    const std::string given = text(name, "0");
    const char* last = given.data() + given.size() - (given.ends_with('%') ? 1 : 0);
    double number = 0;
    const auto [end, error] = std::from_chars(given.data(), last, number);
    const bool in_range = number >= 0 && number <= 100;
    if (error != std::errc() || end != last || !in_range)
        refuse_value(fmt::format("--{}", name), "a number from 0 to 100", given);
    return number;
}

std::size_t Values::which(std::string_view name, const std::vector<std::string_view>& words) const {
    return word_in(fmt::format("--{}", name), text(name, words.front()), words);
}

CommandLine parse_flags(std::span<char*> arguments, std::span<const Flag> flags) {
    std::vector<option> options;
    std::string letters = "-:h";
    for (const Flag& flag : flags) {
        const bool boolean = flag.kind == Flag::Kind::boolean;
        options.push_back({flag.name.data(), boolean ? optional_argument : required_argument, nullptr,
                           first_flag_code + static_cast<int>(options.size())});
        if (flag.letter != '\0') letters += std::string{flag.letter} + (boolean ? "" : ":");
    }
    options.push_back({"help", no_argument, nullptr, 'h'});
    options.push_back({});

    CommandLine line;
    while (true) {
        const std::size_t at = static_cast<std::size_t>(optind);
        const std::string name = at < arguments.size() ? name_in(arguments[at]) : "";
        const int code =
            getopt_long(static_cast<int>(arguments.size()), arguments.data(), letters.c_str(), options.data(), nullptr);
        if (code == -1) return line;
        if (code == ':') wrong(name + " needs a value");
        if (code == 1) line.words.emplace_back(optarg);
        line.wants_help = line.wants_help || code == 'h';
        if (code == 1 || code == 'h') continue;
        const auto flag = code >= first_flag_code ? flags.begin() + (code - first_flag_code)
                                                  : std::ranges::find(flags, code, &Flag::letter);
        // A name that is cut short could come to mean another flag.
        if (flag == flags.end() || (code >= first_flag_code && name.substr(2) != flag->name))
            wrong("there is no flag " + name);
        line.values.add(*flag, optarg != nullptr ? optarg : "true");
        if (flag->name.ends_with("-password") || flag->name == "token" || flag->name == "db")
            std::memset(optarg, '*', std::strlen(optarg));
    }
}

std::string help_on(std::span<const Flag> flags) {
    std::string text;
    for (const Flag& flag : flags) {
        if (flag.help.empty()) continue;
        const std::string letter = flag.letter != '\0' ? fmt::format("-{}, ", flag.letter) : "";
        const char* value = flag.kind == Flag::Kind::boolean ? "" : (flag.kind == Flag::Kind::number ? " N" : " S");
        text += fmt::format("  {:30} {}\n", fmt::format("{}--{}{}", letter, flag.name, value), flag.help);
    }
    return text;
}

}  // namespace cli
