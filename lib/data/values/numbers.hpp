#pragma once

// Parsers here, and in datetime.hpp, accept only spellings whose meaning to PostgreSQL is certain.
// A false answer means "not sure", not "invalid".

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>

namespace headrace {

static_assert(std::endian::native == std::endian::little);

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

/// Text after whose end `slack` more bytes may be read.
struct Padded {
    static constexpr std::size_t slack = 32;
    const char* data;
    std::size_t size;

    [[nodiscard]] std::string_view view() const { return {data, size}; }
};

/// Gives any text the slack that Padded promises.
class PaddedCopy {
public:
    explicit PaddedCopy(std::string_view text) : bytes_(text) { bytes_.append(Padded::slack, '\0'); }
    [[nodiscard]] Padded text() const { return {bytes_.data(), bytes_.size() - Padded::slack}; }

private:
    std::string bytes_;
};

template <class T>
[[nodiscard]] inline T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

inline constexpr auto powers_of_ten = [] {
    std::array<std::uint64_t, 20> powers{1};
    for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
    return powers;
}();

/// Turns eight digits into four numbers below 100, one in every 16 bits.
inline bool digit_pairs(std::uint64_t& word, std::size_t count = 8) {
    word = (word ^ 0x3030303030303030U) << (64 - (8 * count));
    const bool digits = ((word | (word + 0x7676767676767676U)) & 0x8080808080808080U) == 0;
    word = ((word * 2561) >> 8) & 0x00FF00FF00FF00FFU;
    return digits;
}

/// Reads the first `count` (1 to 8) bytes of a word as digits, all at once.
inline bool word_digits(std::uint64_t word, std::size_t count, std::uint64_t& out) {
    const bool digits = digit_pairs(word, count);
    word = ((word * 6553601) >> 16) & 0x0000FFFF0000FFFFU;
    out = (word * 42949672960001U) >> 32;
    return digits;
}

/// Appends `count` digits to `number`. The caller keeps the total within 19.
inline bool more_digits(const char* from, std::size_t count, std::uint64_t& number) {
    while (count > 0) {
        const std::size_t step = std::min<std::size_t>(count, 8);
        std::uint64_t part = 0;
        if (!word_digits(load<std::uint64_t>(from), step, part)) return false;
        number = (number * powers_of_ten[step]) + part;
        from += step;
        count -= step;
    }
    return true;
}

inline bool parse_int(Padded text, std::int64_t& out) {
    const bool negative = text.data[0] == '-';
    const char* first = text.data + (negative ? 1 : 0);
    const std::size_t count = text.size - (negative ? 1 : 0);
    std::uint64_t magnitude = 0;
    if (count - 1 < 8) [[likely]] {
        if (!word_digits(load<std::uint64_t>(first), count, magnitude)) return false;
    } else if (count - 1 >= 19 || !more_digits(first, count, magnitude) ||
               magnitude > std::uint64_t{std::numeric_limits<std::int64_t>::max()} + (negative ? 1 : 0)) {
        return false;
    }
    out = static_cast<std::int64_t>(negative ? 0 - magnitude : magnitude);
    return true;
}

/// A number with at most 19 digits and no exponent.
struct ShortDecimal {
    std::uint64_t digits = 0;
    std::uint32_t scale = 0;
    bool negative = false;
};

/// The index of the first such byte in a word, or 8.
inline std::size_t find_byte(std::uint64_t word, char byte) {
    word ^= 0x0101010101010101U * static_cast<std::uint8_t>(byte);
    return static_cast<std::size_t>(std::countr_zero((word - 0x0101010101010101U) & ~word & 0x8080808080808080U)) / 8;
}

inline bool parse_short_decimal(Padded text, ShortDecimal& out) {
    out = {.negative = text.view().starts_with('-')};
    const std::string_view number = text.view().substr(out.negative ? 1 : 0);
    const std::size_t whole = std::min(number.find('.'), number.size());
    const std::size_t scale = number.size() - std::min(whole + 1, number.size());
    out.scale = static_cast<std::uint32_t>(scale);
    return whole + scale - 1 < 19 && more_digits(number.data(), whole, out.digits) &&
           more_digits(number.data() + whole + 1, scale, out.digits);
}

template <class Float>
bool parse_float(std::string_view text, Float& out);

/// A decimal number of any length, with or without an exponent.
struct LongDecimal {
    bool negative = false;
    std::string_view whole;
    std::string_view fraction;
    int exponent = 0;
};

bool parse_long_decimal(std::string_view text, LongDecimal& out);
/// Fails unless the number has an exact value at that scale, in 38 digits.
bool parse_scaled(std::string_view text, int scale, Int128& out);
bool parse_bool(std::string_view text, bool& out);
bool parse_uuid(std::string_view text, char* sixteen_bytes);
/// Two digits a byte.
bool parse_hex(std::string_view digits, char* bytes);

/// The shortest text that reads back the same; whole numbers have no exponent, so that integer columns take them.
template <class Float>
[[nodiscard]] std::string format_float(Float number);
/// The room that each of the write_ functions needs. They return the end of what they wrote.
inline constexpr std::size_t longest_spelling = 48;
template <class Float>
char* write_float(char* out, Float number);
[[nodiscard]] std::string place_point(std::string digits, int scale, bool negative);
[[nodiscard]] std::string format_scaled(Int128 number, int scale);
[[nodiscard]] std::string format_hex(std::string_view bytes);
[[nodiscard]] std::string format_uuid(const char* sixteen_bytes);

}  // namespace headrace
