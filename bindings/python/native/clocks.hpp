#pragma once

// A column of instants carries their clocks in ColumnLayout::items, in the forms that lib/batch/clocks.hpp describes.

#include <cstdint>
#include <headrace/headrace.hpp>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "loose_rows.hpp"

namespace binding {

/// Each row's seconds east of UTC, with NULL for `only_utc`.
[[nodiscard]] inline std::shared_ptr<const headrace::Column> offsets_column(std::span<const std::int32_t> offsets) {
    headrace::ColumnBuilder column(headrace::Kind::int32);
    for (const std::int32_t offset : offsets) column.append(offset == only_utc ? headrace::Value() : offset);
    return std::make_shared<const headrace::Column>(column.finish());
}

/// Makes a column of instants, or of lists of them, name its zone. Any other column is returned as it is.
[[nodiscard]] inline headrace::Column with_zone(const headrace::Column& column, const std::string& zone) {
    if (zone.empty() || column.type().kind != headrace::Kind::timestamptz) return column;
    headrace::ColumnLayout layout = column.layout();
    if (column.type().list) {
        layout.items = std::make_shared<const headrace::Column>(with_zone(*layout.items, zone));
    } else if (!layout.items || layout.items->type().kind != headrace::Kind::text) {
        headrace::ColumnBuilder name(headrace::Kind::text);
        name.append_text(zone);
        layout.items = std::make_shared<const headrace::Column>(name.finish());
    }
    return {column.type(), column.size(), std::move(layout)};
}

}  // namespace binding
