#include "postgres/encode/zone_table.hpp"

#include <algorithm>

#include "data/values/datetime.hpp"

namespace headrace::pg {
namespace {

constexpr std::int64_t first_second = 86'400;
constexpr std::int64_t last_second = 29'220 * std::int64_t{86'400};
constexpr std::int64_t quarter_hour = 900;

}  // namespace

ZoneTable::ZoneTable(Connection& connection) : utc_(false) {
    // Each day on which the offset changed, then the first quarter of an hour with the new one.
    const std::vector<Record> changes =
        connection.query(R"(
        SELECT (SELECT min(t) FROM generate_series(day - 86400 + $3, day, $3) t
                WHERE date_part('timezone', to_timestamp(t)) = east), east::int
        FROM (SELECT day, east, lag(east) OVER () AS before
              FROM generate_series($1::bigint, $2, 86400) day, date_part('timezone', to_timestamp(day)) east) days
        WHERE east IS DISTINCT FROM before ORDER BY day)",
                         {std::to_string(first_second), std::to_string(last_second), std::to_string(quarter_hour)});
    for (const Record& change : changes) {
        const std::int64_t at = change.number(0);
        const auto offset = static_cast<std::int32_t>(change.number(1));
        const std::int32_t before = stretches_.empty() ? offset : stretches_.back().offset;
        if (!stretches_.empty())
            stretches_.back().end = (at - quarter_hour + std::min(before, offset)) * micros_per_second;
        const std::int64_t begin = stretches_.empty() ? first_second + offset : at + std::max(before, offset);
        stretches_.push_back(
            {.begin = begin * micros_per_second, .end = (last_second - 86'400) * micros_per_second, .offset = offset});
    }
}

std::optional<std::int32_t> ZoneTable::offset_at(std::int64_t wall_micros) const {
    if (utc_) return 0;
    const auto stretch = std::ranges::upper_bound(stretches_, wall_micros, {}, &Stretch::end);
    if (stretch == stretches_.end() || wall_micros < stretch->begin) return std::nullopt;
    return stretch->offset;
}

}  // namespace headrace::pg
