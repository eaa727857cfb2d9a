#include "values/decimal_scan.hpp"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "values/decimal_scan.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

// Without vectors, every number takes its encoder's general path.
void decimals(const char*, const std::uint32_t*, const std::uint32_t*, std::size_t count, ShortDecimal* out) {
    std::fill_n(out, count, ShortDecimal{});
}

#else

namespace hn = hwy::HWY_NAMESPACE;

/// For each length up to 16 and each place of the point, the shuffle that puts the digits at a vector's end.
/// An index with its high bit set gives zero.
constexpr auto shuffles = [] {
    std::array<std::array<std::array<std::uint8_t, 16>, 17>, 17> table{};
    for (std::size_t size = 0; size <= 16; ++size) {
        for (std::size_t point = 0; point <= 16; ++point) {
            const std::size_t count = point < size ? size - 1 : size;
            table[size][point].fill(0x80);
            for (std::size_t digit = 0; digit < count; ++digit) {
                table[size][point][16 - count + digit] = static_cast<std::uint8_t>(digit < point ? digit : digit + 1);
            }
        }
    }
    return table;
}();

/// Takes no branch, so varying lengths and signs cost nothing.
template <bool may_be_long>
HWY_INLINE void decimal(const char* text, std::uint32_t size, ShortDecimal& out) {
    const hn::Full128<std::uint8_t> bytes;
    const hn::Full128<std::int8_t> signed_bytes;
    const hn::Full128<std::int16_t> pairs;
    const hn::Full128<std::int32_t> quads;

    const std::uint32_t head = std::min(size, 16U);
    const auto raw = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(text));
    const std::uint64_t points = hn::BitsFromMask(bytes, hn::Eq(raw, hn::Set(bytes, '.')));
    const auto point =
        static_cast<std::uint32_t>(hwy::Num0BitsBelowLS1Bit_Nonzero64(points | std::uint64_t{1} << head));
    const auto has_point = static_cast<std::uint32_t>(point < head);
    // A minus sign is read as one more leading zero.
    const auto sign = hn::And(hn::FirstN(bytes, 1), hn::Eq(raw, hn::Set(bytes, '-')));
    const auto values = hn::IfThenZeroElse(sign, hn::Sub(raw, hn::Set(bytes, '0')));
    const auto digits = hn::TableLookupBytesOr0(values, hn::LoadU(bytes, shuffles[head][point].data()));

    const auto twos = hn::SatWidenMulPairwiseAdd(pairs, digits, hn::BitCast(signed_bytes, hn::Set(pairs, 0x010A)));
    const auto fours = hn::WidenMulPairwiseAdd(quads, twos, hn::BitCast(pairs, hn::Set(quads, 0x00010064)));
    const auto eights = hn::WidenMulPairwiseAdd(quads, hn::OrderedDemote2To(pairs, fours, fours),
                                                hn::BitCast(pairs, hn::Set(quads, 0x00012710)));
    const std::uint64_t halves = hn::GetLane(hn::BitCast(hn::Full128<std::uint64_t>(), eights));
    std::uint64_t number = ((halves & 0xFFFFFFFFU) * 100'000'000) + (halves >> 32);

    const bool negative = text[0] == '-';
    bool plain = size - has_point - static_cast<std::uint32_t>(negative) - 1 < 19;
    plain &= hn::AllFalse(bytes, hn::Gt(digits, hn::Set(bytes, 9)));
    if constexpr (may_be_long) {
        const std::uint32_t tail = std::min(size - head, 7U);
        // With a zero in front, even a tail of no digits has one.
        std::uint64_t rest = 0;
        plain &= word_digits(load<std::uint64_t>(text + 16) << 8 | '0', tail + 1, rest);
        number = (number * powers_of_ten[tail]) + rest;
    }
    out.digits = number;
    out.scale = (size - point - 1) & (0 - has_point);
    out.negative = negative;
    out.plain = plain;
}

void decimals(const char* texts, const std::uint32_t* starts, const std::uint32_t* ends, std::size_t count,
              ShortDecimal* HWY_RESTRICT out) {
    std::uint32_t longest = 0;
    for (std::size_t i = 0; i < count; ++i) longest = std::max(longest, ends[i] - starts[i]);
    if (longest > 16) {
        for (std::size_t i = 0; i < count; ++i) decimal<true>(texts + starts[i], ends[i] - starts[i], out[i]);
    } else {
        for (std::size_t i = 0; i < count; ++i) decimal<false>(texts + starts[i], ends[i] - starts[i], out[i]);
    }
}

#endif

}  // namespace
}  // namespace headrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace {

HWY_EXPORT(decimals);

void scan_decimals(const char* texts, const std::uint32_t* starts, const std::uint32_t* ends, std::size_t count,
                   ShortDecimal* out) {
    HWY_DYNAMIC_DISPATCH(decimals)(texts, starts, ends, count, out);
}

}  // namespace headrace
#endif
