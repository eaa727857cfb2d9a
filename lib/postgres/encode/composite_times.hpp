#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// Whether the type has a date or a timestamp anywhere inside.
[[nodiscard]] bool holds_times(const ColumnType& type);

/// Gives another spelling of a value of that type, or nothing if it is fine as it is.
using RespellPart = std::function<std::optional<std::string>(std::string_view text, const ColumnType& type)>;

/// Restates those attributes in the literal of a composite, or of an array of them, that hold times and are no
/// composites themselves.
[[nodiscard]] std::optional<std::string> with_plain_attributes(std::string_view literal, const ColumnType& type,
                                                               const RespellPart& respell);

}  // namespace headrace::pg
