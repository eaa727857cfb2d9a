#include "kafka/values/scalars.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <limits>
#include <vector>

#include "headrace/kafka/fault.hpp"

#include "headrace/value.hpp"

namespace headrace::kafka {
namespace {

constexpr std::int64_t billion = 1'000'000'000;
constexpr std::int64_t seconds_per_day = 86'400;
/// Debezium's infinities, in milliseconds and microseconds alike.
constexpr std::int64_t latest = 9'223'372'036'825'200'000;
constexpr std::int64_t earliest = -9'223'372'036'832'400'000;
/// More than numeric's 131,072 digits.
constexpr std::size_t longest_decimal = 64'000;
constexpr int widest_scale = 16'383;
/// About the year 32,000. A later timestamp is taken for a count in the wrong unit.
constexpr std::int64_t most_days_of_a_timestamp = 11'000'000;
constexpr std::int64_t days_in_400_years = 146'097;
constexpr int most_bits = 1 << 26;

struct Count {
    std::int64_t whole = 0;
    std::int64_t billionths = 0;  ///< With the same sign.
};

Count read_count(std::string_view text) {
    Count count;
    const char* const last = text.data() + text.size();
    auto [at, error] = std::from_chars(text.data(), last, count.whole);
    if (error == std::errc() && at != last && *at == '.') {
        for (std::int64_t worth = billion / 10; ++at != last && *at >= '0' && *at <= '9'; worth /= 10)
            count.billionths += (text[0] == '-' ? -worth : worth) * (*at - '0');
    }
    if (error != std::errc() || at != last) throw BadValue(shown(text) + " is not a count of days or of time");
    return count;
}

/// As seconds and nanoseconds, both with its sign.
Count in_seconds(Count count, int decimals) {
    std::int64_t per_second = 1;
    for (int i = 0; i < decimals; ++i) per_second *= 10;
    return {.whole = count.whole / per_second,
            .billionths = (count.whole % per_second * (billion / per_second)) + (count.billionths / per_second)};
}

void append_two_digits(std::string& out, char before, std::int64_t number) {
    out.append({before, static_cast<char>('0' + (number / 10)), static_cast<char>('0' + (number % 10))});
}

/// Returns whether it is before the year 1.
bool append_day(std::string& out, std::int64_t days, std::int64_t most_days, std::int64_t given) {
    if (days < -most_days || days > most_days)
        throw BadValue(fmt::format("\"{}\" is too far from 1970 for its unit", given));
    const std::chrono::year_month_day day{std::chrono::sys_days(std::chrono::days(days % days_in_400_years))};
    const std::int64_t year = static_cast<int>(day.year()) + (days / days_in_400_years * 400);
    const fmt::format_int digits(year > 0 ? year : 1 - year);
    if (digits.size() < 4) out.append(4 - digits.size(), '0');
    out.append(digits.data(), digits.size());
    append_two_digits(out, '-', static_cast<unsigned>(day.month()));
    append_two_digits(out, '-', static_cast<unsigned>(day.day()));
    return year <= 0;
}

void append_clock(std::string& out, std::uint64_t seconds, std::int64_t nanos) {
    if (seconds < 36'000) out += '0';
    out += fmt::format_int(seconds / 3600).c_str();
    append_two_digits(out, ':', static_cast<std::int64_t>(seconds / 60 % 60));
    append_two_digits(out, ':', static_cast<std::int64_t>(seconds % 60));
    if (nanos == 0) return;
    const fmt::format_int digits(billion + nanos);
    const std::string_view decimals(digits.data() + 1, 9);
    out.append(1, '.').append(decimals.substr(0, decimals.find_last_not_of('0') + 1));
}

void append_moment(std::string& out, Count given, int decimals, char between, std::string_view zone) {
    using Limits = std::numeric_limits<std::int64_t>;
    if (given.whole == Limits::max() || (given.whole == latest && decimals < 9)) return void(out += "infinity");
    if (given.whole == Limits::min() || (given.whole == earliest && decimals < 9)) return void(out += "-infinity");
    auto [seconds, nanos] = in_seconds(given, decimals);
    if (nanos < 0) std::tie(seconds, nanos) = std::pair(seconds - 1, nanos + billion);
    const std::int64_t days = (seconds / seconds_per_day) - (seconds % seconds_per_day < 0 ? 1 : 0);
    const bool before_christ = append_day(out, days, most_days_of_a_timestamp, given.whole);
    out += between;
    append_clock(out, static_cast<std::uint64_t>(seconds - (days * seconds_per_day)), nanos);
    out += zone;
    if (before_christ) out += " BC";
}

/// Of a big-endian number without a sign, which it uses up.
std::string digits_of(std::vector<std::uint8_t>& bytes) {
    constexpr std::uint64_t group = 10'000'000'000'000'000;
    std::vector<std::uint64_t> groups;
    for (auto first = bytes.begin(); first != bytes.end();) {
        std::uint64_t rest = 0;
        for (auto at = first; at != bytes.end(); ++at) {
            rest = (rest << 8) | *at;
            *at = static_cast<std::uint8_t>(rest / group);
            rest %= group;
        }
        groups.push_back(rest);
        first = std::find_if(first, bytes.end(), [](std::uint8_t byte) { return byte != 0; });
    }
    std::string digits = std::to_string(groups.back());
    for (std::size_t i = groups.size() - 1; i-- > 0;) digits += fmt::format("{:016}", groups[i]);
    return digits;
}

}  // namespace

std::string to_base64(std::string_view bytes) {
    std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
    text.resize(static_cast<std::size_t>(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                                         reinterpret_cast<const unsigned char*>(bytes.data()),
                                                         static_cast<int>(bytes.size()))));
    return text;
}

std::string from_base64(std::string_view text) {
    std::string bytes((text.size() / 4 * 3) + 3, '\0');
    const int size =
        EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                        reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
    const std::size_t padding = text.size() - std::min(text.find('='), text.size());
    if (size < 0 || static_cast<std::size_t>(size) * 4 != text.size() * 3 || padding > 2 ||
        (padding > 0 && text.back() != '='))
        throw BadValue(shown(text) + " is not base64");
    bytes.resize(static_cast<std::size_t>(size) - padding);
    return bytes;
}

std::string from_latin1(std::string_view text) {
    std::string bytes;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const auto first = static_cast<unsigned char>(text[at]);
        if (first > 0xC3) throw BadValue("a character above U+00FF is no byte");
        bytes += first < 0x80 ? text[at] : static_cast<char>((first << 6) | (text[++at] & 0x3F));
    }
    return bytes;
}

std::string uuid_text(std::string_view bytes) {
    std::string text = bytea(bytes).substr(2);
    for (const std::size_t dash : {8U, 13U, 18U, 23U}) text.insert(dash, 1, '-');
    return text;
}

std::string decimal_text(std::string_view bytes, int scale) {
    if (bytes.empty() || bytes.size() > longest_decimal || scale > widest_scale || scale < -widest_scale)
        throw BadValue(fmt::format("a decimal cannot have {} bytes and the scale {}", bytes.size(), scale));
    const bool negative = (bytes[0] & 0x80) != 0;
    std::string digits;
    if (bytes.size() <= 8) {
        std::uint64_t number = negative ? ~std::uint64_t{0} : 0;
        for (const char byte : bytes) number = (number << 8) | static_cast<unsigned char>(byte);
        digits = std::to_string(negative ? 0 - number : number);
    } else {
        std::vector<std::uint8_t> magnitude(bytes.begin(), bytes.end());
        for (std::size_t i = magnitude.size(), carry = 1; negative && i-- > 0;) {
            magnitude[i] = static_cast<std::uint8_t>(~magnitude[i] + static_cast<int>(carry));
            carry = carry != 0 && magnitude[i] == 0 ? 1 : 0;
        }
        digits = digits_of(magnitude);
    }
    if (scale > 0) {
        const auto decimals = static_cast<std::size_t>(scale);
        if (digits.size() <= decimals) digits.insert(0, decimals + 1 - digits.size(), '0');
        digits.insert(digits.size() - decimals, 1, '.');
    } else if (digits != "0") {
        digits.append(static_cast<std::size_t>(-scale), '0');
    }
    return negative ? '-' + digits : digits;
}

std::string bits_text(std::string_view bytes, std::optional<int> width) {
    std::string bits;
    for (std::size_t bit = 8 * bytes.size(); bit-- > 0;) bits += (bytes[bit / 8] >> (bit % 8) & 1) != 0 ? '1' : '0';
    // Debezium gives the greatest int for bits of any length.
    if (!width || *width < 0 || *width > most_bits) return bits;
    const auto wanted = static_cast<std::size_t>(*width);
    if (bits.size() <= wanted) return std::string(wanted - bits.size(), '0') + bits;
    return bits.substr(std::min(bits.size() - wanted, bits.find('1')));
}

std::string bits_of_number(std::string_view digits, std::optional<int> width) {
    const bool negative = digits.starts_with('-');
    const char* const last = digits.data() + digits.size();
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(digits.data() + (negative ? 1 : 0), last, number);
    if (error != std::errc() || end != last) throw BadValue(shown(digits) + " is not a number of at most 64 bits");
    return fmt::format("{:0{}b}", negative ? 0 - number : number, width.value_or(1));
}

void append_date(std::string& out, std::string_view days) {
    const std::int64_t count = read_count(days).whole;
    // Debezium's infinities overflow in one way in a snapshot, and in another in the stream.
    if (count == -622'191'234 || count == -2'147'472'692) return void(out += "infinity");
    if (count == -625'821'272 || count == -2'147'472'691) return void(out += "-infinity");
    if (append_day(out, count, std::numeric_limits<std::int32_t>::max(), count)) out += " BC";
}

bool append_far_year(std::string& out, std::string_view text) {
    const bool is_before_1 = text.starts_with('-') || text.starts_with("0000-");
    if ((!is_before_1 && !text.starts_with('+')) || text.starts_with("0000-00")) return false;
    if (text[0] != '0') text.remove_prefix(1);
    std::uint32_t year = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), year);
    const std::string_view rest(end, text.data() + text.size());
    if (error != std::errc() || text.size() - rest.size() < 4 || !rest.starts_with('-')) return false;
    out += fmt::format("{:04}{}{}", is_before_1 ? year + 1 : year, rest, is_before_1 ? " BC" : "");
    return true;
}

void append_instant(std::string& out, std::string_view count, int decimals, bool zoned) {
    append_moment(out, read_count(count), decimals, ' ', zoned ? "+00" : "");
}

void append_iso_instant(std::string& out, std::int64_t count, int decimals, bool zoned) {
    append_moment(out, {.whole = count}, decimals, 'T', zoned ? "Z" : "");
}

void append_duration(std::string& out, std::string_view count, int decimals) {
    const auto [seconds, nanos] = in_seconds(read_count(count), decimals);
    if (seconds < 0 || nanos < 0) out += '-';
    const auto magnitude = static_cast<std::uint64_t>(seconds);
    append_clock(out, seconds < 0 ? 0 - magnitude : magnitude, std::abs(nanos));
}

}  // namespace headrace::kafka
