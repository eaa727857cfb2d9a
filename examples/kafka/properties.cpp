#include "kafka/properties.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "kafka/library.hpp"
#include "kafka/text.hpp"

namespace kafka {

void LocalProperties::read(const std::filesystem::path& file) {
    std::ifstream lines(file);
    if (!lines || std::filesystem::is_directory(file)) wrong(fmt::format("{} cannot be read", file.string()));
    std::string section;
    std::size_t number = 0;
    for (std::string line; std::getline(lines, line);) {
        if (++number == 1 && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
        const std::string_view text = trimmed(line);
        if (text.empty() || text.starts_with('#') || text.starts_with('!') || text.starts_with(';')) continue;
        if (text.starts_with('[') && text.ends_with(']')) {
            section = lower(trimmed(text.substr(1, text.size() - 2)));
        } else {
            add(section, text, fmt::format("{}: line {}", file.string(), number));
        }
    }
}

void LocalProperties::add(std::string_view assignment) {
    add({}, assignment, "-X");
}

void LocalProperties::add(const std::string& section, std::string_view assignment, const std::string& place) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) wrong(place + ": a property is written as NAME=VALUE");
    const std::string name = lower(trimmed(assignment.substr(0, equals)));
    const std::string value(trimmed(assignment.substr(equals + 1)));
    if (const std::string objection = objection_to(name, value); !objection.empty()) wrong(place + ": " + objection);
    sections_[section][name] = value;
}

void LocalProperties::trust(std::string_view brokers) {
    for (const std::string& broker : items_of(brokers)) trusted_.insert(broker);
}

bool LocalProperties::trusts(std::string_view brokers) const {
    return std::ranges::all_of(items_of(brokers), [&](const std::string& broker) { return trusted_.contains(broker); });
}

Properties LocalProperties::of(std::string_view consumer) const {
    Properties properties;
    for (const std::string& section : {lower(consumer), std::string()}) {
        if (const auto found = sections_.find(section); found != sections_.end())
            properties.insert(found->second.begin(), found->second.end());
    }
    return properties;
}

}  // namespace kafka
