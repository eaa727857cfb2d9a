#include "kafka/subscription.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kafka/library.hpp"
#include "kafka/text.hpp"

namespace kafka {
namespace {

constexpr std::size_t longest_topic = 249;
constexpr std::size_t longest_pattern = 2000;

}  // namespace

Subscription::Subscription(const std::string& names, std::string pattern)
    : names_(items_of(names)), pattern_(std::move(pattern)) {
    std::ranges::sort(names_);
    names_.erase(std::ranges::unique(names_).begin(), names_.end());
    for (const std::string& name : names_) {
        if (name.size() > longest_topic ||
            lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos)
            wrong(fmt::format("{} cannot be the name of a topic; for a pattern, use --topic-pattern, or PATTERN in SQL",
                              shown(name)));
    }
    if (names_.empty() && pattern_.empty()) wrong("a consumer needs a topic, or a pattern of topics");
    if (pattern_.size() > longest_pattern)
        wrong(fmt::format("a pattern of topics is text of up to {} bytes", longest_pattern));
    try {
        if (!pattern_.empty()) expression_.emplace(pattern_, std::regex::nosubs);
    } catch (const std::regex_error&) {
        wrong(fmt::format("{} is not a valid regular expression; an example is shop\\..*", shown(pattern_)));
    }
}

std::string Subscription::list() const {
    return fmt::format("{}", fmt::join(names_, ","));
}

bool Subscription::includes(const std::string& topic) const {
    return std::ranges::binary_search(names_, topic) ||
           (expression_ && !topic.starts_with("__") && std::regex_match(topic, *expression_));
}

std::string Subscription::title() const {
    return list() + (names_.empty() || pattern_.empty() ? "" : ",") + pattern_;
}

}  // namespace kafka
