#include "gateway/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

namespace cli {
namespace {

/// The keys of [job] that are the same for every table.
constexpr auto gateway_wide = std::to_array<std::string_view>(
    {"allow-dynamic", "error-handling", "max-errors", "timezone", "date-order", "decimal-comma"});

class Reader {
public:
    explicit Reader(Settings& settings) : settings_(&settings) {}

    /// mxgate's releases have moved keys between sections, so a key is known by its name alone.
    void read(const toml::table& section, const std::string& path) {
        for (const auto& [key, node] : section) {
            const std::string name = path + std::string(key.str());
            if (name == "job.target" || name == "target") {
                read_targets(node);
            } else if (name == "source.kafka.topic") {
                read_topics(node);
            } else if (node.is_table()) {
                read(*node.as_table(), name + '.');
            } else {
                read_key(key.str(), node, name, settings_->values);
            }
        }
    }

private:
    [[noreturn]] void refuse(const toml::node& node, std::string_view why) const {
        wrong(fmt::format("{}: line {}: {}", settings_->file.string(), node.source().begin.line, why));
    }

    [[nodiscard]] std::string text_of(const toml::node& node) const {
        if (node.is_boolean()) return node.value_or(false) ? "true" : "false";
        if (node.is_integer()) return std::to_string(node.value_or(std::int64_t{0}));
        if (node.is_floating_point()) return fmt::format("{}", node.value_or(0.0));
        if (!node.is_string()) refuse(node, "the value must be a string, a number, true or false");
        return node.value_or(std::string());
    }

    void read_key(std::string_view key, const toml::node& node, const std::string& path, Values& into) {
        const auto flag = std::ranges::find(gateway_flags(), key, &Flag::name);
        const bool in_target = &into != &settings_->values;
        if (flag == gateway_flags().end() || flag->section.empty()) {
            ignore(path);
        } else if (in_target && (flag->section != "job" || std::ranges::count(gateway_wide, key) > 0)) {
            refuse(node, fmt::format("{} is the same for all tables, so it belongs in [{}]", key, flag->section));
        } else if (node.is_array() && flag->kind == Flag::Kind::list) {
            into.set(key, {});
            for (const toml::node& item : *node.as_array()) into.add(*flag, text_of(item));
        } else {
            into.add(*flag, text_of(node));
        }
    }

    void read_targets(const toml::node& node) {
        if (node.is_array()) {
            for (const toml::node& target : *node.as_array()) read_targets(target);
            return;
        }
        Settings::Table& table = settings_->tables.emplace_back();
        if (!node.is_table()) return void(table.table = text_of(node));
        const toml::table& keys = *node.as_table();
        if (!keys.contains("table")) refuse(node, "this target lacks the key \"table\"");
        table.name = keys["name"].value_or(std::string());
        const std::string schema = keys["schema"].value_or(std::string());
        table.table = text_of(keys.at("table"));
        if (!schema.empty() && !table.table.starts_with(schema + '.')) table.table = schema + '.' + table.table;
        for (const auto& [key, value] : keys) {
            if (key != "name" && key != "schema" && key != "table")
                read_key(key.str(), value, "job.target." + std::string(key.str()), table.own);
        }
    }

    void read_topics(const toml::node& node) {
        if (node.is_array()) {
            for (const toml::node& topic : *node.as_array()) read_topics(topic);
            return;
        }
        if (!node.is_table() || !node.as_table()->contains("topic"))
            refuse(node, "each topic is a section [[source.kafka.topic]] with the key \"topic\"");
        Settings::Topic& topic = settings_->topics.emplace_back();
        const std::map<std::string_view, std::string*> places{{"topic", &topic.topic},
                                                              {"consumer-group", &topic.group},
                                                              {"partition", &topic.partition},
                                                              {"job", &topic.job}};
        for (const auto& [key, value] : *node.as_table()) {
            if (const auto place = places.find(key.str()); place != places.end()) {
                *place->second = text_of(value);
            } else {
                ignore("source.kafka.topic." + std::string(key.str()));
            }
        }
    }

    void ignore(const std::string& path) {
        settings_->notices.push_back(fmt::format("the key {:?} has no meaning here, and is ignored", path));
    }

    Settings* settings_;
};

std::string toml_string(const std::string& text) {
    std::ostringstream out;
    out << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
    return out.str();
}

std::string toml_value(const Flag& flag, const Values& values) {
    if (flag.kind == Flag::Kind::boolean) return values.boolean(flag.name) ? "true" : "false";
    const std::string text = values.text(flag.name);
    if (flag.kind == Flag::Kind::number && !text.empty() && text.find_first_not_of("0123456789") == std::string::npos)
        return std::to_string(std::stoull(text));
    if (flag.kind != Flag::Kind::list) return toml_string(text);
    std::vector<std::string> items = values.list(flag.name);
    std::ranges::transform(items, items.begin(), toml_string);
    return fmt::format("[{}]", fmt::join(items, ", "));
}

/// Where a secret should go instead, or nothing if this is none.
std::string_view place_for_secret(const Flag& flag, const std::string& value) {
    if (value.empty()) return {};
    if (flag.name == "token") return "HEADRACE_TOKEN or a token-file";
    const std::size_t scheme = value.find("://");
    const std::size_t at = value.rfind('@');
    const bool in_uri = scheme != std::string::npos && at != std::string::npos && value.find(':', scheme + 1) < at;
    const bool in_db = flag.name == "db" && (in_uri || value.find("password") != std::string::npos);
    return in_db || flag.name.ends_with("-password") ? "PGPASSWORD or ~/.pgpass" : "";
}

std::string qualified(const std::string& table) {
    return table.find('.') == std::string::npos ? "public." + table : table;
}

std::string job_name(const Settings::Table& target) {
    return target.name.empty() ? "job_text_to_" + qualified(target.table) : target.name;
}

std::string topics_text(const Settings& settings) {
    const std::vector<Settings::Topic> sample{
        {.topic = "TOPIC", .job = settings.tables.empty() ? "" : job_name(settings.tables[0])}};
    std::string text;
    for (const Settings::Topic& topic : settings.topics.empty() ? sample : settings.topics) {
        text += fmt::format(
            "\n  {0}[[source.kafka.topic]]\n  {0}  topic = {1}\n  {0}  consumer-group = {2}\n"
            "  {0}  partition = {3}\n  {0}  job = {4}\n",
            settings.topics.empty() ? "# " : "", toml_string(topic.topic), toml_string(topic.group),
            toml_string(topic.partition), toml_string(topic.job));
    }
    return text;
}

std::string targets_text(const Settings& settings) {
    std::string text;
    for (const Settings::Table& target : settings.tables) {
        const Values& own = target.own;
        text += fmt::format("\n  [[job.target]]\n    name = {}\n    table = {}\n", toml_string(job_name(target)),
                            toml_string(qualified(target.table)));
        for (const Flag& flag : gateway_flags()) {
            if (own.has(flag.name)) text += fmt::format("    {} = {}\n", flag.name, toml_value(flag, own));
        }
    }
    return text;
}

}  // namespace

Settings read_config_file(const std::filesystem::path& path) {
    Settings settings;
    settings.file = path;
    if (!std::filesystem::is_regular_file(path)) wrong(fmt::format("--config: there is no file {}", path.string()));
    try {
        Reader(settings).read(toml::parse_file(path.string()), "");
    } catch (const toml::parse_error& error) {
        // What follows "saw" quotes the file, which may be a password.
        const std::string_view why = error.description();
        wrong(
            fmt::format("{}: line {}: {}", path.string(), error.source().begin.line, why.substr(0, why.find(", saw"))));
    }
    return settings;
}

std::string config_file_text(Settings& settings) {
    std::string text = "# Start it with: mxgate start --config FILE\n# A key in a comment shows its default.\n";
    std::string_view section;
    for (const Flag& flag : gateway_flags()) {
        if (flag.section.empty() || flag.help.empty()) continue;
        if (flag.section != section) {
            if (section == "job") text += targets_text(settings);
            if (section == "source.kafka") text += topics_text(settings);
            text += fmt::format("\n[{}]\n", section = flag.section);
        }
        if (const std::string_view place = place_for_secret(flag, settings.values.text(flag.name)); !place.empty()) {
            settings.notices.push_back(
                fmt::format("--{} holds a secret, so it is left out of the file; use {}", flag.name, place));
            text += fmt::format("  # {} is left out: use {}\n", flag.name, place);
            continue;
        }
        Values usual;
        if (flag.kind != Flag::Kind::list) usual.add(flag, std::string(flag.usual));
        const bool given = settings.values.has(flag.name);
        text += fmt::format("  {}{} = {}\n", given ? "" : "# ", flag.name,
                            toml_value(flag, given ? settings.values : usual));
    }
    return text;
}

}  // namespace cli
