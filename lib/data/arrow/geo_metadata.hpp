#pragma once

// What GeoArrow and GeoParquet say about a column of WKB.

#include <optional>
#include <string>
#include <string_view>

#include "headrace/schema.hpp"

namespace headrace::interchange {

inline constexpr const char* wkb_extension = "geoarrow.wkb";

/// The code of a coordinate system that is given as PROJJSON, as WKT, or as a name such as EPSG:4326.
[[nodiscard]] int srid_of(std::string_view crs);

/// From the metadata of that extension type.
[[nodiscard]] Geometry geoarrow_geometry(std::string_view metadata);
[[nodiscard]] std::string geoarrow_metadata(const Geometry& geometry);

/// From the value of a file's or a table's key `geo`. Nothing unless that says that the column has WKB.
[[nodiscard]] std::optional<Geometry> geoparquet_geometry(std::string_view geo, std::string_view column);

}  // namespace headrace::interchange
