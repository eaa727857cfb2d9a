#pragma once

// How a reject spells a row that had no text of its own, and how that is read again. The fields that a sink has made
// are left out, since loading the row again makes them anew.

#include <cstddef>
#include <string>
#include <string_view>

#include "headrace/batch.hpp"

namespace headrace {

[[nodiscard]] std::string csv_record(const Batch& batch, std::size_t row);
/// Empty if the fields have no names.
[[nodiscard]] std::string csv_header(const Schema& schema);
/// For Reject::reading.
[[nodiscard]] std::string reading_of_record(const Batch& batch, std::size_t row);

/// Appends the value of one of such a record's fields, or throws BadValue.
void append_record_value(ColumnBuilder& out, Type type, std::string_view text);

}  // namespace headrace
