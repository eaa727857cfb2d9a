#pragma once

// The types of PostGIS. Their binary form is WKB, which may have an SRID after its first five bytes.

#include "postgres/encode/cells.hpp"
#include "postgres/encode/column_rewrite.hpp"

namespace headrace::pg {

/// From WKB or from text. Bytes that do not start as WKB does are taken for text, which many writers leave unmarked.
[[nodiscard]] Encoder geometry_encoder();

/// Such bytes as the text that the server reads.
[[nodiscard]] Column geometry_texts(const Column& bytes);

/// Writes the field's SRID into each WKB that has none. Throws if the column would take the geometries for those of
/// another coordinate system.
[[nodiscard]] ColumnRewrite with_srid(const Field& field, const ColumnType& to);

}  // namespace headrace::pg
