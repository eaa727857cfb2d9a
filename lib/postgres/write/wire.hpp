#pragma once

// Which columns a COPY has, and rows in its binary format.

#include <cstddef>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "postgres/write/converter.hpp"

namespace headrace::pg {

inline constexpr std::string_view binary_copy_header("PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);

/// Indexes into a mapping's bindings.
using ColumnList = std::vector<std::size_t>;

/// Rows that mention the same columns.
struct ColumnRun {
    Piece piece;
    ColumnList columns;
};

/// Leaves a column out for the rows in which it is absent: always if `all_absences`, and otherwise only if it
/// has a default.
[[nodiscard]] std::vector<ColumnRun> column_runs(const Piece& piece, bool all_absences);
[[nodiscard]] ColumnList all_columns(const Mapping& mapping);
/// Quoted, with commas between.
[[nodiscard]] std::string column_names(const Mapping& mapping, const ColumnList& columns);

/// Every value must be sure. `starts` is told where in `out` each row begins.
void append_binary_rows(Buffer& out, const Piece& piece, const ColumnList& columns,
                        std::vector<std::uint32_t>* starts = nullptr);

}  // namespace headrace::pg
