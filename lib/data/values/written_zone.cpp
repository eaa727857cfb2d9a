#include "data/values/written_zone.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "data/values/value_format.hpp"

namespace headrace {
namespace {

/// One meaning of an abbreviation that has several.
struct ZoneMeaning {
    std::string_view abbreviation;
    std::string_view offset;
    /// The zones in which it means that, of which the first is named as an example. One that ends in a slash stands for
    /// all the zones of a region that no earlier meaning has named.
    std::string_view zones;
};

constexpr std::string_view americas = "America/Chicago America/ US/ Canada/ Mexico/ CST6CDT PST8PDT EST5EDT MST7MDT";
constexpr auto zone_meanings = std::to_array<ZoneMeaning>({
    {"IST", "+05:30", "Asia/Kolkata Asia/Calcutta Asia/Colombo"},
    {"IST", "+02:00", "Asia/Jerusalem Asia/Tel_Aviv Israel"},
    {"IST", "+01:00", "Europe/Dublin Eire"},
    {"CST", "+08:00", "Asia/Shanghai Asia/Taipei Asia/Macau Asia/Chongqing Asia/Harbin Asia/Hong_Kong PRC ROC"},
    {"CST", "-05:00", "America/Havana Cuba"},
    {"CST", "-06:00", americas},
    {"CDT", "-04:00", "America/Havana Cuba"},
    {"CDT", "-05:00", americas},
    {"PST", "+08:00", "Asia/Manila"},
    {"PST", "-08:00", "America/Los_Angeles America/ US/ Canada/ Mexico/ CST6CDT PST8PDT EST5EDT MST7MDT"},
    {"BST", "+01:00", "Europe/London Europe/ GB"},
    {"BST", "+06:00", "Asia/Dhaka Asia/Dacca"},
    {"AST", "-04:00", "America/Halifax America/ Canada/ US/ Atlantic/Bermuda"},
    {"AST", "+03:00", "Asia/Riyadh Asia/Baghdad Asia/Kuwait Asia/Qatar Asia/Bahrain Asia/Aden"},
    {"GST", "+04:00", "Asia/Dubai Asia/Muscat"},
    {"GST", "-02:00", "Atlantic/South_Georgia"},
    {"SST", "+08:00", "Asia/Singapore Singapore"},
    {"SST", "-11:00", "Pacific/Pago_Pago Pacific/Midway US/Samoa"},
    {"AMT", "+04:00", "Asia/Yerevan"},
    {"AMT", "-04:00", "America/Manaus America/ Brazil/"},
});

bool is_meant(const ZoneMeaning& meaning, std::string_view timezone) {
    if (timezone.size() >= 3 && meaning.offset.starts_with(timezone) &&
        (timezone.size() == meaning.offset.size() || meaning.offset.ends_with(":00")))
        return true;
    for (std::string_view zones = meaning.zones; !zones.empty();) {
        const std::string_view zone = zones.substr(0, zones.find(' '));
        if (equal_in_any_case(zone, zone.ends_with('/') ? timezone.substr(0, zone.size()) : timezone)) return true;
        zones.remove_prefix(std::min(zone.size() + 1, zones.size()));
    }
    return false;
}

/// The offset that an abbreviation with several meanings has here. Nothing for any other word.
std::optional<std::string_view> offset_of_word(std::string_view word, std::string_view timezone, bool matters) {
    std::string examples;
    for (const ZoneMeaning& meaning : zone_meanings) {
        if (!equal_in_any_case(word, meaning.abbreviation)) continue;
        if (!matters || is_meant(meaning, timezone)) return meaning.offset;
        examples += fmt::format("{}`timezone` \"{}\"", examples.empty() ? "" : " or ",
                                meaning.zones.substr(0, meaning.zones.find(' ')));
    }
    if (examples.empty()) return std::nullopt;
    throw AmbiguousValue(fmt::format("{} is the name of several time zones", word),
                         fmt::format("Say where the times were written, as with {}.", examples));
}

/// Takes +1, +0100, +530 or +05:30 off the front of a text, and returns it as +HH:MM.
std::optional<std::string> take_written_offset(std::string_view& text) {
    if (text.size() < 2 || (text[0] != '+' && text[0] != '-') || !is_digit(text[1])) return std::nullopt;
    const std::string_view digits = text.substr(1, text.find_first_not_of("0123456789:", 1) - 1);
    const std::size_t colon = digits.find(':');
    const std::size_t hours = std::min(colon, digits.size() > 2 ? digits.size() - 2 : digits.size());
    const std::string_view minutes = digits.substr(colon == std::string_view::npos ? hours : colon + 1);
    std::string offset = fmt::format("{}{:0>2}:{:0>2}", text[0], digits.substr(0, colon < 3 ? colon : hours), minutes);
    text.remove_prefix(1 + digits.size());
    return offset;
}

bool ends_in_offset(std::string_view text) {
    const std::size_t sign = text.find_last_not_of("0123456789:");
    return sign != std::string_view::npos && sign + 1 < text.size() && text.find(':') < sign &&
           (text[sign] == '+' || text[sign] == '-');
}

/// JavaScript adds the zone's name in brackets after the offset, Java in square ones, and Go its abbreviation.
std::string_view without_name_after_offset(std::string_view text) {
    std::size_t name = text.find_last_of(' ') + 1;
    if (text.ends_with(')') || text.ends_with(']')) {
        name = text.find_last_of("([");
    } else if (const std::string_view word = text.substr(name);
               word.size() < 3 || !std::ranges::all_of(word, is_letter)) {
        return text;
    }
    const std::string_view before = trim(text.substr(0, name));
    return ends_in_offset(before) || before.ends_with('Z') ? before : text;
}

}  // namespace

std::optional<std::string> with_plain_zone(std::string_view text, std::string_view timezone, bool matters) {
    text = trim(text);
    const std::string_view kept = without_name_after_offset(text);
    // A zone comes after the clock, and the name of a month may come before.
    for (std::size_t at = kept.find(':'); at < kept.size(); ++at) {
        if (!is_letter(kept[at])) continue;
        const std::string_view before = kept.substr(0, at);
        const std::string_view word(kept.begin() + at, std::find_if_not(kept.begin() + at, kept.end(), is_letter));
        std::string_view after = kept.substr(at + word.size());
        if (after.starts_with('/')) break;
        const bool universal = equal_in_any_case(word, "GMT") || equal_in_any_case(word, "UTC") || word == "UT";
        std::string_view rest = universal ? trim(after) : after;
        if (const std::optional<std::string> offset = take_written_offset(rest)) {
            if (universal) return fmt::format("{} {}{}", trim(before), *offset, rest);
            if (matters && word.size() >= 3 && rest.empty()) {
                throw AmbiguousValue(fmt::format("the zone {}{} could be east or west of Greenwich", word, after),
                                     "Write the offset alone, as in +01:00, or the name of a zone.");
            }
        } else if (const std::optional<std::string_view> meant = offset_of_word(word, timezone, matters)) {
            return fmt::format("{} {}{}", trim(before), *meant, after);
        }
        at += word.size();
    }
    return kept.size() < text.size() ? std::optional(std::string(kept)) : std::nullopt;
}

bool is_plain_zone(std::string_view zone) {
    static constexpr auto abbreviations = std::to_array<std::string_view>(
        {"Z",    "UTC", "GMT", "EST", "EDT", "MST",  "MDT",  "PDT",  "AKST", "AKDT", "HST",  "CET",  "CEST", "EET",
         "EEST", "WET", "MSK", "JST", "KST", "SAST", "AEST", "AEDT", "ACST", "ACDT", "AWST", "NZST", "NZDT"});
    static constexpr auto regions = std::to_array<std::string_view>(
        {"Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/", "US/"});
    const auto is_it = [&](std::string_view name) { return equal_in_any_case(zone, name); };
    const auto is_in = [&](std::string_view region) {
        return equal_in_any_case(zone.substr(0, region.size()), region);
    };
    if (zone.starts_with('+') || zone.starts_with('-')) return zone.size() <= 6 && zone.substr(1, 2) <= "15";
    return std::ranges::any_of(abbreviations, is_it) || std::ranges::any_of(regions, is_in);
}

}  // namespace headrace
