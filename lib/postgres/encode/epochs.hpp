#pragma once

// Times that are given as counts since 1970.

#include "postgres/encode/column_rewrite.hpp"

namespace headrace::pg {

/// The unit as a power of ten of a nanosecond. Not for TimeFormat::raw.
[[nodiscard]] int epoch_digits_of(TimeFormat format);

/// Reads numbers, or their text, as instants. The format is for the remedies.
[[nodiscard]] ColumnRewrite from_epoch(int digits, const ValueFormat& format = {});

/// For a column of dates, which may have dates beside counts: gives text, in which each number of more than eight
/// digits is what `counts` makes of it.
[[nodiscard]] ColumnRewrite long_numbers_as_dates(ColumnRewrite counts);

}  // namespace headrace::pg
