#include "data/arrow/extensions.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.hpp"
#include "data/values/datetime.hpp"

namespace headrace::interchange {
namespace {

template <class T>
T load_whole(std::string_view bytes) {
    if (bytes.size() != sizeof(T)) throw BadValue("a value does not have the size of its type");
    return load<T>(bytes.data());
}

void decode_uhugeint(std::string_view bytes, ColumnBuilder& out) {
    out.append_text(fmt::format("{}", load_whole<UInt128>(bytes)));
}

/// Three bytes give the sign and the length, and the magnitude follows, highest byte first. A negative number has
/// every bit inverted.
void decode_bignum(std::string_view bytes, ColumnBuilder& out) {
    if (bytes.size() < 4) throw BadValue("a BIGNUM is cut short");
    const bool negative = (bytes[0] & 0x80) == 0;
    constexpr std::uint64_t base = 1'000'000'000;
    std::vector<std::uint64_t> groups{0};  // Of nine digits each, lowest first.
    for (const char byte : bytes.substr(3)) {
        std::uint64_t carry = static_cast<std::uint8_t>(negative ? ~byte : byte);
        for (std::uint64_t& group : groups) {
            carry += group * 256;
            group = carry % base;
            carry /= base;
        }
        if (carry > 0) groups.push_back(carry);
    }
    std::string text = fmt::format("{}{}", negative ? "-" : "", groups.back());
    for (const std::uint64_t group : groups | std::views::reverse | std::views::drop(1))
        text += fmt::format("{:09}", group);
    out.append_text(text);
}

/// The first byte counts the unused bits at the start of the second.
void decode_bits(std::string_view bytes, ColumnBuilder& out) {
    if (bytes.empty()) throw BadValue("a BIT is cut short");
    std::string text;
    for (const char byte : bytes.substr(1)) text += fmt::format("{:08b}", static_cast<std::uint8_t>(byte));
    out.append_text(text.erase(0, static_cast<std::uint8_t>(bytes[0])));
}

/// The upper 40 bits are microseconds. The lower 24 count the offset down from the largest, which is +15:59:59.
void decode_time_tz(std::string_view bytes, ColumnBuilder& out) {
    const auto bits = load_whole<std::uint64_t>(bytes);
    const int offset = 57'599 - static_cast<int>(bits & 0xFF'FFFF);
    out.append_text(format_time(static_cast<std::int64_t>(bits >> 24)) + (offset < 0 ? '-' : '+') +
                    format_time(std::abs(offset) * micros_per_second));
}

void decode_parquet_interval(std::string_view bytes, ColumnBuilder& out) {
    const auto [months, days, milliseconds] = load_whole<std::array<std::uint32_t, 3>>(bytes);
    if (!std::in_range<std::int32_t>(months) || !std::in_range<std::int32_t>(days))
        throw OutOfRange(fmt::format("{} months and {} days (out of range)", months, days));
    out.append_text(format_interval(
        {static_cast<std::int32_t>(months), static_cast<std::int32_t>(days), milliseconds * std::int64_t{1000}}));
}

// Arrow has no name for Parquet's INTERVAL, so the reader of Parquet gives it this one.
constexpr std::array<Encoded, 7> encoded_types{{
    {.name = "duckdb.hugeint", .kind = Kind::decimal},
    {.name = "duckdb.uhugeint", .kind = Kind::text, .is_number = true, .decode = decode_uhugeint},
    {.name = "duckdb.bignum", .kind = Kind::text, .is_number = true, .decode = decode_bignum},
    {.name = "duckdb.varint", .kind = Kind::text, .is_number = true, .decode = decode_bignum},
    {.name = "duckdb.bit", .kind = Kind::text, .declared = "bit varying", .decode = decode_bits},
    {.name = "duckdb.time_tz", .kind = Kind::text, .declared = "time with time zone", .decode = decode_time_tz},
    {.name = "parquet.interval", .kind = Kind::interval, .decode = decode_parquet_interval},
}};

/// A name such as duckdb.hugeint, from what an `arrow.opaque` type says of its origin.
std::string opaque_type_name(const ArrowSchema& schema) {
    simdjson::dom::parser parser;
    const auto origin = parser.parse(simdjson::padded_string(metadata_value(schema, "ARROW:extension:metadata")));
    std::string_view vendor;
    std::string_view type;
    if (origin["vendor_name"].get(vendor) != simdjson::SUCCESS || origin["type_name"].get(type) != simdjson::SUCCESS)
        return {};
    return ascii_lower(fmt::format("{}.{}", vendor, type));
}

}  // namespace

std::string_view metadata_value(const ArrowSchema& schema, std::string_view key) {
    const char* at = schema.metadata;
    const auto next = [&] {
        const std::string_view text(at + 4, static_cast<std::size_t>(load<std::int32_t>(at)));
        at = text.data() + text.size();
        return text;
    };
    if (at == nullptr) return {};
    std::int32_t pairs = load<std::int32_t>(at);
    for (at += 4; pairs > 0; --pairs) {
        const bool is_it = next() == key;
        const std::string_view value = next();
        if (is_it) return value;
    }
    return {};
}

const Encoded* encoding_of(const ArrowSchema& schema) {
    const std::string_view extension = metadata_value(schema, "ARROW:extension:name");
    if (extension.empty()) return nullptr;
    if (extension == "pandas.period")
        throw BadValue("pandas.period, which `.dt.to_timestamp()` or `.astype(str)` converts in pandas");
    if (extension == "pandas.interval") throw BadValue("pandas.interval, which `.astype(str)` converts in pandas");
    const std::string_view format = schema.format;
    if (format != "z" && format != "Z" && format != "vz" && !format.starts_with("w:")) return nullptr;
    const bool opaque = extension == "arrow.opaque";
    const std::string name = opaque ? opaque_type_name(schema) : std::string(extension);
    if (const auto* known = std::ranges::find(encoded_types, name, &Encoded::name); known != encoded_types.end())
        return known;
    if (opaque && name.starts_with("duckdb.")) throw BadValue(in_quotes(name));
    return nullptr;
}

Column import_encoded(const Slice& slice, const Encoded& encoded) {
    if (encoded.decode == nullptr) {
        if (slice.format() != "w:16") throw BadValue("a HUGEINT does not have 16 bytes");
        return import_flat(slice, encoded.kind);
    }
    const Column stored = import_flat(slice, Kind::bytes);
    return built(slice, encoded.kind,
                 [&](std::size_t row, ColumnBuilder& out) { encoded.decode(stored.text(row), out); });
}

}  // namespace headrace::interchange
