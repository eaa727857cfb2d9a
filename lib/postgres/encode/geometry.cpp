#include "postgres/encode/geometry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/strings.hpp"
#include "data/values/numbers.hpp"
#include "data/values/wkb.hpp"

namespace headrace::pg {
namespace {

enum WkbType : std::uint32_t { wkb_point = 1, wkb_line, wkb_polygon, wkb_collection = 7 };

/// Checks that bytes are one whole geometry of a usual type.
///
/// The server refuses an open ring or a line of one point in binary, but takes it in text, as files of real data need.
class WkbCheck {
public:
    [[nodiscard]] static bool passes(std::string_view wkb) {
        WkbCheck check(wkb);
        return check.take_geometry(0) && check.rest_.empty();
    }

private:
    static constexpr int deepest = 32;

    struct Shape {
        std::uint32_t type = 0;
        bool has_z = false;
        bool has_m = false;
    };

    explicit WkbCheck(std::string_view wkb) : rest_(wkb) {}

    bool skip(std::size_t bytes) {
        if (bytes > rest_.size()) return false;
        rest_.remove_prefix(bytes);
        return true;
    }

    bool take_count(std::string_view geometry, std::uint32_t& count) {
        if (rest_.size() < sizeof count) return false;
        count = in_order_of(geometry, load<std::uint32_t>(rest_.data()));
        return skip(sizeof count);
    }

    bool take_points(std::string_view geometry, std::size_t point_bytes, bool is_ring) {
        std::uint32_t count = 0;
        if (!take_count(geometry, count)) return false;
        const std::string_view points = rest_.substr(0, count * point_bytes);
        if (!skip(count * point_bytes)) return false;
        return is_ring ? count >= 4 && points.ends_with(points.substr(0, point_bytes)) : count != 1;
    }

    [[nodiscard]] static bool is_member_of(const Shape& whole, const Shape& part) {
        return (whole.type == wkb_collection || whole.type == part.type + 3) && whole.has_z == part.has_z &&
               whole.has_m == part.has_m;
    }

    bool take_geometry(int depth, const Shape* whole = nullptr) {
        const std::string_view geometry = rest_;
        std::uint32_t flags = 0;
        if (depth == deepest || !starts_as_wkb(rest_) || !skip(1) || !take_count(geometry, flags)) return false;
        const std::uint32_t code = flags & (wkb_has_srid - 1);
        // ISO adds 1000 to the type for Z, and 2000 for M.
        const Shape shape{.type = code % 1000,
                          .has_z = (flags & wkb_has_z) != 0 || code / 1000 % 2 == 1,
                          .has_m = (flags & wkb_has_m) != 0 || code / 1000 >= 2};
        if (code >= 4000 || shape.type < wkb_point || shape.type > wkb_collection) return false;
        if (whole != nullptr && !is_member_of(*whole, shape)) return false;
        if ((flags & wkb_has_srid) != 0 && (whole != nullptr || !skip(sizeof(std::uint32_t)))) return false;
        const std::size_t point_bytes = sizeof(double) * (2U + (shape.has_z ? 1 : 0) + (shape.has_m ? 1 : 0));
        if (shape.type == wkb_point) return skip(point_bytes);
        if (shape.type == wkb_line) return take_points(geometry, point_bytes, false);
        std::uint32_t parts = 0;
        if (!take_count(geometry, parts)) return false;
        for (; parts > 0; --parts) {
            if (!(shape.type == wkb_polygon ? take_points(geometry, point_bytes, true)
                                            : take_geometry(depth + 1, &shape)))
                return false;
        }
        return true;
    }

    std::string_view rest_;
};

/// Reads POINT(1 2), with or without SRID=4326; before it. Other shapes are left to the server's parser.
bool put_wkt_point(std::string_view text, Buffer& out) {
    std::uint32_t srid = 0;
    if (text.starts_with("SRID=")) {
        const auto [end, error] = std::from_chars(text.data() + 5, text.data() + text.size(), srid);
        text = {end, text.data() + text.size()};
        constexpr std::uint32_t highest_srid = 998'999;
        if (error != std::errc() || !text.starts_with(';') || srid == 0 || srid > highest_srid) return false;
        text.remove_prefix(1);
    }
    if ((!text.starts_with("POINT(") && !text.starts_with("POINT (")) || !text.ends_with(')')) return false;
    text = text.substr(0, text.size() - 1).substr(text.find('(') + 1);
    const std::size_t space = text.find(' ');
    if (space == std::string_view::npos) return false;
    out.push(char{1});
    out.push(wkb_point | (srid != 0 ? wkb_has_srid : 0));
    if (srid != 0) out.push(srid);
    for (const std::string_view number : {text.substr(0, space), text.substr(space + 1)}) {
        double coordinate = 0;
        // The server does not take a point with an exponent right after it.
        const bool is_plain = number.find_first_not_of("-.0123456789") == std::string_view::npos;
        if (!is_plain || !parse_float(number, coordinate)) return false;
        out.push(coordinate);
    }
    return true;
}

bool put_geometry_text(std::string_view text, Buffer& out) {
    if (!text.starts_with('0')) return put_wkt_point(text, out);
    const std::size_t size = text.size() / 2;
    char* const wkb = out.room(size);
    out.resize(out.size() + size);
    return parse_hex(text, wkb) && WkbCheck::passes({wkb, size});
}

}  // namespace

Encoder geometry_encoder() {
    return [](const Column& column, const Reading& reading) {
        const bool has_bytes = column.type().kind == Kind::bytes;
        return varying_cells(column, reading, [&](std::size_t row, Buffer& out) {
            const std::string_view value = column.text(row);
            if (!has_bytes || !starts_as_wkb(value)) return put_geometry_text(value, out);
            out.append(value);
            return WkbCheck::passes(value);
        });
    };
}

Column geometry_texts(const Column& bytes) {
    return restated(bytes, Kind::text, [&](std::size_t row, ColumnBuilder& out) {
        const std::string_view value = bytes.text(row);
        starts_as_wkb(value) ? out.append_text(format_hex(value)) : out.append_text(value);
    });
}

ColumnRewrite with_srid(const Field& field, const ColumnType& to) {
    const int srid = field.geometry ? field.geometry->srid : 0;
    // A modifier has the column's SRID in these bits. The server gives that to a geometry which has none.
    const bool column_has_srid = to.codec == Codec::geography || (to.modifier >= 0 && (to.modifier & 0x0FFF'FF00) != 0);
    if (srid == Geometry::no_code && column_has_srid) {
        throw Error(ErrorCode::input,
                    fmt::format("the coordinate system of the field {} has no code, so it may not be the column's",
                                in_quotes(field.name)),
                    fmt::format("If it is, use `column_format` \"{}=raw\". If not, convert the geometries first.",
                                printable(field.name, 200)));
    }
    if (srid <= 0) return {.output = Kind::bytes};
    const auto apply = [srid](const Column& column, std::vector<ClientReject>& /*refusals*/) {
        std::string scratch;
        return restated(column, Kind::bytes, [&](std::size_t row, ColumnBuilder& out) {
            out.append_text(wkb_with_srid(column.text(row), srid, scratch));
        });
    };
    return {.output = Kind::bytes, .apply = apply};
}

}  // namespace headrace::pg
