// The vector kernels against the parsers that take one value, which the differential test holds against the server.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "postgres/encode/cells.hpp"
#include "postgres/encode/simd_parsers.hpp"
#include "spellings.hpp"
#include "targets.hpp"

namespace headrace::test {
namespace {

/// A numeric may have groups of zeros at either end, and zero any sign and weight.
std::string numeric_value(std::string_view cell) {
    std::string groups(cell.substr(8));
    auto weight =
        static_cast<std::int16_t>((static_cast<std::uint8_t>(cell[2]) << 8) | static_cast<std::uint8_t>(cell[3]));
    const std::string zero(2, '\0');
    for (; groups.starts_with(zero); --weight) groups.erase(0, 2);
    while (groups.ends_with(zero)) groups.resize(groups.size() - 2);
    return fmt::format("{} {} {}", groups.empty() ? 0 : weight,
                       cell.substr(groups.empty() ? 6 : 4, groups.empty() ? 2 : 4), groups);
}

Strings encoded(pg::Codec codec, const Column& column) {
    const pg::ZoneTable utc;
    const pg::Cells cells =
        pg::text_encoder({.codec = codec})(column, {.zone = [&]() -> const pg::ZoneTable& { return utc; }});
    Strings values;
    for (std::uint32_t row = 0; row < column.size(); ++row) {
        const bool sure = !std::ranges::binary_search(cells.unsure, row);
        values.push_back(
            !sure ? "unsure"
                  : (codec == pg::Codec::numeric ? numeric_value(cells.at(row)) : std::string(cells.at(row))));
    }
    return values;
}

void compare_targets(pg::Codec codec, const Spellings& spellings, std::size_t count = 20'001) {
    Random random(static_cast<std::uint64_t>(codec));
    const Strings texts = spellings.sample(random, count);
    ColumnBuilder builder(Kind::text);
    for (const std::string& text : texts) builder.append_text(text);
    const Column column = pg::padded(builder.finish());
    const Strings wanted = [&] {
        const OnlyTarget only(hwy::SupportedAndGeneratedTargets().back());
        return encoded(codec, column);
    }();
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        const OnlyTarget only(target);
        const Strings found = encoded(codec, column);
        const auto differing = static_cast<std::size_t>(std::ranges::mismatch(found, wanted).in1 - found.begin());
        CAPTURE(hwy::TargetName(target), codec, differing < texts.size() ? texts[differing] : "");
        CHECK(differing == texts.size());

        std::vector<char> cells((16 * texts.size()) + Buffer::padding);
        std::vector<std::uint32_t> left(texts.size());
        const std::size_t read = texts.size() - pg::encode_usual(codec, column, cells.data(), left.data());
        CHECK((target > HWY_AVX2 || read > texts.size() / 20));
    }
}

/// Up to 24 characters, and often next to the middle between two floats.
template <class Float>
Spellings hard_floats() {
    const auto make = [](Random& random) {
        const auto low =
            static_cast<Float>(std::ldexp(static_cast<double>(random.bits() >> 11), random.between(-66, -30)));
        const long double middle = (static_cast<long double>(low) + std::nextafter(low, Float{1e9})) / 2;
        const std::string text = fmt::format("{}{:.22f}", random.one_in(3) ? "-" : "", random.one_in(2) ? middle : low);
        return text.substr(0, static_cast<std::size_t>(random.between(1, 25)));
    };
    return {{"0", "-0", "-0.0", "5.", ".5", "-.5", "-", ".", "", "9999999.9999999999999999", "0.0000000000000000000001",
             "12345678", "1234567.", "1.2.3", "1-2"},
            make,
            "0123456789.-e /:"};
}

}  // namespace

TEST_CASE("every instruction set encodes numbers alike", "[encoders]") {
    compare_targets(pg::Codec::int2, integers(16));
    compare_targets(pg::Codec::int4, integers(32));
    compare_targets(pg::Codec::int8, integers(64));
    compare_targets(pg::Codec::float4, hard_floats<float>(), 50'003);
    compare_targets(pg::Codec::float8, hard_floats<double>(), 50'003);
    compare_targets(pg::Codec::numeric, hard_floats<double>());
    compare_targets(pg::Codec::numeric, decimals());
}

TEST_CASE("every instruction set encodes dates, times and UUIDs alike", "[encoders]") {
    compare_targets(pg::Codec::date, dates());
    compare_targets(pg::Codec::timestamp, timestamps());
    compare_targets(pg::Codec::timestamptz, timestamps());
    compare_targets(pg::Codec::uuid, uuids());
    const auto any_day = [](Random& random) {
        return fmt::format("{:04}-{:02}-{:02}", random.below(10'000), random.below(14), random.below(33));
    };
    compare_targets(pg::Codec::date, {{"0001-01-01", "9999-12-31"}, any_day, "0-"});
}

}  // namespace headrace::test
