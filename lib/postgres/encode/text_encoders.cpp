// From text to the server's binary forms.

#include <algorithm>
#include <tuple>
#include <utility>

#include "data/batch/cells.hpp"
#include "postgres/encode/cells.hpp"
#include "postgres/encode/geometry.hpp"
#include "postgres/encode/numeric.hpp"
#include "postgres/encode/simd_parsers.hpp"
#include "postgres/encode/vectors.hpp"

namespace headrace::pg {
namespace {

/// A column's texts, with its pointers in registers rather than behind `this`.
class Texts {
public:
    explicit Texts(const Column& column)
        : data_(static_cast<const char*>(column.layout().values)),
          starts_(column.layout().starts),
          ends_(column.layout().ends) {}
    Padded operator[](std::size_t row) const { return {data_ + starts_[row], ends_[row] - starts_[row]}; }

private:
    const char* data_;
    const std::uint32_t* starts_;
    const std::uint32_t* ends_;
};

/// `parse(text, out)` writes `width` bytes.
template <std::size_t width, class Parse>
Encoder fixed(Parse parse) {
    return [parse](const Column& unpadded, const Reading& reading) {
        const Column column = padded(unpadded);
        return fixed_cells<width>(column, reading, [parse, texts = Texts(column)](std::size_t row, char* out) {
            return parse(texts[row], out);
        });
    };
}

template <class Parse>
Encoder varying(Parse parse) {
    return [parse](const Column& unpadded, const Reading& reading) {
        const Column column = padded(unpadded);
        return varying_cells(column, reading, [parse, texts = Texts(column)](std::size_t row, Buffer& out) {
            return parse(texts[row], out);
        });
    };
}

/// `parse(text, out, reading)` writes `width` bytes, and sees only the spellings that are not usual.
template <std::size_t width, class Parse>
Encoder mostly_usual(Codec codec, Parse parse) {
    return [codec, parse](const Column& unpadded, const Reading& reading) {
        const Column column = padded(unpadded);
        const std::shared_ptr<Buffer> storage = reading.buffers.take();
        const std::size_t list_bytes = ((column.size() * sizeof(std::uint32_t)) + 15) / 16 * 16;
        char* const out = storage->room(list_bytes + (column.size() * width)) + list_bytes;
        Cells cells{.width = width, .data = out, .owner = storage};
        const Texts texts(column);
        auto* const left = storage->as<std::uint32_t>();
        for (const std::uint32_t entry : std::span(left, encode_usual(codec, column, out, left))) {
            const std::uint32_t row = entry & ~lacks_zone;
            char* const cell = out + (row * width);
            const auto wall = [&] {
                return static_cast<std::int64_t>(big_endian(load<std::uint64_t>(cell))) + micros_to_2000;
            };
            if (!column.is_null(row) &&
                !(entry == row ? parse(texts[row], cell, reading) : put_instant(cell, wall(), reading)))
                cells.unsure.push_back(row);
        }
        return cells;
    };
}

template <class Integer>
bool put_integer(Padded text, char* out, const Reading& /*reading*/) {
    std::int64_t number = 0;
    const bool sure = parse_int(text, number) && std::in_range<Integer>(number);
    put(out, static_cast<Integer>(number));
    return sure;
}

template <class Float>
bool put_float(Padded text, char* out, const Reading& /*reading*/) {
    Float number = 0;
    const bool sure = parse_float(text.view(), number);
    put(out, number);
    return sure;
}

bool put_uuid(Padded text, char* out, const Reading& /*reading*/) {
    return parse_uuid(text.view(), out);
}

bool put_date(Padded text, char* out, const Reading& reading) {
    std::int32_t days = 0;
    const bool sure = parse_date(text.view(), days, reading.day_month);
    put(out, days - days_to_2000);
    return sure;
}

template <bool zoned>
bool put_timestamp(Padded text, char* out, const Reading& reading) {
    ParsedTimestamp stamp;
    if (!parse_timestamp(text.view(), stamp, reading.day_month)) return false;
    if (zoned && !stamp.offset) return put_instant(out, stamp.wall, reading);
    put(out, stamp.wall - (zoned ? *stamp.offset * micros_per_second : 0) - micros_to_2000);
    return true;
}

Cells numerics(const Column& unpadded, const Reading& reading) {
    const Column column = padded(unpadded);
    return numeric_cells(
        column, reading,
        [&](char* cells, std::uint32_t* left) { return encode_usual(Codec::numeric, column, cells, left); },
        [texts = Texts(column)](std::size_t row, char* cell, Buffer& out) {
            ShortDecimal brief;
            return (parse_short_decimal(texts[row], brief) && put_short_numeric(cell, brief)) ||
                   put_long_numeric(out, texts[row].view());
        });
}

/// For the parsers that take a text and give a value.
template <std::size_t width, class T, class Put>
Encoder parsed(bool (*parse)(std::string_view, T&), Put write) {
    return fixed<width>([parse, write](Padded text, char* out) {
        T value{};
        if (!parse(text.view(), value)) return false;
        write(out, value);
        return true;
    });
}

bool put_bytea(Padded padded_text, Buffer& out) {
    const std::string_view text = padded_text.view();
    if (!text.starts_with("\\x")) {
        // The server would check these bytes' encoding, and read escapes in them.
        out.append(text);
        return std::ranges::all_of(text, [](char c) { return static_cast<signed char>(c) > 0 && c != '\\'; });
    }
    const std::size_t size = (text.size() - 2) / 2;
    const bool sure = parse_hex(text.substr(2), out.room(size));
    out.resize(out.size() + size);
    return sure;
}

}  // namespace

Column padded(const Column& text) {
    std::uint32_t last = 0;
    const std::uint32_t* ends = text.layout().ends;
    // No less than the greatest, and much cheaper to find.
    for (std::size_t row = 0; row < text.size(); ++row) last |= ends[row];
    if (last + Padded::slack <= text.layout().readable_bytes) return text;
    last = text.size() > 0 ? *std::max_element(ends, ends + text.size()) : 0;
    if (last + Padded::slack <= text.layout().readable_bytes) return text;

    const ColumnLayout& layout = text.layout();
    const std::size_t rows = text.size();
    const auto copy =
        std::make_shared<std::tuple<Column, Buffer, std::vector<std::uint32_t>>>(text, Buffer(), rows + 1);
    auto& [original, bytes, offsets] = *copy;
    if (layout.ends == layout.starts + 1 && rows > 0) {
        bytes.append({static_cast<const char*>(layout.values) + layout.starts[0], last - layout.starts[0]});
        for (std::size_t row = 0; row < rows; ++row) offsets[row + 1] = ends[row] - layout.starts[0];
    } else {
        for (std::size_t row = 0; row < rows; ++row) {
            bytes.append(text.text(row));
            offsets[row + 1] = static_cast<std::uint32_t>(bytes.size());
        }
    }
    bytes.room(0);
    return {text.type(),
            rows,
            {.validity = layout.validity,
             .absent = layout.absent,
             .bit_offset = layout.bit_offset,
             .values = bytes.data(),
             .starts = offsets.data(),
             .ends = offsets.data() + 1,
             .readable_bytes = bytes.size() + Buffer::padding,
             .owner = copy}};
}

Cells bytes_as_cells(const Column& column) {
    const Column bytes = padded(column);
    const ColumnLayout& layout = bytes.layout();
    return {.data = static_cast<const char*>(layout.values),
            .starts = layout.starts,
            .ends = layout.ends,
            .owner = layout.owner};
}

Encoder text_encoder(const ColumnType& to) {
    const auto plainly = [](char* out, auto value) { put(out, value); };
    switch (to.codec) {
        case Codec::none: return {};
        case Codec::int2: return mostly_usual<2>(to.codec, put_integer<std::int16_t>);
        case Codec::int4: return mostly_usual<4>(to.codec, put_integer<std::int32_t>);
        case Codec::int8: return mostly_usual<8>(to.codec, put_integer<std::int64_t>);
        case Codec::float4: return mostly_usual<4>(to.codec, put_float<float>);
        case Codec::float8: return mostly_usual<8>(to.codec, put_float<double>);
        case Codec::uuid: return mostly_usual<16>(to.codec, put_uuid);
        case Codec::date: return mostly_usual<4>(to.codec, put_date);
        case Codec::timestamp: return mostly_usual<8>(to.codec, put_timestamp<false>);
        case Codec::timestamptz: return mostly_usual<8>(to.codec, put_timestamp<true>);
        case Codec::numeric: return numerics;
        case Codec::bytea: return varying([](Padded text, Buffer& out) { return put_bytea(text, out); });
        case Codec::boolean: return parsed<1>(parse_bool, plainly);
        case Codec::time: return parsed<8>(parse_time, plainly);
        // A modifier such as MINUTE TO SECOND changes what 04:05 means.
        case Codec::interval: return to.modifier != -1 ? Encoder() : parsed<16>(parse_interval, put_interval);
        case Codec::range:
        case Codec::composite:
        case Codec::hstore: return literal_encoder(to);
        case Codec::vector:
        case Codec::halfvec:
        case Codec::sparsevec: return vector_encoder(Kind::text, to.codec);
        case Codec::geometry:
        case Codec::geography: return geometry_encoder();
        case Codec::text:
        case Codec::citext:
        case Codec::label:
        case Codec::json:
        case Codec::jsonb: break;
        default: return small_type_encoder(to.codec);
    }
    // The server checks the encoding, length, label or syntax of these just as it would in text.
    return [versioned = to.codec == Codec::jsonb](const Column& column, const Reading&) {
        Cells cells = bytes_as_cells(column);
        cells.versioned = versioned;
        return cells;
    };
}

Column as_text_for(const Column& column, const ColumnType& to) {
    if (column.type().list && to.is_vector()) return vector_texts(column, to.codec);
    return column.type() == Type(Kind::bytes) && to.is_spatial() ? geometry_texts(column) : as_text(column);
}

Encoder choose_encoder(Type from, const ColumnType& to) {
    if (to.array) return array_encoder(from, to);
    if (from.list && to.is_vector()) return vector_encoder(from, to.codec);
    if (from == Type(Kind::bytes) && to.is_spatial()) return geometry_encoder();
    if (Encoder direct = typed_encoder(from, to)) return direct;
    Encoder from_text = text_encoder(to);
    if (!from_text || from == Type(Kind::text)) return from_text;
    return [from_text = std::move(from_text)](const Column& column, const Reading& reading) {
        return from_text(as_text(column), reading);
    };
}

}  // namespace headrace::pg
