#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"
#include "data/values/datetime.hpp"
#include "headrace/column.hpp"
#include "postgres/encode/zone_table.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// A column's values in the server's binary form, without their lengths. 32 bytes past each may be read.
struct Cells {
    std::size_t width = 0;  ///< 0 if it varies; then `starts` and `ends` say where each value is.
    const char* data = nullptr;
    const std::uint32_t* starts = nullptr;
    const std::uint32_t* ends = nullptr;
    bool versioned = false;               ///< Each value is to be preceded by the byte 1, as jsonb wants.
    std::vector<std::uint32_t> unsure{};  ///< Rows that must go as text, in order. Their cells mean nothing.
    std::shared_ptr<const void> owner{};

    [[nodiscard]] std::string_view at(std::size_t row) const {
        return width > 0 ? std::string_view(data + (row * width), width)
                         : std::string_view(data + starts[row], ends[row] - starts[row]);
    }
};

/// The session's settings, as far as values depend on them.
struct Reading {
    DayMonth day_month = DayMonth::neither;
    /// Asked for each time without a zone, and not before.
    std::function<const ZoneTable&()> zone{};
    BufferPool buffers{};
};

/// Encodes a whole column. It is chosen once, so no value pays for the choice.
using Encoder = std::function<Cells(const Column&, const Reading&)>;

/// Empty if the client cannot write that type.
[[nodiscard]] Encoder choose_encoder(Type from, const ColumnType& to);

/// The values as the input function of that type takes them.
[[nodiscard]] Column as_text_for(const Column& column, const ColumnType& to);

// The parts of choose_encoder().
[[nodiscard]] Encoder text_encoder(const ColumnType& to);
/// Empty unless there is a way that does not pass through text.
[[nodiscard]] Encoder typed_encoder(Type from, const ColumnType& to);
[[nodiscard]] Encoder array_encoder(Type from, const ColumnType& to);
/// From text, for addresses, bit strings and the other small types that the library has no Kind for.
[[nodiscard]] Encoder small_type_encoder(Codec to);
/// From text, for a range, a composite or an hstore.
[[nodiscard]] Encoder literal_encoder(const ColumnType& to);

template <class T>
[[nodiscard]] inline auto big_endian(T value) {
    if constexpr (sizeof(T) == 1) {
        return static_cast<std::uint8_t>(value);
    } else if constexpr (sizeof(T) == 2) {
        return __builtin_bswap16(std::bit_cast<std::uint16_t>(value));
    } else if constexpr (sizeof(T) == 4) {
        return __builtin_bswap32(std::bit_cast<std::uint32_t>(value));
    } else {
        return __builtin_bswap64(std::bit_cast<std::uint64_t>(value));
    }
}

/// Returns the end of what it wrote.
template <class T>
inline char* put(char* out, T value) {
    const auto bytes = big_endian(value);
    std::memcpy(out, &bytes, sizeof bytes);
    return out + sizeof bytes;
}

/// Calls `write(row, out)` for each row that is not NULL. It writes `width` bytes, or returns false if unsure.
template <std::size_t width, class Write>
Cells fixed_cells(const Column& column, const Reading& reading, Write write) {
    const std::shared_ptr<Buffer> storage = reading.buffers.take();
    const std::size_t rows = column.size();
    char* const out = storage->room(rows * width);
    Cells cells{.width = width, .data = out, .owner = storage};
    const bool has_nulls = column.layout().validity != nullptr;
    for (std::size_t row = 0; row < rows; ++row) {
        if (has_nulls && column.is_null(row)) continue;
        if (!write(row, out + (row * width))) [[unlikely]]
            cells.unsure.push_back(static_cast<std::uint32_t>(row));
    }
    return cells;
}

/// The same for values of any length: `write(row, buffer)` appends one.
template <class Write>
Cells varying_cells(const Column& column, const Reading& reading, Write write) {
    const std::shared_ptr<Buffer> storage = reading.buffers.take();
    const std::size_t rows = column.size();
    storage->resize((rows + 1) * sizeof(std::uint32_t));
    Cells cells{.owner = storage};
    for (std::size_t row = 0; row < rows; ++row) {
        storage->as<std::uint32_t>()[row] = static_cast<std::uint32_t>(storage->size());
        if (!column.is_null(row) && !write(row, *storage)) [[unlikely]]
            cells.unsure.push_back(static_cast<std::uint32_t>(row));
    }
    storage->as<std::uint32_t>()[rows] = static_cast<std::uint32_t>(storage->size());
    cells.data = storage->data();
    cells.starts = storage->as<std::uint32_t>();
    cells.ends = cells.starts + 1;
    return cells;
}

/// An encoder of text, in which `parse(text, buffer)` appends one value, or returns false if unsure.
template <class Parse>
Encoder each_text(Parse parse) {
    return [parse](const Column& column, const Reading& reading) {
        return varying_cells(column, reading,
                             [&](std::size_t row, Buffer& out) { return parse(column.text(row), out); });
    };
}

/// Appends a value as a part of another: its length, which is -1 for NULL, and then its bytes.
inline void append_part(Buffer& out, const Column& parts, const Cells& cells, std::size_t row) {
    if (parts.is_null(row)) return out.push(std::int32_t{-1});
    const std::string_view value = cells.at(row);
    out.push(big_endian(static_cast<std::uint32_t>(value.size() + (cells.versioned ? 1 : 0))));
    if (cells.versioned) out.push(char{1});
    out.append(value);
}

inline constexpr std::int32_t days_to_2000 = 10'957;
inline constexpr std::int64_t micros_to_2000 = days_to_2000 * micros_per_day;

/// Writes the instant that a wall-clock time is in the session's zone, if that is certain.
inline bool put_instant(char* out, std::int64_t wall, const Reading& reading) {
    const std::optional<std::int32_t> offset = reading.zone().offset_at(wall);
    put(out, wall - (offset.value_or(0) * micros_per_second) - micros_to_2000);
    return offset.has_value();
}

inline void put_interval(char* out, const Interval& interval) {
    put(put(put(out, interval.microseconds), interval.days), interval.months);
}

/// The same text, or a copy after whose every value Padded::slack bytes may be read.
[[nodiscard]] Column padded(const Column& text);
/// Cells that are the column's own bytes.
[[nodiscard]] Cells bytes_as_cells(const Column& column);

}  // namespace headrace::pg
