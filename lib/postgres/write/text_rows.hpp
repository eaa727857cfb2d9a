#pragma once

#include "postgres/write/wire.hpp"

namespace headrace::pg {

/// A cell that is not NULL, without escapes.
[[nodiscard]] std::string text_of(const Cell& cell);

/// Rows in COPY's text format. With `default_marker`, an absent value whose column has a default is written as \D.
void append_text_rows(Buffer& out, const Piece& piece, const ColumnList& columns, bool default_marker);

}  // namespace headrace::pg
