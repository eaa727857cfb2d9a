#include "data/arrow/geo_metadata.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <charconv>

#include "base/strings.hpp"

namespace headrace::interchange {
namespace {

constexpr int longitude_and_latitude = 4326;

/// PostGIS has the codes of these two authorities for its SRIDs.
int srid_by_authority(std::string_view authority, std::string_view code) {
    const std::string name = ascii_lower(authority);
    if (name == "ogc" && code == "CRS84") return longitude_and_latitude;
    if (name == "ogc" && code == "CRS83") return 4269;
    int srid = Geometry::no_code;
    if ((name == "epsg" || name == "esri" || name == "srid") && is_digits(code))
        std::from_chars(code.data(), code.data() + code.size(), srid);
    return srid;
}

int srid_of_json(simdjson::dom::element crs) {
    std::string_view text;
    if (crs.is_null()) return 0;
    if (crs.get(text) == simdjson::SUCCESS) return srid_of(text);
    simdjson::dom::element id;
    simdjson::dom::element code;
    if ((crs["id"].get(id) != simdjson::SUCCESS && crs["ids"].at(0).get(id) != simdjson::SUCCESS) ||
        id["authority"].get(text) != simdjson::SUCCESS || id["code"].get(code) != simdjson::SUCCESS)
        return Geometry::no_code;
    return srid_by_authority(text, trim(simdjson::minify(code), "\""));
}

Geometry geometry_of(simdjson::dom::element described, int default_srid) {
    simdjson::dom::element crs;
    std::string_view edges;
    return {.srid = described["crs"].get(crs) == simdjson::SUCCESS ? srid_of_json(crs) : default_srid,
            .spherical = described["edges"].get(edges) == simdjson::SUCCESS && edges != "planar"};
}

}  // namespace

int srid_of(std::string_view crs) {
    crs = trim(crs);
    if (crs.empty()) return 0;
    if (crs.starts_with('{')) {
        simdjson::dom::parser parser;
        simdjson::dom::element json;
        return parser.parse(simdjson::padded_string(crs)).get(json) == simdjson::SUCCESS ? srid_of_json(json)
                                                                                         : Geometry::no_code;
    }
    if (crs.ends_with("]]")) {
        // WKT ends with the code of the whole, as in ID["EPSG",4326]]. That of a part has more brackets after it.
        const std::size_t open = crs.rfind("[\"");
        const std::size_t comma = crs.rfind(',');
        if (open == std::string_view::npos || comma == std::string_view::npos || comma < open || crs.ends_with("]]]"))
            return Geometry::no_code;
        return srid_by_authority(trim(crs.substr(open, comma - open), "[\""), trim(crs.substr(comma), ",\"] "));
    }
    const std::size_t colon = crs.find(':');
    return colon == std::string_view::npos ? srid_by_authority("srid", crs)
                                           : srid_by_authority(crs.substr(0, colon), crs.substr(colon + 1));
}

Geometry geoarrow_geometry(std::string_view metadata) {
    simdjson::dom::parser parser;
    simdjson::dom::element json;
    return parser.parse(simdjson::padded_string(metadata)).get(json) == simdjson::SUCCESS ? geometry_of(json, 0)
                                                                                          : Geometry();
}

std::string geoarrow_metadata(const Geometry& geometry) {
    std::string members = geometry.spherical ? R"("edges":"spherical",)" : "";
    if (geometry.srid > 0) members += fmt::format(R"("crs":"EPSG:{}",)", geometry.srid);
    if (geometry.srid == Geometry::no_code) members += R"("crs":"unknown",)";
    return fmt::format("{{{}}}", trim(members, ","));
}

std::optional<Geometry> geoparquet_geometry(std::string_view geo, std::string_view column) {
    if (geo.empty()) return std::nullopt;
    simdjson::dom::parser parser;
    simdjson::dom::element described;
    std::string_view encoding;
    if (parser.parse(simdjson::padded_string(geo))["columns"][column].get(described) != simdjson::SUCCESS ||
        described["encoding"].get(encoding) != simdjson::SUCCESS || encoding != "WKB")
        return std::nullopt;
    return geometry_of(described, longitude_and_latitude);
}

}  // namespace headrace::interchange
