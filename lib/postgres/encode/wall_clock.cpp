#include "postgres/encode/wall_clock.hpp"

#include <limits>
#include <utility>

#include "data/batch/clocks.hpp"
#include "data/values/zone_clock.hpp"

namespace headrace::pg {
namespace {

constexpr std::string_view unknown_zone_remedy =
    "Use a zone such as Europe/Paris or +02:00, in the data or as `timezone`.";

struct ZoneNames {
    std::string of_field;
    std::string option;
};

struct WallTime {
    std::int64_t micros = 0;
    std::int32_t offset = 0;

    /// The largest value and its negative stand for infinity.
    [[nodiscard]] bool is_infinite() const {
        constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
        return micros == most || micros == -most;
    }

    [[nodiscard]] std::int32_t day() const {
        constexpr std::int32_t most = std::numeric_limits<std::int32_t>::max();
        if (is_infinite()) return micros > 0 ? most : -most;
        return static_cast<std::int32_t>(floor_div(micros, micros_per_day));
    }

    [[nodiscard]] std::int64_t time_of_day() const {
        if (is_infinite()) throw BadValue("an infinite time has no time of day");
        return ((micros % micros_per_day) + micros_per_day) % micros_per_day;
    }
};

/// Reads the instants of one column on their own clocks.
class WallReader {
public:
    WallReader(const Column& column, const ZoneNames& zones)
        : column_(&column),
          by_row_(has_own_offsets(column)),
          zone_(by_row_ || zone_of(column, zones.of_field).empty() ? zones.option : zone_of(column, zones.of_field)),
          clock_(zone_) {}

    [[nodiscard]] bool is_all_utc() const { return !by_row_ && is_utc(zone_); }

    [[nodiscard]] WallTime at(std::size_t row, std::int64_t instant) {
        WallTime wall{.micros = instant};
        if (wall.is_infinite()) return wall;
        const std::optional<std::int32_t> own = by_row_ ? own_offset(*column_, row) : std::nullopt;
        wall.offset = own ? *own : clock_.offset_at(floor_div(instant, micros_per_second));
        if (__builtin_add_overflow(instant, wall.offset * micros_per_second, &wall.micros))
            throw BadValue("the time is out of range");
        return wall;
    }

private:
    const Column* column_;
    bool by_row_;
    std::string zone_;
    ZoneClock clock_;
};

/// `part` takes from a WallTime the number that a column of the `output` kind stores.
template <class Part>
ColumnRewrite wall_numbers(Kind output, const ZoneNames& zones, Part part) {
    const auto apply = [=](const Column& column, std::vector<ClientReject>& refusals) {
        WallReader reader(column, zones);
        if (output == Kind::timestamp && reader.is_all_utc()) return Column(output, column.size(), column.layout());
        using Number = decltype(part(WallTime()));
        const auto owner = std::make_shared<std::pair<Column, std::vector<Number>>>(column, column.size());
        const std::span instants = column.values<std::int64_t>();
        for (std::uint32_t row = 0; row < column.size(); ++row) {
            try {
                if (!column.is_null(row)) owner->second[row] = part(reader.at(row, instants[row]));
            } catch (const BadValue& bad) {
                const bool infinite = WallTime{.micros = instants[row]}.is_infinite();
                refusals.push_back(
                    {.row = row, .reason = bad.what(), .remedy = std::string(infinite ? "" : unknown_zone_remedy)});
            }
        }
        ColumnLayout layout = column.layout();
        layout.values = owner->second.data();
        layout.items = nullptr;
        layout.owner = owner;
        return Column(output, column.size(), std::move(layout));
    };
    return {.output = output, .apply = apply};
}

/// `spell(reader, column, row)` gives the text of one value.
template <class Spell>
ColumnRewrite wall_texts(const ZoneNames& zones, Spell spell) {
    const auto apply = [=](const Column& column, std::vector<ClientReject>& refusals) {
        WallReader reader(column, zones);
        const auto restate = [&](const Column& given, std::size_t row, ColumnBuilder& out) {
            out.append_text(spell(reader, given, row));
        };
        return rewriting(Kind::text, std::string(unknown_zone_remedy), restate).apply(column, refusals);
    };
    return {.output = Kind::text, .apply = apply};
}

std::string zoned_time_of_day(WallReader& reader, const Column& column, std::size_t row) {
    const WallTime wall = reader.at(row, column.values<std::int64_t>()[row]);
    return format_time(wall.time_of_day()) + format_offset(wall.offset);
}

/// Python's rows give a column of mixed types as text. Its instants are spelt in UTC, and have their offsets beside.
std::string respelt_instant(WallReader& reader, const Column& column, std::size_t row) {
    ParsedTimestamp parsed;
    if (!has_own_offsets(column) || !own_offset(column, row) || !parse_timestamp(column.text(row), parsed))
        return std::string(column.text(row));
    const WallTime wall = reader.at(row, parsed.wall);
    return format_timestamp(wall.micros, false) + format_offset(wall.offset);
}

/// Nested lists come as JSON, in which each string is an instant spelt in UTC.
std::string respelt_lists(WallReader& reader, const Column& column, std::size_t row) {
    const std::string_view json = column.text(row);
    std::string respelt;
    for (std::size_t at = 0; at < json.size();) {
        const std::string_view part = json.substr(at, json.find('"', at + 1) - at);
        at += part.size();
        ParsedTimestamp parsed;
        if (part.starts_with('"') && parse_timestamp(part.substr(1), parsed)) {
            const WallTime wall = reader.at(row, parsed.wall);
            respelt += '"' + format_timestamp(wall.micros, false) + format_offset(wall.offset);
        } else {
            respelt += part;
        }
    }
    return respelt;
}

}  // namespace

ColumnRewrite on_own_clock(const Field& field, const ColumnType& to, const PostgresOptions& options) {
    const Kind from = field.type.kind;
    const bool timetz = to.codec == Codec::timetz;
    const bool keeps_wall =
        timetz || to.codec == Codec::timestamp || to.codec == Codec::date || to.codec == Codec::time;
    if (!keeps_wall || (from != Kind::timestamptz && field.zone.empty())) return {};
    const ZoneNames zones{.of_field = field.zone, .option = options.timezone};
    if (from == Kind::json)
        return wall_texts({.of_field = is_utc(field.zone) ? "" : field.zone, .option = options.timezone},
                          &respelt_lists);
    if (from == Kind::text) return wall_texts(zones, &respelt_instant);
    if (from == Kind::time && timetz) {
        // Only Parquet gives a time of day a zone, which is always UTC. The server would assume the session's.
        return rewriting(Kind::text, "", [](const Column& column, std::size_t row, ColumnBuilder& out) {
            out.append_text(format_time(column.values<std::int64_t>()[row]) + "+00");
        });
    }
    if (from != Kind::timestamptz) return {};
    if (timetz) return wall_texts(zones, &zoned_time_of_day);
    if (to.codec == Codec::date) return wall_numbers(Kind::date, zones, [](WallTime wall) { return wall.day(); });
    if (to.codec == Codec::time)
        return wall_numbers(Kind::time, zones, [](WallTime wall) { return wall.time_of_day(); });
    return wall_numbers(Kind::timestamp, zones, [](WallTime wall) { return wall.micros; });
}

}  // namespace headrace::pg
