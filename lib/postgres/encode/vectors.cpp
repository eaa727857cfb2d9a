#include "postgres/encode/vectors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"
#include "postgres/encode/column_rewrite.hpp"

namespace headrace::pg {
namespace {

/// What the binary form of a dense vector can count. The server's own limit is lower, and it words the refusal.
constexpr std::size_t most_counted_items = 32'767;

/// Some numbers of a sparsevec, with their places from 0.
struct SparseItems {
    std::vector<std::uint32_t> places;
    std::vector<float> numbers;

    void add(std::size_t place, float number) {
        if (number == 0) return;
        places.push_back(static_cast<std::uint32_t>(place));
        numbers.push_back(number);
    }

    void append_to(Buffer& out, std::size_t dimensions) const {
        for (const std::size_t field : {dimensions, places.size(), std::size_t{0}})
            out.push(big_endian(static_cast<std::uint32_t>(field)));
        for (const std::uint32_t place : places) out.push(big_endian(place));
        for (const float number : numbers) out.push(big_endian(number));
    }
};

/// Rounds to the nearest, and a tie to even. The compiler's own conversion needs a newer libgcc than many systems have.
std::uint16_t half_of(float number) {
    const float size = std::abs(number);
    const auto bits = std::bit_cast<std::uint32_t>(size);
    std::uint32_t half = std::isnan(size) ? 0x7E00 : 0x7C00;
    if (size < 0x1p-14F) {
        // Beside 0.5, a float's last place is that of the smallest half.
        half = std::bit_cast<std::uint32_t>(size + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
    } else if (size < 0x1p16F) {
        half = (bits - (112U << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13;
    }
    return static_cast<std::uint16_t>(half | (std::signbit(number) ? 0x8000U : 0U));
}

/// A number that is too large becomes infinite, which the server refuses as it does the number's text.
template <class Number>
bool put_vector(Buffer& out, const char* numbers, std::size_t count, Codec to) {
    const auto at = [numbers](std::size_t i) {
        return static_cast<float>(load<Number>(numbers + (i * sizeof(Number))));
    };
    if (to == Codec::sparsevec) {
        SparseItems items;
        for (std::size_t i = 0; i < count; ++i) items.add(i, at(i));
        items.append_to(out, count);
        return true;
    }
    if (count > most_counted_items) return false;
    char* end = put(put(out.room(4 + (4 * count)), static_cast<std::uint16_t>(count)), std::uint16_t{0});
    if (to == Codec::vector) {
        for (std::size_t i = 0; i < count; ++i) end = put(end, at(i));
    } else {
        for (std::size_t i = 0; i < count; ++i) end = put(end, half_of(at(i)));
    }
    out.advance_to(end);
    return true;
}

bool has_null_items(const Column& items, std::size_t first, std::size_t end) {
    const ColumnLayout& layout = items.layout();
    for (std::size_t item = first; layout.validity != nullptr && item < end; ++item) {
        const std::size_t bit = item + layout.bit_offset;
        if (bit % 8 == 0 && layout.validity[bit / 8] == 0xFF) {
            item += 7;
        } else if (items.is_null(item)) {
            return true;
        }
    }
    return false;
}

template <class Number>
Encoder vectors_of_lists(Codec to) {
    return [to](const Column& column, const Reading& reading) {
        const ColumnLayout& lists = column.layout();
        return varying_cells(column, reading, [&](std::size_t row, Buffer& out) {
            const std::size_t first = lists.starts[row];
            const char* numbers = static_cast<const char*>(lists.items->layout().values) + (first * sizeof(Number));
            return !has_null_items(*lists.items, first, lists.ends[row]) &&
                   put_vector<Number>(out, numbers, lists.ends[row] - first, to);
        });
    };
}

/// Takes a number off the front of `rest`, with the spaces before it.
template <class Number>
bool take_vector_number(std::string_view& rest, Number& number) {
    while (rest.starts_with(' ')) rest.remove_prefix(1);
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
    return error == std::errc();
}

bool take_vector_mark(std::string_view& rest, char mark) {
    const bool is_there = rest.starts_with(mark);
    if (is_there) rest.remove_prefix(1);
    return is_there;
}

/// Takes a number such as -0.01234567 off the front of padded text, eight digits at a time. Returns false, and takes
/// nothing, for any other.
bool take_small_float(std::string_view& rest, float& number) {
    const std::size_t sign = rest.starts_with('-') ? 1 : 0;
    const char* const start = rest.data() + sign;
    if (rest.size() < 3 || !is_digit(start[0]) || start[1] != '.') return false;
    const auto leading_digits = [](const char* text) {
        const std::uint64_t word = load<std::uint64_t>(text) ^ 0x3030303030303030U;
        return static_cast<std::size_t>(std::countr_zero((word | (word + 0x7676767676767676U)) & 0x8080808080808080U)) /
               8;
    };
    std::size_t scale = leading_digits(start + 2);
    if (scale == 8) scale += leading_digits(start + 10);
    const std::size_t size = sign + 2 + scale;
    auto digits = static_cast<std::uint64_t>(start[0] - '0');
    // A double holds 15 digits, so the division rounds once.
    if (scale > 14 || size >= rest.size() || (rest[size] | 0x20) == 'e' || !more_digits(start + 2, scale, digits))
        return false;
    const double quotient = static_cast<double>(digits) / static_cast<double>(powers_of_ten[scale]);
    // Midway between two floats, a second rounding could go the other way.
    if ((std::bit_cast<std::uint64_t>(quotient) & 0x1FFF'FFFF) == 0x1000'0000) return false;
    number = std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(quotient)) |
                                  static_cast<std::uint32_t>(sign << 31));
    rest.remove_prefix(size);
    return true;
}

/// Reads a literal such as [1,2.5] from padded text.
bool parse_dense(std::string_view text, std::vector<float>& numbers) {
    numbers.clear();
    if (!take_vector_mark(text, '[')) return false;
    for (bool has_more = true; has_more; has_more = take_vector_mark(text, ',')) {
        while (text.starts_with(' ')) text.remove_prefix(1);
        float& number = numbers.emplace_back();
        if (!take_small_float(text, number) && !take_vector_number(text, number)) return false;
    }
    return text == "]";
}

/// Reads a literal such as {1:0.5,4:2}/5, whose places count from 1.
bool put_sparse_literal(std::string_view text, Buffer& out) {
    if (!take_vector_mark(text, '{')) return false;
    SparseItems items;
    std::int32_t last = 0;
    for (bool has_more = !text.starts_with('}'); has_more; has_more = take_vector_mark(text, ',')) {
        std::int32_t place = 0;
        float number = 0;
        if (!take_vector_number(text, place) || place <= std::exchange(last, place) || !take_vector_mark(text, ':') ||
            !take_vector_number(text, number) || !std::isnormal(number))
            return false;
        items.add(static_cast<std::size_t>(place - 1), number);
    }
    std::int32_t dimensions = 0;
    if (!take_vector_mark(text, '}') || !take_vector_mark(text, '/') || !take_vector_number(text, dimensions) ||
        !text.empty() || dimensions < 1)
        return false;
    items.append_to(out, static_cast<std::size_t>(dimensions));
    return true;
}

Encoder vectors_of_texts(Codec to) {
    if (to == Codec::sparsevec) return each_text(&put_sparse_literal);
    return [to](const Column& unpadded, const Reading& reading) {
        const Column column = padded(unpadded);
        std::vector<float> numbers;
        return varying_cells(column, reading, [&](std::size_t row, Buffer& out) {
            return parse_dense(column.text(row), numbers) &&
                   put_vector<float>(out, reinterpret_cast<const char*>(numbers.data()), numbers.size(), to);
        });
    };
}

/// What is no number stays in the literal, for the server to refuse.
template <class Text>
std::string vector_literal(const std::vector<Text>& numbers, Codec to) {
    if (to != Codec::sparsevec) return fmt::format("[{}]", fmt::join(numbers, ","));
    std::string literal;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
        if (double number = 0; !parse_float(numbers[i], number) || std::abs(number) > 0x1p-150 || std::isnan(number))
            literal += fmt::format("{}{}:{}", literal.empty() ? "" : ",", i + 1, numbers[i]);
    }
    return fmt::format("{{{}}}/{}", literal, numbers.size());
}

}  // namespace

Encoder vector_encoder(Type from, Codec to) {
    if (!from.list) return vectors_of_texts(to);
    switch (from.kind) {
        case Kind::float32: return vectors_of_lists<float>(to);
        case Kind::float64: return vectors_of_lists<double>(to);
        case Kind::int16: return vectors_of_lists<std::int16_t>(to);
        case Kind::int32: return vectors_of_lists<std::int32_t>(to);
        case Kind::int64: return vectors_of_lists<std::int64_t>(to);
        default:
            return [to, encode = vectors_of_texts(to)](const Column& column, const Reading& reading) {
                return encode(vector_texts(column, to), reading);
            };
    }
}

Column vector_texts(const Column& lists, Codec to) {
    std::vector<std::string> numbers;
    return restated(lists, Kind::text, [&](std::size_t row, ColumnBuilder& out) {
        const Column items = lists.list(row);
        numbers.clear();
        for (std::size_t i = 0; i < items.size(); ++i) {
            // A text with a comma would pass for two numbers.
            std::string number = items.is_null(i) ? "NULL" : cell_text(items, i);
            numbers.push_back(number.find(',') == std::string::npos ? std::move(number) : '"' + number + '"');
        }
        out.append_text(vector_literal(numbers, to));
    });
}

std::optional<std::string> plain_vector(std::string_view text, Codec to) {
    text = trim(text);
    const bool has_braces = text.starts_with('{') && text.ends_with('}');
    if (!has_braces && !(text.starts_with('[') && text.ends_with(']'))) return std::nullopt;
    const bool has_commas = text.find(',') != std::string_view::npos;
    if (!has_braces && has_commas && to != Codec::sparsevec) return std::nullopt;
    std::vector<std::string_view> numbers;
    for (text = trim(text.substr(1, text.size() - 2)); true;) {
        const std::size_t end = text.find_first_of(has_commas ? "," : " \r\n");
        numbers.push_back(trim(text.substr(0, end)));
        if (end == std::string_view::npos) return vector_literal(numbers, to);
        text = trim(text.substr(end + 1));
    }
}

}  // namespace headrace::pg
