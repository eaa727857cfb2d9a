#include "formats/xlsx/cell_values.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <iterator>
#include <optional>

#include "base/strings.hpp"

namespace headrace::xlsx {
namespace {

using enum NumberStyle::Meaning;

constexpr std::int64_t day_milliseconds = 86'400'000;
/// The day after 9999-12-31.
constexpr double end_of_days = 2'958'466;

void append_clock(std::string& out, std::int64_t milliseconds) {
    const std::int64_t seconds = milliseconds / 1000;
    fmt::format_to(std::back_inserter(out), FMT_COMPILE("{:02}:{:02}:{:02}"), seconds / 3600, seconds / 60 % 60,
                   seconds % 60);
    if (milliseconds % 1000 != 0) fmt::format_to(std::back_inserter(out), FMT_COMPILE(".{:03}"), milliseconds % 1000);
}

void append_time(std::string& out, double serial, NumberStyle::Meaning meaning, bool counts_from_1904) {
    using namespace std::chrono;
    // A double has no finer step than a few microseconds here, and Excel itself keeps milliseconds.
    const std::int64_t count = std::llround(serial * static_cast<double>(day_milliseconds));
    if (meaning == NumberStyle::Meaning::duration || (meaning == NumberStyle::Meaning::clock && serial <= 1)) {
        if (count < 0) out += '-';
        return append_clock(out, std::abs(count));
    }
    const std::int64_t within = ((count % day_milliseconds) + day_milliseconds) % day_milliseconds;
    const std::int64_t number = (count - within) / day_milliseconds;
    // Excel counts a 29 February 1900, which never was. It stays, and so makes a bad row.
    const bool is_early = number > 0 && number < 60;
    const sys_days start = counts_from_1904 ? sys_days(1904y / 1 / 1) : sys_days(1899y / 12 / (is_early ? 31 : 30));
    const year_month_day civil =
        !counts_from_1904 && number == 60 ? 1900y / 2 / 29 : year_month_day(start + days(number));
    fmt::format_to(std::back_inserter(out), FMT_COMPILE("{:04}-{:02}-{:02}"), static_cast<int>(civil.year()),
                   static_cast<unsigned>(civil.month()), static_cast<unsigned>(civil.day()));
    if (meaning != date || within != 0) append_clock(out += ' ', within);
}

constexpr std::size_t escape_size = 7;

/// The UTF-16 unit of an escape such as _x000D_, if the text begins with one.
std::optional<unsigned> escaped_unit(std::string_view text) {
    if (text.size() < escape_size || !text.starts_with("_x") || text[6] != '_') return std::nullopt;
    unsigned unit = 0;
    return std::from_chars(&text[2], &text[6], unit, 16).ptr == &text[6] ? std::optional(unit) : std::nullopt;
}

/// For one beyond ASCII.
void append_code_point(std::string& out, unsigned point) {
    std::array<char, 4> bytes{};
    out.append(bytes.data(), put_utf8(point, bytes.data()));
}

}  // namespace

NumberStyle style_of_id(int id) {
    if (id == 22 || id == 77) return {.meaning = timestamp};
    if (id == 46 || id == 79) return {.meaning = NumberStyle::Meaning::duration};
    if ((id >= 18 && id <= 21) || (id >= 32 && id <= 35) || id == 45 || id == 47 || (id >= 75 && id <= 80))
        return {.meaning = NumberStyle::Meaning::clock};
    // Those from 27 on are of East Asian and Thai versions.
    const bool is_date = (id >= 14 && id <= 17) || (id >= 27 && id <= 36) || (id >= 50 && id <= 58) ||
                         (id >= 71 && id <= 74) || id == 81;
    return {.meaning = is_date ? date : number};
}

NumberStyle style_of_code(std::string_view code) {
    if (code.size() > 1 && code.size() < 100 && code.starts_with("00") &&
        code.find_first_not_of("0- \\") == std::string_view::npos)
        return {.least_digits = static_cast<std::size_t>(std::ranges::count(code, '0'))};
    std::string letters;
    for (std::size_t at = 0; at < code.size() && code[at] != ';'; ++at) {
        const char c = code[at];
        if (c == '"' || c == '[') {
            const std::size_t end = std::min(code.find(c == '"' ? '"' : ']', at + 1), code.size());
            const std::string inside = ascii_lower(code.substr(at + 1, end - at - 1));
            if (c == '[' && !inside.empty() && inside.find_first_not_of("hms") == std::string::npos)
                return {.meaning = NumberStyle::Meaning::duration};
            at = end;
        } else if (c == '\\' || c == '_' || c == '*') {
            ++at;
        } else {
            letters += c;
        }
    }
    letters = ascii_lower(letters);
    const auto has = [&](const char* any) { return letters.find_first_of(any) != std::string::npos; };
    // A unit may follow the digits without quotes, but of a time only the seconds' decimals are digits.
    if (has("#?") || (has("0") && letters.find("s.0") == std::string::npos)) return {};
    if (has("hs"))
        return {.meaning =
                    has("dy") || letters.find("mmm") != std::string::npos ? timestamp : NumberStyle::Meaning::clock};
    return {.meaning = has("dym") ? date : number};
}

void append_number(std::string& out, std::string_view stored, NumberStyle style, bool counts_from_1904) {
    // Up to 15 digits, a number is stored as it was typed.
    constexpr std::size_t exact_digits = 15;
    stored = trim(stored);
    if (style.meaning == number && style.least_digits == 0 && stored.size() <= exact_digits &&
        !stored.ends_with(".0") &&
        std::ranges::all_of(stored, [](char c) { return is_digit(c) || c == '.' || c == '-'; })) {
        out += stored;
        return;
    }
    double value = 0;
    const char* end = stored.data() + stored.size();
    if (std::from_chars(stored.data(), end, value) != std::from_chars_result{end, std::errc()} || !std::isfinite(value))
        return append_text(out, stored);
    if (style.meaning != number && value < end_of_days && value > -600'000)
        return append_time(out, value, style.meaning, counts_from_1904);
    // A writer may store a whole number with more digits than a double has.
    std::array<char, 64> digits{};
    std::string_view text = stored;
    if (!is_digits(trim(stored, "-"))) {
        const bool is_plain = value == 0 || (std::abs(value) >= 1e-15 && std::abs(value) < 1e21);
        text = {digits.data(), std::to_chars(digits.begin(), digits.end(), value,
                                             is_plain ? std::chars_format::fixed : std::chars_format::scientific)
                                   .ptr};
    }
    if (is_digits(text) && text.size() < style.least_digits) out.append(style.least_digits - text.size(), '0');
    out += text;
}

void append_text(std::string& out, std::string_view stored) {
    for (std::size_t at = 0; at < stored.size(); ++at) {
        char c = stored[at];
        if (const std::optional<unsigned> unit = c == '_' ? escaped_unit(stored.substr(at)) : std::nullopt) {
            const unsigned next = escaped_unit(stored.substr(at + escape_size)).value_or(0);
            if ((*unit & 0xFC00U) == 0xD800 && (next & 0xFC00U) == 0xDC00) {
                append_code_point(out, 0x10000 + ((*unit & 0x3FFU) << 10U) + (next & 0x3FFU));
                at += (2 * escape_size) - 1;
                continue;
            }
            if (*unit < 0xD800 || *unit > 0xDFFF) {
                at += escape_size - 1;
                if (*unit >= 0x80) {
                    append_code_point(out, *unit);
                    continue;
                }
                c = static_cast<char>(*unit);
            }
        }
        if (c == '\\' || c == '\t' || c == '\n' || c == '\r') {
            out += '\\';
            c = c == '\t' ? 't' : (c == '\n' ? 'n' : (c == '\r' ? 'r' : c));
        }
        out += c;
    }
}

}  // namespace headrace::xlsx
