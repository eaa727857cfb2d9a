// Arrow arrays without children.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "data/arrow/slice.hpp"
#include "data/batch/cells.hpp"
#include "data/values/datetime.hpp"

namespace headrace::interchange {
namespace {

Column shared(const Slice& slice, Type type) {
    ColumnLayout layout = slice.layout();
    layout.values = slice.buffer(1) + (slice.first * fixed_width(type));
    return {type, slice.size, std::move(layout)};
}

template <class From, class Convert>
Column converted(const Slice& slice, Type type, Convert convert) {
    const auto values = std::make_shared<Buffer>();
    using To = decltype(convert(From{}));
    char* out = values->room(slice.size * sizeof(To));
    for (std::size_t row = 0; row < slice.size; ++row) {
        const To value = slice.is_null(row) ? To{} : convert(slice.at<From>(row));
        std::memcpy(out + (row * sizeof value), &value, sizeof value);
    }
    ColumnLayout layout = slice.layout(values);
    layout.values = out;
    return {type, slice.size, std::move(layout)};
}

template <class From, class To>
Column widened(const Slice& slice, Type type) {
    return converted<From>(slice, type,
                           [](From value) { return static_cast<To>(value); });  // NOLINT(*-signed-char-misuse)
}

/// `unit` is s, m, u or n. The extremes stand for infinity, unless they are real times. What overflows is out of range.
std::int64_t to_micros(std::int64_t count, char unit, bool has_infinite_nanos) {
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
    const bool extreme = count == most || count == -most;
    if (unit == 'n') return extreme && has_infinite_nanos ? count : nanos_to_micros(count);
    if (unit == 'u' || extreme) return count;
    std::int64_t micros = 0;
    if (!__builtin_mul_overflow(count, unit == 's' ? 1'000'000 : 1000, &micros)) return micros;
    throw OutOfRange(std::to_string(count) + (unit == 's' ? " s" : " ms") + " (out of range)");
}

float half_to_float(std::uint16_t bits) {
    const std::uint32_t widened = (bits & 0x7FFFU) << 13;
    const bool is_finite = (bits & 0x7C00) != 0x7C00;
    // The factor makes up for the exponents' different biases.
    const float size =
        is_finite ? std::bit_cast<float>(widened) * 0x1p112F : std::bit_cast<float>(widened | 0x7F80'0000U);
    return bits >> 15 != 0 ? -size : size;
}

std::string format_256(std::array<std::uint64_t, 4> words, int scale) {
    const bool negative = words[3] >> 63 != 0;
    for (bool carry = true; std::uint64_t& word : words) {
        if (negative) word = ~word + (carry ? 1 : 0);
        carry = carry && word == 0;
    }
    std::string digits;
    while (digits.empty() || std::ranges::any_of(words, [](std::uint64_t word) { return word != 0; })) {
        UInt128 rest = 0;
        for (std::size_t i = words.size(); i-- > 0;) {
            rest = rest << 64 | words[i];
            words[i] = static_cast<std::uint64_t>(rest / 10);
            rest %= 10;
        }
        digits.insert(digits.begin(), static_cast<char>('0' + static_cast<int>(rest)));
    }
    return place_point(digits, scale, negative);
}

Column decimals(const Slice& slice, Type type) {
    switch (format_number(slice.format(), 2, 128)) {
        case 32: return widened<std::int32_t, Int128>(slice, type);
        case 64: return widened<std::int64_t, Int128>(slice, type);
        case 128: return shared(slice, type);
        default:
            if (type.kind == Kind::decimal)
                return converted<std::array<Int128, 2>>(slice, type, [](const auto& halves) { return halves[0]; });
            return built(slice, type,
                         [&, scale = format_number(slice.format(), 1, 0)](std::size_t row, ColumnBuilder& out) {
                             out.append_text(format_256(slice.at<std::array<std::uint64_t, 4>>(row), scale));
                         });
    }
}

Column temporal(const Slice& slice, Type type) {
    struct DayTime {
        std::int32_t days, milliseconds;
    };
    const std::string_view format = slice.format();
    const char unit = format[2];
    const auto micros = [unit, infinite = slice.has_infinite_nanos](std::int64_t count) {
        return to_micros(count, unit, infinite);
    };
    if (format == "tdD" || format == "ttu" || format.starts_with("tsu")) return shared(slice, type);
    if (format == "tdm") {
        return converted<std::int64_t>(slice, type, [](std::int64_t milliseconds) {
            const std::int64_t days = floor_div(milliseconds, 86'400'000);
            if (!std::in_range<std::int32_t>(days))
                throw OutOfRange(std::to_string(milliseconds) + " ms (out of range)");
            return static_cast<std::int32_t>(days);
        });
    }
    if (format == "tts" || format == "ttm") return converted<std::int32_t>(slice, type, micros);
    if (format[1] == 'D')
        return converted<std::int64_t>(slice, type,
                                       [&](std::int64_t count) { return Interval{.microseconds = micros(count)}; });
    if (format == "tiM")
        return converted<std::int32_t>(slice, type, [](std::int32_t months) { return Interval{.months = months}; });
    if (format == "tiD") {
        return converted<DayTime>(slice, type, [](DayTime span) {
            return Interval{.days = span.days, .microseconds = span.milliseconds * std::int64_t{1000}};
        });
    }
    if (format == "tin") {
        return converted<Interval>(slice, type, [](Interval span) {
            return Interval{span.months, span.days, nanos_to_micros(span.microseconds)};
        });
    }
    return converted<std::int64_t>(slice, type, micros);
}

Column small_strings(const Slice& slice, Type type) {
    ColumnLayout layout = slice.layout();
    const auto* offsets = reinterpret_cast<const std::uint32_t*>(slice.buffer(1));
    layout.values = slice.buffer(2) != nullptr ? slice.buffer(2) : "";
    layout.starts = offsets + slice.first;
    layout.ends = layout.starts + 1;
    layout.readable_bytes = offsets[slice.array->offset + slice.array->length];
    return {type, slice.size, std::move(layout)};
}

/// `start(row)` says where each value starts in `bytes`, and `start(size)` where the last ends.
template <class Start>
Column strings_at(const Slice& slice, Type type, const char* bytes, Start start) {
    const std::size_t base = start(0);
    if (!std::in_range<std::int32_t>(start(slice.size) - base))
        throw BadValue("one batch cannot hold more than 2 GiB in a column");
    const auto offsets = std::make_shared<std::vector<std::uint32_t>>(slice.size + 1);
    for (std::size_t row = 0; row <= slice.size; ++row) (*offsets)[row] = static_cast<std::uint32_t>(start(row) - base);
    ColumnLayout layout = slice.layout(offsets);
    layout.values = bytes != nullptr ? bytes + base : "";
    layout.starts = offsets->data();
    layout.ends = layout.starts + 1;
    layout.readable_bytes = offsets->back();
    return {type, slice.size, std::move(layout)};
}

Column string_views(const Slice& slice, Type type) {
    return built(slice, type, [&](std::size_t row, ColumnBuilder& out) {
        const char* view = slice.buffer(1) + (16 * (slice.first + row));
        const auto size = load<std::uint32_t>(view);
        out.append_text(
            {size <= 12 ? view + 4 : slice.buffer(2 + load<std::uint32_t>(view + 8)) + load<std::uint32_t>(view + 12),
             size});
    });
}

}  // namespace

Column import_flat(const Slice& slice, Type type) {
    const std::string_view format = slice.format();
    switch (format[0]) {
        case 'c':
            if (type.kind != Kind::boolean) return widened<std::int8_t, std::int16_t>(slice, type);
            return built(slice, type,
                         [&](std::size_t row, ColumnBuilder& out) { out.append(slice.at<char>(row) != 0); });
        case 'C': return widened<std::uint8_t, std::int16_t>(slice, type);
        case 'S': return widened<std::uint16_t, std::int32_t>(slice, type);
        case 'I': return widened<std::uint32_t, std::int64_t>(slice, type);
        case 'L': return widened<std::uint64_t, Int128>(slice, type);
        case 'e': return converted<std::uint16_t>(slice, type, [](std::uint16_t bits) { return half_to_float(bits); });
        case 'd': return decimals(slice, type);
        case 't': return temporal(slice, type);
        case 'u':
        case 'z': return small_strings(slice, type);
        case 'U':
        case 'Z':
            return strings_at(slice, type, slice.buffer(2),
                              [&](std::size_t row) { return slice.at<std::size_t>(row); });
        case 'v': return string_views(slice, type);
        case 'w': {
            if (!holds_bytes(type)) break;
            const auto width = static_cast<std::size_t>(format_number(format, 0, 0));
            return strings_at(slice, type, slice.buffer(1),
                              [&](std::size_t row) { return (slice.first + row) * width; });
        }
        default: break;
    }
    return shared(slice, type);
}

}  // namespace headrace::interchange
