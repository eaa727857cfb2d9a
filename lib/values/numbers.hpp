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

/// Reads the first `count` (1 to 8) bytes of a word as digits, all at once.
inline bool word_digits(std::uint64_t word, std::size_t count, std::uint64_t& out) {
    word = (word ^ 0x3030303030303030U) << (64 - (8 * count));
    const bool digits = ((word | (word + 0x7676767676767676U)) & 0x8080808080808080U) == 0;
    word = ((word * 2561) >> 8) & 0x00FF00FF00FF00FFU;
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
    std::size_t scale = 0;
    bool negative = false;
};

/// The index of the first such byte in a word, or 8.
inline std::size_t find_byte(std::uint64_t word, char byte) {
    word ^= 0x0101010101010101U * static_cast<std::uint8_t>(byte);
    return static_cast<std::size_t>(std::countr_zero((word - 0x0101010101010101U) & ~word & 0x8080808080808080U)) / 8;
}

[[gnu::always_inline]] inline bool parse_short_decimal(Padded text, ShortDecimal& out) {
    out.negative = text.data[0] == '-';
    const char* first = text.data + static_cast<std::size_t>(out.negative);
    const std::size_t size = text.size - static_cast<std::size_t>(out.negative);
    const auto word = load<std::uint64_t>(first);
    std::size_t point = find_byte(word, '.');
    if (size - 1 < 8) [[likely]] {
        // Closing the gap that the point leaves takes no branch, so varying lengths cost nothing.
        point = std::min(point, size);
        const std::size_t count = size - static_cast<std::size_t>(point < size);
        const std::uint64_t after = (~std::uint64_t{0} << (4 * point)) << (4 * point);
        out.scale = count - point;
        return count > 0 && word_digits((word & ~after) | ((word >> 8) & after), count, out.digits);
    }
    if (size - 1 >= 20) return false;
    if (point == 8) point = text.view().substr(text.size - size).find('.');
    point = std::min(point, size);
    out.scale = point < size ? size - point - 1 : 0;
    out.digits = 0;
    return point + out.scale <= 19 && more_digits(first, point, out.digits) &&
           more_digits(first + point + 1, out.scale, out.digits);
}

template <class Float>
bool parse_long_float(std::string_view text, Float& out);

template <class Float>
[[gnu::always_inline]] inline bool parse_float(Padded text, Float& out) {
    // Both operands are exact here, so the one division rounds correctly.
    constexpr std::uint64_t exact = std::uint64_t{1} << std::numeric_limits<Float>::digits;
    constexpr std::size_t max_scale = sizeof(Float) == 4 ? 10 : 18;
    ShortDecimal number;
    if (!parse_short_decimal(text, number) || number.digits > exact || number.scale > max_scale) [[unlikely]] {
        return parse_long_float(text.view(), out);
    }
    using Bits = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;
    const Float magnitude = static_cast<Float>(static_cast<std::int64_t>(number.digits)) /
                            static_cast<Float>(static_cast<std::int64_t>(powers_of_ten[number.scale]));
    out = std::bit_cast<Float>(std::bit_cast<Bits>(magnitude) | (Bits{number.negative} << ((8 * sizeof(Bits)) - 1)));
    return true;
}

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
[[nodiscard]] std::string place_point(std::string digits, int scale, bool negative);
[[nodiscard]] std::string format_scaled(Int128 number, int scale);
[[nodiscard]] std::string format_hex(std::string_view bytes);
[[nodiscard]] std::string format_uuid(const char* sixteen_bytes);

}  // namespace headrace
