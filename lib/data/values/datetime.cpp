#include "data/values/datetime.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <set>

#include "base/strings.hpp"
#include "data/values/numbers.hpp"

namespace headrace {
namespace {

/// Reads a text from its front. A method that fails may leave it anywhere.
class Cursor {
public:
    explicit Cursor(std::string_view text) : at_(text.data()), end_(text.data() + text.size()) {}

    [[nodiscard]] bool done() const { return at_ == end_; }
    [[nodiscard]] char peek() const { return done() ? '\0' : *at_; }
    bool take(char c) {
        if (done() || *at_ != c) return false;
        ++at_;
        return true;
    }
    bool take(std::string_view word) {
        if (!std::string_view(at_, end_).starts_with(word)) return false;
        at_ += word.size();
        return true;
    }
    bool two_digits(unsigned& out) {
        if (end_ - at_ < 2 || !is_digit(at_[0]) || !is_digit(at_[1])) return false;
        out = static_cast<unsigned>(((at_[0] - '0') * 10) + (at_[1] - '0'));
        at_ += 2;
        return true;
    }
    /// Returns how many digits it read.
    unsigned digits(unsigned most, unsigned& out) {
        unsigned count = 0;
        for (out = 0; count < most && is_digit(peek()); ++count) out = (out * 10) + static_cast<unsigned>(*at_++ - '0');
        return count;
    }
    /// YYYY-MM-DD, all at once.
    bool iso_date(unsigned& year, unsigned& month, unsigned& day) {
        if (end_ - at_ < 10 || at_[4] != '-' || at_[7] != '-') return false;
        std::uint64_t pairs = load<std::uint32_t>(at_) | std::uint64_t{load<std::uint16_t>(at_ + 5)} << 32 |
                              std::uint64_t{load<std::uint16_t>(at_ + 8)} << 48;
        if (!digit_pairs(pairs)) return false;
        year = static_cast<unsigned>(((pairs & 0xFF) * 100) + (pairs >> 16 & 0xFF));
        month = static_cast<unsigned>(pairs >> 32 & 0xFF);
        day = static_cast<unsigned>(pairs >> 48);
        at_ += 10;
        return true;
    }

private:
    const char* at_;
    const char* end_;
};

/// Days since 1970, if there is such a day in the years 1 to 9999.
[[gnu::always_inline]] inline bool make_date(unsigned year, unsigned month, unsigned day, std::int32_t& days) {
    static constexpr std::array<std::uint8_t, 12> lengths{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    static constexpr std::array<std::uint16_t, 12> since_march{306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275};
    if (year - 1 >= 9999 || month - 1 >= 12) return false;
    // With years that start in March, the leap day comes last.
    const unsigned years = year - static_cast<unsigned>(month <= 2);
    days = static_cast<std::int32_t>((years * 365) + (years / 4) - (years / 100) + (years / 400) +
                                     since_march[month - 1] + day) -
           719'469;
    return day - 1 < lengths[month - 1] ||
           (month == 2 && day == 29 && std::chrono::year(static_cast<int>(year)).is_leap());
}

struct ThreeNumbers {
    std::array<unsigned, 3> value{};
    std::array<unsigned, 3> digits{};
};

bool take_three(Cursor& in, ThreeNumbers& out, std::string_view separators) {
    char separator = 0;
    for (std::size_t i = 0; i < 3; ++i) {
        out.digits[i] = in.digits(4, out.value[i]);
        if (out.digits[i] == 0) return false;
        if (i == 0) separator = in.peek();
        if (i < 2 && (separators.find(separator) == std::string_view::npos || !in.take(separator))) return false;
    }
    return true;
}

bool take_other_date(Cursor& in, std::int32_t& days, DayMonth order) {
    ThreeNumbers parts;
    if (!take_three(in, parts, "-/.") || parts.digits[1] > 2) return false;
    const auto [first, second, third] = parts.value;
    if (parts.digits[0] == 4 && parts.digits[2] <= 2) return make_date(first, second, third, days);
    if (parts.digits[0] > 2 || parts.digits[2] != 4 || order == DayMonth::neither) return false;
    return order == DayMonth::day_first ? make_date(third, second, first, days) : make_date(third, first, second, days);
}

[[gnu::always_inline]] inline bool take_date(Cursor& in, std::int32_t& days, DayMonth order) {
    unsigned year = 0;
    unsigned month = 0;
    unsigned day = 0;
    if (in.iso_date(year, month, day)) return make_date(year, month, day, days);
    // A copy, so that the cursor can stay in registers on the usual path.
    Cursor other = in;
    const bool sure = take_other_date(other, days, order);
    in = other;
    return sure;
}

/// What follows the hours: ":MM", ":MM:SS" or ":MM:SS.ffffff".
[[gnu::always_inline]] inline bool take_after_hours(Cursor& in, unsigned hours, std::int64_t& micros) {
    unsigned minutes = 0;
    unsigned seconds = 0;
    unsigned fraction = 0;
    if (!in.take(':') || !in.two_digits(minutes) || minutes > 59) return false;
    if (in.take(':')) {
        if (!in.two_digits(seconds) || seconds > 59) return false;
        if (in.take('.')) {
            const unsigned count = in.digits(6, fraction);
            if (count == 0) return false;
            fraction *= static_cast<unsigned>(powers_of_ten[6 - count]);
        }
    }
    micros = (((std::int64_t{hours} * 3600) + (std::int64_t{minutes} * 60) + seconds) * micros_per_second) + fraction;
    return true;
}

[[gnu::always_inline]] inline bool take_time(Cursor& in, std::int64_t& micros) {
    unsigned hours = 0;
    return in.two_digits(hours) && hours < 24 && take_after_hours(in, hours, micros);
}

[[gnu::always_inline]] inline bool take_offset(Cursor& in, std::optional<std::int32_t>& offset) {
    offset = 0;
    if (in.take('Z')) return true;
    const bool west = in.take('-');
    unsigned hours = 0;
    unsigned minutes = 0;
    if ((!west && !in.take('+')) || !in.two_digits(hours) || hours > 15) return false;
    if (!in.done()) {
        in.take(':');
        if (!in.two_digits(minutes) || minutes > 59) return false;
    }
    offset = static_cast<std::int32_t>((hours * 3600) + (minutes * 60)) * (west ? -1 : 1);
    return true;
}

/// The server also takes spaces between the numbers, and a weekday or a time before them.
bool find_three(std::string_view text, ThreeNumbers& parts) {
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (!is_digit(text[at]) || (at > 0 && text[at - 1] != ' ' && text[at - 1] != ',' && text[at - 1] != '\t'))
            continue;
        Cursor in(text.substr(at));
        if (take_three(in, parts, "-/. ") && in.peek() != ':') return parts.digits[0] <= 2;
    }
    return false;
}

template <int count>
char* write_digits(char* out, std::uint32_t number) {
    for (int i = count - 1; i >= 0; --i, number /= 10) out[i] = static_cast<char>('0' + (number % 10));
    return out + count;
}

char* write_word(char* out, std::string_view word) {
    return std::ranges::copy(word, out).out;
}

char* write_day(char* out, std::int64_t days, bool& before_christ) {
    // The calendar repeats every 400 years, which brings any day within reach of std::chrono.
    constexpr std::int64_t days_per_era = 146'097;
    const std::int64_t eras = floor_div(days, days_per_era);
    const std::chrono::year_month_day date{Date(std::chrono::days(days - (eras * days_per_era)))};
    const std::int64_t year = static_cast<int>(date.year()) + (eras * 400);
    before_christ = year < 1;
    const auto shown = static_cast<std::uint32_t>(before_christ ? 1 - year : year);
    out = shown < 10'000 ? write_digits<4>(out, shown) : std::to_chars(out, out + 10, shown).ptr;
    out = write_digits<2>(write_word(out, "-"), static_cast<unsigned>(date.month()));
    return write_digits<2>(write_word(out, "-"), static_cast<unsigned>(date.day()));
}

char* write_clock(char* out, std::uint64_t micros) {
    const std::uint64_t seconds = micros / 1'000'000;
    const std::uint64_t hours = seconds / 3600;
    out =
        hours < 100 ? write_digits<2>(out, static_cast<std::uint32_t>(hours)) : std::to_chars(out, out + 20, hours).ptr;
    out = write_digits<2>(write_word(out, ":"), static_cast<std::uint32_t>(seconds / 60 % 60));
    out = write_digits<2>(write_word(out, ":"), static_cast<std::uint32_t>(seconds % 60));
    if (micros % 1'000'000 == 0) return out;
    out = write_digits<6>(write_word(out, "."), static_cast<std::uint32_t>(micros % 1'000'000));
    while (out[-1] == '0') --out;
    return out;
}

template <class T>
const char* infinity_of(T value) {
    if (value == std::numeric_limits<T>::max()) return "infinity";
    return value <= -std::numeric_limits<T>::max() ? "-infinity" : nullptr;
}

}  // namespace

bool parse_date(std::string_view text, std::int32_t& days, DayMonth order) {
    Cursor in(text);
    return take_date(in, days, order) && in.done();
}

bool parse_time(std::string_view text, std::int64_t& micros) {
    Cursor in(text);
    return take_time(in, micros) && in.done();
}

bool parse_timestamp(std::string_view text, ParsedTimestamp& out, DayMonth order) {
    Cursor in(text);
    std::int32_t days = 0;
    std::int64_t micros = 0;
    out.offset.reset();
    if (!take_date(in, days, order)) return false;
    if (!in.done()) {
        const bool iso = text[4] == '-';
        if (!(in.take(' ') || (iso && in.take('T'))) || !take_time(in, micros)) return false;
        if (!in.done() && !take_offset(in, out.offset)) return false;
    }
    out.wall = (days * micros_per_day) + micros;
    return in.done();
}

bool parse_interval(std::string_view text, Interval& out) {
    out = {};
    Cursor in(text);
    int last_unit = 0;
    while (true) {
        unsigned number = 0;
        if (in.digits(6, number) == 0) return false;
        if (in.peek() == ':') return take_after_hours(in, number, out.microseconds) && in.done();
        const int unit = in.take(" year") ? 1 : (in.take(" mon") ? 2 : (in.take(" day") ? 3 : 0));
        if (unit <= last_unit) return false;
        last_unit = unit;
        in.take('s');
        (unit == 3 ? out.days : out.months) += static_cast<std::int32_t>(unit == 1 ? number * 12 : number);
        if (in.done()) return true;
        if (!in.take(' ')) return false;
    }
}

bool is_ambiguous_date(std::string_view text) {
    ThreeNumbers parts;
    if (!find_three(text, parts)) return false;
    const auto [first, second, third] = parts.value;
    const bool short_year = parts.digits[2] <= 2;
    const unsigned year = short_year ? 2000 + third : third;
    std::set<std::int32_t> readings;
    std::int32_t days = 0;
    if (make_date(year, first, second, days)) readings.insert(days);
    if (make_date(year, second, first, days)) readings.insert(days);
    if (short_year && make_date(2000 + first, second, third, days)) readings.insert(days);
    return readings.size() > 1;
}

char* write_date(char* out, std::int32_t days) {
    if (const char* infinite = infinity_of(days)) return write_word(out, infinite);
    bool before_christ = false;
    out = write_day(out, days, before_christ);
    return before_christ ? write_word(out, " BC") : out;
}

char* write_timestamp(char* out, std::int64_t micros, bool utc) {
    if (const char* infinite = infinity_of(micros)) return write_word(out, infinite);
    bool before_christ = false;
    out = write_word(write_day(out, floor_div(micros, micros_per_day), before_christ), " ");
    out = write_clock(out, static_cast<std::uint64_t>(((micros % micros_per_day) + micros_per_day) % micros_per_day));
    if (utc) out = write_word(out, "+00");
    return before_christ ? write_word(out, " BC") : out;
}

std::string format_date(std::int32_t days) {
    std::array<char, longest_spelling> text{};
    return {text.data(), write_date(text.data(), days)};
}

std::string format_time(std::int64_t micros) {
    std::array<char, longest_spelling> text{};
    const std::uint64_t size = micros < 0 ? 0 - static_cast<std::uint64_t>(micros) : static_cast<std::uint64_t>(micros);
    return {text.data(), write_clock(write_word(text.data(), micros < 0 ? "-" : ""), size)};
}

std::string format_timestamp(std::int64_t micros, bool utc) {
    std::array<char, longest_spelling> text{};
    return {text.data(), write_timestamp(text.data(), micros, utc)};
}

std::string format_offset(std::int32_t seconds) {
    const int size = std::abs(seconds);
    return fmt::format("{}{:02}:{:02}", seconds < 0 ? '-' : '+', size / 3600, size / 60 % 60) +
           (size % 60 != 0 ? fmt::format(":{:02}", size % 60) : "");
}

std::string format_interval(const Interval& interval) {
    // With a sign on every part, no IntervalStyle reads it differently.
    return fmt::format("{:+} mons {:+} days {}{}", interval.months, interval.days, interval.microseconds < 0 ? "" : "+",
                       format_time(interval.microseconds));
}

}  // namespace headrace
