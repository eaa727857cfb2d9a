#include "data/values/zone_clock.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <stdexcept>

#include "base/strings.hpp"
#include "headrace/value.hpp"

namespace headrace {
namespace {

/// Reads +9, +09, +0900 and +09:00, and Java's GMT+09:00.
std::optional<std::int32_t> fixed_zone_offset(std::string_view zone) {
    if (zone.starts_with("GMT") || zone.starts_with("UTC")) zone.remove_prefix(3);
    if (!zone.starts_with('+') && !zone.starts_with('-')) return std::nullopt;
    std::string digits(zone.substr(1));
    std::erase(digits, ':');
    if (digits.empty() || digits.size() > 4 || !std::ranges::all_of(digits, is_digit)) return std::nullopt;
    const int number = std::stoi(digits);
    const int minutes = digits.size() <= 2 ? number * 60 : (number / 100 * 60) + (number % 100);
    return (zone[0] == '-' ? -60 : 60) * minutes;
}

const std::chrono::time_zone* zone_named(const std::string& name) {
    try {
        // The server takes a name in any letter case.
        const std::chrono::tzdb& data = std::chrono::get_tzdb();
        const auto is_it = [lower = ascii_lower(name)](const auto& each) {
            return each.name().size() == lower.size() && ascii_lower(each.name()) == lower;
        };
        if (const auto zone = std::ranges::find_if(data.zones, is_it); zone != data.zones.end()) return &*zone;
        const auto link = std::ranges::find_if(data.links, is_it);
        return data.locate_zone(link != data.links.end() ? link->target() : name);
    } catch (const std::runtime_error&) {
        throw BadValue("the time zone " + in_quotes(name) + " is not in this machine's zone data");
    }
}

}  // namespace

bool is_utc(std::string_view zone) {
    static constexpr std::array<std::string_view, 8> names{"",    "z",    "utc",       "uct",
                                                           "gmt", "zulu", "universal", "greenwich"};
    const std::string lower = ascii_lower(zone);
    return std::ranges::find(names, lower.substr(lower.starts_with("etc/") ? 4 : 0)) != names.end() ||
           fixed_zone_offset(zone) == 0;
}

ZoneClock::ZoneClock(std::string_view zone) : name_(zone) {
    using Limits = std::numeric_limits<std::int64_t>;
    if (const std::optional<std::int32_t> offset = is_utc(zone) ? 0 : fixed_zone_offset(zone))
        last_ = {.begin = Limits::min(), .end = Limits::max(), .offset = *offset};
}

std::int32_t ZoneClock::offset_at(std::int64_t second) {
    if (second >= last_.begin && second < last_.end) return last_.offset;
    // The library works out every year's changes up to the one asked for, but the calendar repeats in 400 years.
    constexpr std::int64_t cycle = std::int64_t{146'097} * 86'400;
    second = second >= 2 * cycle ? cycle + (second % cycle) : std::max(second, -cycle);
    const auto known = spans_.upper_bound(second);
    if (known != spans_.end() && known->second.begin <= second) {
        last_ = known->second;
        return last_.offset;
    }
    if (zone_ == nullptr) zone_ = zone_named(name_);
    const std::chrono::sys_info info = zone_->get_info(std::chrono::sys_seconds(std::chrono::seconds(second)));
    last_ = {.begin = info.begin.time_since_epoch().count(),
             .end = info.end.time_since_epoch().count(),
             .offset = static_cast<std::int32_t>(info.offset.count())};
    spans_[last_.end] = last_;
    return last_.offset;
}

}  // namespace headrace
