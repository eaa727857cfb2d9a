// From text to the server's binary forms.

#include <algorithm>
#include <tuple>
#include <utility>

#include "batch/cells.hpp"
#include "postgres/cells.hpp"
#include "postgres/numeric.hpp"
#include "values/decimal_scan.hpp"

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

/// `parse(text, out, reading)` writes `width` bytes.
template <std::size_t width, class Parse>
Encoder fixed(Parse parse) {
    return [parse](const Column& unpadded, const Reading& reading) {
        const Column column = padded(unpadded);
        return fixed_cells<width>(column, reading,
                                  [parse, texts = Texts(column), &reading](std::size_t row, char* out) {
                                      return parse(texts[row], out, reading);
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

template <class Integer>
Encoder integers() {
    return fixed<sizeof(Integer)>([](Padded text, char* out, const Reading&) {
        std::int64_t number = 0;
        const bool sure = parse_int(text, number) && std::in_range<Integer>(number);
        put(out, static_cast<Integer>(number));
        return sure;
    });
}

/// Scans a column's numbers a stretch at a time, as its rows are asked for in order.
class Decimals {
public:
    explicit Decimals(const Column& column) : column_(&column) {}

    const ShortDecimal& operator[](std::size_t row) {
        if (row >= end_) [[unlikely]] {
            const ColumnLayout& layout = column_->layout();
            first_ = row;
            end_ = std::min(row + scanned_.size(), column_->size());
            scan_decimals(static_cast<const char*>(layout.values), layout.starts + row, layout.ends + row, end_ - row,
                          scanned_.data());
        }
        return scanned_[row - first_];
    }

private:
    const Column* column_;
    std::size_t first_ = 0;
    std::size_t end_ = 0;
    std::array<ShortDecimal, 256> scanned_;
};

template <class Float>
Cells floats(const Column& unpadded, const Reading& reading) {
    const Column column = padded(unpadded);
    Decimals decimals(column);
    return fixed_cells<sizeof(Float)>(column, reading, [&](std::size_t row, char* out) {
        const ShortDecimal& decimal = decimals[row];
        if (Float nearest = 0; decimal.plain && to_float(decimal, nearest)) [[likely]] {
            put(out, nearest);
            return true;
        }
        Float number = 0;
        const bool sure = parse_float(column.text(row), number);
        put(out, number);
        return sure;
    });
}

Cells numerics(const Column& unpadded, const Reading& reading) {
    const Column column = padded(unpadded);
    Decimals decimals(column);
    return varying_cells(column, reading, [&](std::size_t row, Buffer& out) {
        const ShortDecimal& decimal = decimals[row];
        return (decimal.plain && put_short_numeric(out, decimal)) || put_long_numeric(out, column.text(row));
    });
}

/// For the parsers that take a text and give a value.
template <std::size_t width, class T, class Parse, class Put>
Encoder parsed(Parse parse, Put write) {
    return fixed<width>([parse, write](Padded text, char* out, const Reading& reading) {
        T value{};
        if (!parse(text.view(), value, reading)) return false;
        write(out, value);
        return true;
    });
}

Cells instants(const Column& column, const Reading& reading) {
    WallClock clock(reading);
    return fixed_cells<8>(column, reading, [&, texts = Texts(column)](std::size_t row, char* out) {
        ParsedTimestamp stamp;
        if (!parse_timestamp(texts[row].view(), stamp, reading.day_month)) return false;
        if (!stamp.offset) return clock.write(stamp.wall, out);
        put(out, stamp.wall - (*stamp.offset * micros_per_second) - micros_to_2000);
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
        case Codec::int2: return integers<std::int16_t>();
        case Codec::int4: return integers<std::int32_t>();
        case Codec::int8: return integers<std::int64_t>();
        case Codec::float4: return floats<float>;
        case Codec::float8: return floats<double>;
        case Codec::boolean:
            return parsed<1, bool>(
                [](std::string_view text, bool& out, const Reading&) { return parse_bool(text, out); }, plainly);
        case Codec::numeric: return numerics;
        case Codec::bytea: return varying([](Padded text, Buffer& out) { return put_bytea(text, out); });
        case Codec::uuid:
            return fixed<16>([](Padded text, char* out, const Reading&) { return parse_uuid(text.view(), out); });
        case Codec::date:
            return parsed<4, std::int32_t>(
                [](std::string_view text, std::int32_t& days, const Reading& reading) {
                    return parse_date(text, days, reading.day_month);
                },
                [](char* out, std::int32_t days) { put(out, days - days_to_2000); });
        case Codec::time:
            return parsed<8, std::int64_t>(
                [](std::string_view text, std::int64_t& out, const Reading&) { return parse_time(text, out); },
                plainly);
        case Codec::timestamp:
            return parsed<8, ParsedTimestamp>(
                [](std::string_view text, ParsedTimestamp& out, const Reading& reading) {
                    return parse_timestamp(text, out, reading.day_month);
                },
                [](char* out, const ParsedTimestamp& stamp) { put(out, stamp.wall - micros_to_2000); });
        case Codec::timestamptz: return instants;
        case Codec::interval:
            // A modifier such as MINUTE TO SECOND changes what 04:05 means.
            if (to.modifier != -1) return {};
            return parsed<16, Interval>(
                [](std::string_view text, Interval& out, const Reading&) { return parse_interval(text, out); },
                put_interval);
        case Codec::text:
        case Codec::label:
        case Codec::json:
        case Codec::jsonb: break;
    }
    // The server checks the encoding, length, label or syntax of these just as it would in text.
    return [versioned = to.codec == Codec::jsonb](const Column& column, const Reading&) {
        Cells cells = bytes_as_cells(column);
        cells.versioned = versioned;
        return cells;
    };
}

Encoder choose_encoder(Type from, const ColumnType& to) {
    if (to.array) return array_encoder(from, to);
    if (Encoder direct = typed_encoder(from, to)) return direct;
    Encoder from_text = text_encoder(to);
    if (!from_text || from == Type(Kind::text)) return from_text;
    return [from_text = std::move(from_text)](const Column& column, const Reading& reading) {
        return from_text(as_text(column), reading);
    };
}

}  // namespace headrace::pg
