#include "data/values/written_time.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "base/strings.hpp"
#include "data/values/datetime.hpp"

namespace headrace {
namespace {

constexpr std::size_t longest_written_time = 100;
constexpr std::array<std::string_view, 12> month_names{"january",   "february", "march",    "april",
                                                       "may",       "june",     "july",     "august",
                                                       "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> weekday_names{"monday", "tuesday",  "wednesday", "thursday",
                                                        "friday", "saturday", "sunday"};

/// A run of digits.
struct Numeral {
    std::string_view digits;

    [[nodiscard]] std::size_t size() const { return digits.size(); }
    [[nodiscard]] Numeral part(std::size_t first, std::size_t count) const { return {digits.substr(first, count)}; }
    [[nodiscard]] unsigned value() const {
        unsigned number = 0;
        for (const char digit : digits.substr(0, 9)) number = (number * 10) + static_cast<unsigned>(digit - '0');
        return number;
    }
};

std::optional<std::int32_t> day_of(Numeral year, unsigned month, Numeral day) {
    if ((year.size() != 2 && year.size() != 4) || day.size() == 0 || day.size() > 2 || month > 12) return std::nullopt;
    unsigned full_year = year.value();
    if (year.size() == 2) full_year += full_year < 70 ? 2000 : 1900;
    const std::chrono::year_month_day date{std::chrono::year(static_cast<int>(full_year)), std::chrono::month(month),
                                           std::chrono::day(day.value())};
    if (!date.ok() || full_year == 0) return std::nullopt;
    return static_cast<std::int32_t>(Date(date).time_since_epoch().count());
}

/// Reads a date and a time from the front of a text. A method that fails may leave it anywhere.
class TimeReader {
public:
    explicit TimeReader(std::string_view text) : rest_(trim(text)) {}

    std::optional<WrittenTime> date_and_time() {
        if (name_among(weekday_names) > 0) skip(" ,.");
        if (!(is_digit(peek()) ? date_from_number() : date_from_month())) return std::nullopt;
        if (rest_.empty()) return time_;
        if (!time_.clock.empty() || !(take("T") || take(" at ") || take(" - ") || gap(",:_-")) || !clock(true))
            return std::nullopt;
        skip(" ");
        time_.zone = rest_;
        return is_zone(rest_) ? std::optional(time_) : std::nullopt;
    }

    std::optional<std::string> clock_alone() {
        return clock(false) && rest_.empty() ? std::optional(time_.clock) : std::nullopt;
    }

private:
    [[nodiscard]] char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

    bool take(std::string_view word) {
        if (rest_.size() < word.size() || !equal_in_any_case(rest_.substr(0, word.size()), word)) return false;
        rest_.remove_prefix(word.size());
        return true;
    }

    bool skip(std::string_view characters) {
        const std::size_t count = std::min(rest_.find_first_not_of(characters), rest_.size());
        rest_.remove_prefix(count);
        return count > 0;
    }

    /// Takes one of the marks, spaces, or both. A second mark would stand where a digit has been lost.
    bool gap(std::string_view marks) {
        const bool has_mark = !rest_.empty() && marks.find(peek()) != std::string_view::npos;
        rest_.remove_prefix(has_mark ? 1 : 0);
        return skip(" ") || has_mark;
    }

    Numeral numeral() {
        const Numeral number{{rest_.begin(), std::ranges::find_if_not(rest_, is_digit)}};
        rest_.remove_prefix(number.size());
        return number;
    }

    /// Takes a name or its first three letters or more, and returns its number from 1. Returns 0 if there is none.
    template <std::size_t count>
    unsigned name_among(const std::array<std::string_view, count>& names) {
        const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
        for (unsigned i = 0; i < count && word.size() >= 3; ++i) {
            if (equal_in_any_case(word, names.at(i).substr(0, word.size())) && take(word)) return i + 1;
        }
        return 0;
    }

    void skip_ordinal_ending() { (void)(take("st") || take("nd") || take("rd") || take("th")); }

    bool one_day(Numeral year, unsigned month, Numeral day) {
        time_.days.fill(day_of(year, month, day));
        time_.short_year = year.size() == 2;
        return time_.days[0].has_value();
    }

    bool by_order(Numeral first, Numeral second, Numeral third) {
        if (second.size() == 0 || second.size() > 2 || first.size() > 2) return false;
        auto& [sole, ymd, dmy, mdy] = time_.days;
        ymd = day_of(first, second.value(), third);
        dmy = day_of(third, second.value(), first);
        mdy = day_of(third, first.value(), second);
        time_.order_matters = true;
        time_.short_year = third.size() <= 2;
        // 31/04/24 is far more often a mistyped day than a day in 2031.
        sole = dmy ? dmy : (mdy || first.value() <= 31 ? mdy : ymd);
        for (const std::optional<std::int32_t>& other : {ymd, dmy, mdy}) {
            if (other && other != sole) sole.reset();
        }
        return ymd || dmy || mdy;
    }

    bool date_from_digits(Numeral all) {
        time_.only_digits = true;
        if (all.size() == 6) {
            const bool is_date = by_order(all.part(0, 2), all.part(2, 2), all.part(4, 2));
            // It could as well be a year and a month.
            time_.days[0].reset();
            return is_date;
        }
        const auto is_year = [](Numeral year) { return year.value() >= 1300 && year.value() < 2300; };
        if (all.size() == 8 && is_year(all.part(4, 4))) return by_order(all.part(0, 2), all.part(2, 2), all.part(4, 4));
        if (all.size() == 12 || all.size() == 14) {
            if (all.part(0, 2).value() < 19 || !is_year(all.part(0, 4)) ||
                !set_clock(all.part(8, 2).value(), all.part(10, 2).value(), all.part(12, 2).value(), {}))
                return false;
        } else if (all.size() != 8) {
            return false;
        }
        return one_day(all.part(0, 4), all.part(4, 2).value(), all.part(6, 2));
    }

    bool date_from_number() {
        const Numeral first = numeral();
        if (first.size() > 4) return date_from_digits(first);
        if (take("年")) {
            const Numeral month = numeral();
            return take("月") && one_day(first, month.value(), numeral()) && take("日");
        }
        skip_ordinal_ending();
        const char separator = peek();
        gap("-/.");
        if (const unsigned month = name_among(month_names); month > 0) {
            skip("-/., ");
            const Numeral last = numeral();
            if (first.size() == 4) return one_day(first, month, last);
            if (!one_day(last, month, first)) return false;
            if (time_.short_year) time_.days[static_cast<std::size_t>(DateOrder::ymd)] = day_of(first, month, last);
            return peek() != ':' || last.size() == 4 || separator != ' ';
        }
        const Numeral second = numeral();
        if (peek() != separator || !gap("-/.")) return false;
        const Numeral third = numeral();
        // Hungarian and Korean dates end in a point.
        if (first.size() == 4 && separator == '.' && !is_digit(peek(1))) take(".");
        if (first.size() == 4) return second.size() <= 2 && one_day(first, second.value(), third);
        return peek() != ':' && by_order(first, second, third);
    }

    bool date_from_month() {
        const unsigned month = name_among(month_names);
        skip("-/. ");
        const Numeral day = numeral();
        skip_ordinal_ending();
        if (month == 0 || !skip("-/., ")) return false;
        // C's ctime() and Java's Date put the time and the zone before the year.
        if (peek(1) == ':' || peek(2) == ':') {
            if (!clock(true) || !skip(" ")) return false;
            const std::size_t last_word = rest_.rfind(' ') + 1;
            time_.zone = trim(rest_.substr(0, last_word));
            rest_.remove_prefix(last_word);
        }
        return is_zone(time_.zone) && one_day(numeral(), month, day);
    }

    /// Oracle and Db2 write points between the parts, and SQL Server a colon before the milliseconds.
    bool clock(bool after_date) {
        const Numeral hours = numeral();
        Numeral minutes;
        Numeral seconds;
        Numeral fraction;
        const char separator = peek();
        const auto part = [&](Numeral& into, std::string_view marks) {
            if (marks.find(peek()) == std::string_view::npos || !is_digit(peek(1))) return false;
            rest_.remove_prefix(1);
            into = numeral();
            return true;
        };
        if (part(minutes, ":.") && part(seconds, {&separator, 1}) && !part(fraction, ".,") && part(fraction, ":") &&
            fraction.size() != 3 && fraction.size() != 7)
            return false;
        const std::string_view before_half = rest_;
        (void)(skip(" ") || take("\u202F"));
        const bool morning = take("am") || take("a.m.") || take("a. m.");
        const bool has_half = (morning || take("pm") || take("p.m.") || take("p. m.")) && !is_letter(peek());
        if (!has_half) rest_ = before_half;
        const bool is_clock = minutes.size() == 2 ? separator == ':' || after_date || has_half || seconds.size() > 0
                                                  : has_half && minutes.size() == 0;
        if (!is_clock || hours.size() == 0 || hours.size() > 2 || seconds.size() == 1 || seconds.size() > 2 ||
            (has_half && hours.value() > 12))
            return false;
        const unsigned hour = has_half ? (hours.value() % 12) + (morning ? 0 : 12) : hours.value();
        return set_clock(hour, minutes.value(), seconds.value(), fraction.digits);
    }

    bool set_clock(unsigned hour, unsigned minute, unsigned second, std::string_view fraction) {
        fraction = fraction.substr(0, fraction.find_last_not_of('0') + 1);
        time_.clock = fmt::format("{:02}:{:02}:{:02}{}{}", hour, minute, second, fraction.empty() ? "" : ".", fraction);
        return (hour < 24 || time_.clock == "24:00:00") && minute < 60 && second <= 60;
    }

    static bool is_zone(std::string_view text) {
        if (text.starts_with('+') || text.starts_with('-'))
            return text.size() > 1 && text.find_first_not_of("0123456789:", 1) == std::string_view::npos;
        // A year before Christ has other leap days.
        if (equal_in_any_case(text, "BC")) return false;
        return std::ranges::all_of(text, [](char c) { return is_letter(c) || c == '/' || c == '_'; });
    }

    std::string_view rest_;
    WrittenTime time_;
};

bool has_directive(std::string_view pattern, std::string_view letters) {
    for (std::size_t at = pattern.find('%'); at < pattern.size() - 1; at = pattern.find('%', at + 2)) {
        if (letters.find(pattern[at + 1]) != std::string_view::npos) return true;
    }
    return false;
}

}  // namespace

std::string WrittenTime::plain(std::int32_t on_day) const {
    std::string text = format_date(on_day);
    if (!clock.empty()) text.append(" ").append(clock);
    if (!zone.empty()) text.append(is_letter(zone[0]) && zone != "Z" ? " " : "").append(zone);
    return text;
}

std::optional<WrittenTime> read_time(std::string_view text) {
    return text.size() > longest_written_time ? std::nullopt : TimeReader(text).date_and_time();
}

std::optional<std::string> read_clock(std::string_view text) {
    return text.size() > longest_written_time ? std::nullopt : TimeReader(text).clock_alone();
}

std::optional<Kind> kind_of_pattern(std::string_view pattern) {
    if (pattern.empty()) return std::nullopt;
    const bool has_clock = has_directive(pattern, "HIRT");
    if (!has_directive(pattern, "YyFD"))
        return has_clock && !has_directive(pattern, "mdbBej") ? std::optional(Kind::time) : std::nullopt;
    if (!has_clock) return Kind::date;
    return has_directive(pattern, "z") ? Kind::timestamptz : Kind::timestamp;
}

std::optional<std::string> read_by_pattern(std::string_view text, const std::string& pattern) {
    std::tm parts{};
    parts.tm_mday = 1;
    std::string value(trim(text));
    std::string rest_of_pattern = pattern;
    std::string fraction;
    // strptime() knows no fraction, so that is cut out of both the text and the pattern.
    if (const std::size_t directive = pattern.find("%f"); directive != std::string::npos) {
        const char* start = strptime(value.c_str(), pattern.substr(0, directive).c_str(), &parts);
        if (start == nullptr) return std::nullopt;
        const auto at = static_cast<std::size_t>(start - value.c_str());
        fraction = '.' + value.substr(at, value.find_first_not_of("0123456789", at) - at);
        value.erase(at, fraction.size() - 1);
        rest_of_pattern.erase(directive, 2);
    }
    if (strptime(value.c_str(), rest_of_pattern.c_str(), &parts) != value.c_str() + value.size()) return std::nullopt;
    const std::string date = fmt::format("{:04}-{:02}-{:02}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
    const std::string clock = fmt::format("{:02}:{:02}:{:02}{}", parts.tm_hour, parts.tm_min, parts.tm_sec, fraction);
    const std::optional<Kind> kind = kind_of_pattern(pattern);
    if (kind == Kind::date || kind == Kind::time) return kind == Kind::date ? date : clock;
    const long minutes = std::abs(parts.tm_gmtoff) / 60;
    return date + ' ' + clock +
           (kind == Kind::timestamp
                ? ""
                : fmt::format("{}{:02}:{:02}", parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60, minutes % 60));
}

}  // namespace headrace
