#include "data/values/numbers.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/strings.hpp"

namespace headrace {
namespace {

constexpr int max_exponent = 1000;

std::string_view take_digits(std::string_view& text) {
    const auto count = static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
    const std::string_view digits = text.substr(0, count);
    text.remove_prefix(count);
    return digits;
}

bool take_sign(std::string_view& text) {
    const bool negative = text.starts_with('-');
    if (negative || text.starts_with('+')) text.remove_prefix(1);
    return negative;
}

constexpr auto hex_values = [] {
    std::array<std::int8_t, 256> values{};
    for (std::size_t c = 0; c < values.size(); ++c)
        values[c] = static_cast<std::int8_t>(hex_value(static_cast<char>(c)));
    return values;
}();

}  // namespace

template <class Float>
bool parse_float(std::string_view text, Float& out) {
    if (text == "NaN" || text == "Infinity" || text == "-Infinity") {
        constexpr Float infinity = std::numeric_limits<Float>::infinity();
        out = text[0] == 'N' ? std::numeric_limits<Float>::quiet_NaN() : (text[0] == '-' ? -infinity : infinity);
        return true;
    }
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, out);
    // Servers differ over underflow and over the other spellings of NaN.
    return error == std::errc() && end == last && (std::isnormal(out) || out == 0);
}
template bool parse_float(std::string_view, float&);
template bool parse_float(std::string_view, double&);

bool parse_long_decimal(std::string_view text, LongDecimal& out) {
    out = {};
    out.negative = take_sign(text);
    out.whole = take_digits(text);
    if (text.starts_with('.')) {
        text.remove_prefix(1);
        out.fraction = take_digits(text);
    }
    if (out.whole.empty() && out.fraction.empty()) return false;
    if (text.starts_with('e') || text.starts_with('E')) {
        text.remove_prefix(1);
        const bool negative = take_sign(text);
        const std::string_view digits = take_digits(text);
        if (std::from_chars(digits.data(), digits.data() + digits.size(), out.exponent).ec != std::errc()) return false;
        if (out.exponent > max_exponent) return false;
        if (negative) out.exponent = -out.exponent;
    }
    return text.empty();
}

bool parse_scaled(std::string_view text, int scale, Int128& out) {
    LongDecimal number;
    if (!parse_long_decimal(text, number) || text.size() > max_exponent) return false;
    std::string digits = std::string(number.whole).append(number.fraction);
    int shift = scale + number.exponent - static_cast<int>(number.fraction.size());
    for (; shift < 0 && !digits.empty(); ++shift) {
        if (digits.back() != '0') return false;
        digits.pop_back();
    }
    digits.append(static_cast<std::size_t>(std::max(shift, 0)), '0');
    digits.erase(0, digits.find_first_not_of('0'));
    if (digits.size() > 38) return false;
    out = 0;
    for (const char digit : digits) out = (out * 10) + (digit - '0');
    if (number.negative) out = -out;
    return true;
}

bool parse_bool(std::string_view text, bool& out) {
    if (text.empty() || text.size() > 5) return false;
    const std::string word = ascii_lower(text);
    out = word == "t" || word == "true" || word == "1" || word == "y" || word == "yes" || word == "on";
    return out || word == "f" || word == "false" || word == "0" || word == "n" || word == "no" || word == "off";
}

bool parse_hex(std::string_view digits, char* bytes) {
    int bad = 0;
    // The compiler takes a vector of bytes at a time in this loop, which pays for long values.
    constexpr std::size_t block = 32;
    for (; digits.size() >= 2 * block; digits.remove_prefix(2 * block), bytes += block) {
        std::array<std::uint8_t, 2 * block> values;  // NOLINT(*-member-init): the loop fills it
        std::uint8_t others = 0;
        for (std::size_t i = 0; i < values.size(); ++i) {
            const auto digit = static_cast<std::uint8_t>(digits[i] - '0');
            const auto letter = static_cast<std::uint8_t>((digits[i] | 0x20) - 'a');
            others |= static_cast<std::uint8_t>(int{digit > 9} & int{letter > 5});
            values[i] = digit <= 9 ? digit : static_cast<std::uint8_t>(letter + 10);
        }
        for (std::size_t i = 0; i < block; ++i)
            bytes[i] = static_cast<char>((values[2 * i] << 4) | values[(2 * i) + 1]);
        bad |= -int{others};
    }
    for (std::size_t i = 0; i + 1 < digits.size(); i += 2) {
        const int high = hex_values[static_cast<std::uint8_t>(digits[i])];     // NOLINT(*-signed-char-misuse)
        const int low = hex_values[static_cast<std::uint8_t>(digits[i + 1])];  // NOLINT(*-signed-char-misuse)
        bad |= high | low;
        bytes[i / 2] = static_cast<char>((high * 16) + low);
    }
    return bad >= 0 && digits.size() % 2 == 0;
}

bool parse_uuid(std::string_view text, char* sixteen_bytes) {
    if (text.size() == 32) return parse_hex(text, sixteen_bytes);
    return text.size() == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' &&
           parse_hex(text.substr(0, 8), sixteen_bytes) && parse_hex(text.substr(9, 4), sixteen_bytes + 4) &&
           parse_hex(text.substr(14, 4), sixteen_bytes + 6) && parse_hex(text.substr(19, 4), sixteen_bytes + 8) &&
           parse_hex(text.substr(24, 12), sixteen_bytes + 10);
}

template <class Float>
char* write_float(char* out, Float number) {
    if (!std::isfinite(number)) {
        const std::string_view word = std::isnan(number) ? "NaN" : (number < 0 ? "-Infinity" : "Infinity");
        return std::ranges::copy(word, out).out;
    }
    const bool whole = std::abs(number) < static_cast<Float>(1e19) && number == std::trunc(number);
    return whole ? std::to_chars(out, out + longest_spelling, number, std::chars_format::fixed).ptr
                 : std::to_chars(out, out + longest_spelling, number).ptr;
}
template char* write_float(char*, float);
template char* write_float(char*, double);

template <class Float>
std::string format_float(Float number) {
    std::array<char, longest_spelling> text{};
    return {text.data(), write_float(text.data(), number)};
}
template std::string format_float(float);
template std::string format_float(double);

std::string place_point(std::string digits, int scale, bool negative) {
    if (scale > 0) {
        const auto places = static_cast<std::size_t>(scale);
        if (digits.size() <= places) digits.insert(0, places + 1 - digits.size(), '0');
        digits.insert(digits.size() - places, 1, '.');
    } else if (digits != "0") {
        digits.append(static_cast<std::size_t>(-scale), '0');
    }
    return negative ? '-' + digits : digits;
}

std::string format_scaled(Int128 number, int scale) {
    const UInt128 size = number < 0 ? 0 - static_cast<UInt128>(number) : static_cast<UInt128>(number);
    return place_point(fmt::to_string(size), scale, number < 0);
}

std::string format_hex(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text;
    text.reserve(bytes.size() * 2);
    for (const char c : bytes) {
        text += digits[static_cast<std::uint8_t>(c) >> 4];
        text += digits[static_cast<std::uint8_t>(c) & 15U];
    }
    return text;
}

std::string format_uuid(const char* sixteen_bytes) {
    std::string text = format_hex({sixteen_bytes, 16});
    for (const std::size_t at : {8U, 13U, 18U, 23U}) text.insert(at, 1, '-');
    return text;
}

}  // namespace headrace
