#pragma once

#include "postgres/encode/column_rewrite.hpp"

namespace headrace::pg {

/// Gives instants the clock of their own zone or, if they have only UTC, that of the option `timezone`. It is for
/// single values, a list's items, or nested lists as JSON. The adapter has no function unless the column's type keeps a
/// wall clock.
[[nodiscard]] ColumnRewrite on_own_clock(const Field& field, const ColumnType& to, const PostgresOptions& options);

}  // namespace headrace::pg
