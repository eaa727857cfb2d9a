#pragma once

#include <optional>
#include <regex>
#include <string>
#include <vector>

namespace kafka {

/// The topics that a consumer reads: some by name, and any whose whole name a pattern matches.
class Subscription {
public:
    Subscription() = default;
    /// The names are between commas. Throws if one is no topic's, the pattern is bad, or there is neither.
    Subscription(const std::string& names, std::string pattern);

    /// Sorted.
    [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
    /// As the constructor takes them.
    [[nodiscard]] std::string list() const;
    [[nodiscard]] const std::string& pattern() const { return pattern_; }
    [[nodiscard]] bool is_one_topic() const { return names_.size() == 1 && pattern_.empty(); }
    /// No pattern matches a name that starts with __, as Kafka's own topics do.
    [[nodiscard]] bool includes(const std::string& topic) const;
    /// The names and the pattern, for people and for a consumer's default name.
    [[nodiscard]] std::string title() const;

private:
    std::vector<std::string> names_;
    std::string pattern_;
    std::optional<std::regex> expression_;
};

}  // namespace kafka
