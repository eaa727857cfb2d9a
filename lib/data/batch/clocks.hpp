#pragma once

// A column of instants may say by itself on which clock they were given, and then overrules Field::zone. Its
// ColumnLayout::items is in that case one of two things:
//
// - One row of text, which names the zone. This outlasts an operator that has declared its schema beforehand.
// - An int32 for each row, counted like the bitmaps from `bit_offset`: the seconds east of UTC, or NULL for a value
//   that has only UTC. Python's datetimes need this, since each may have another offset.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "headrace/column.hpp"

namespace headrace {

/// The zone that a column of instants, or of lists of them, names. If it names none, that of its field.
[[nodiscard]] inline std::string_view zone_of(const Column& column, std::string_view field_zone) {
    const Column* clocks = column.layout().items.get();
    if (column.type().list) return zone_of(*clocks, field_zone);
    return clocks != nullptr && clocks->type().kind == Kind::text ? clocks->text(0) : field_zone;
}

[[nodiscard]] inline bool has_own_offsets(const Column& column) {
    return !column.type().list && column.layout().items && column.layout().items->type().kind == Kind::int32;
}

/// Only for a column that has_own_offsets(). Gives nothing for a value that has only UTC.
[[nodiscard]] inline std::optional<std::int32_t> own_offset(const Column& column, std::size_t row) {
    const Column& offsets = *column.layout().items;
    const std::size_t at = column.layout().bit_offset + row;
    if (at >= offsets.size() || offsets.is_null(at)) return std::nullopt;
    return offsets.values<std::int32_t>()[at];
}

}  // namespace headrace
