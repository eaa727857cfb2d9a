#include "formats/parquet/spark_calendar.hpp"

#include <arrow/util/key_value_metadata.h>
#include <parquet/exception.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

#include "data/values/datetime.hpp"
#include "data/values/zone_clock.hpp"

namespace headrace {
namespace {

constexpr std::int64_t first_gregorian_day = -141'427;
constexpr std::int64_t first_day_of_1900 = -25'567;
/// PostgreSQL holds nothing nearly so early, and refuses it in either calendar.
constexpr std::int64_t earliest_rebased_day = -5'000'000;

/// The day that has, in the Gregorian calendar, the date that `day` has in the Julian one. As in Spark, a 29 February
/// that only the Julian calendar has becomes 1 March.
std::int64_t day_of_same_date(std::int64_t day) {
    if (day >= first_gregorian_day || day < earliest_rebased_day) return day;
    // With years that begin on 1 March, the leap day comes last.
    const std::int64_t since_year_0 = day + 719'470;
    const std::int64_t year = floor_div((4 * since_year_0) + 3, 1461);
    const std::int64_t of_year = since_year_0 - floor_div(1461 * year, 4);
    const std::chrono::sys_days march = std::chrono::year(static_cast<int>(year)) / std::chrono::March / 1;
    return march.time_since_epoch().count() + of_year;
}

/// Before 1900 Java's old classes give a zone the standard offset that it has today.
std::int64_t instant_of_same_clock(std::int64_t count, std::int64_t per_second, ZoneClock& clock) {
    constexpr std::int64_t january_2025 = 1'736'899'200;
    constexpr std::int64_t july_2025 = 1'752'537'600;
    const std::int64_t per_day = 86'400 * per_second;
    if (count >= first_day_of_1900 * per_day || count < earliest_rebased_day * per_day) return count;
    std::int64_t wall = count + (std::min(clock.offset_at(january_2025), clock.offset_at(july_2025)) * per_second);
    const std::int64_t day = floor_div(wall, per_day);
    wall += (day_of_same_date(day) - day) * per_day;
    const std::int64_t second = floor_div(wall, per_second);
    return wall - (clock.offset_at(second - clock.offset_at(second)) * per_second);
}

/// The reader has just made the array, and nothing else has seen it yet.
template <class Number>
std::span<Number> writable_values(const ArrowArray& array) {
    return {static_cast<Number*>(const_cast<void*>(array.buffers[1])) + array.offset,
            static_cast<std::size_t>(array.length)};
}

}  // namespace

SparkCalendar::SparkCalendar(const parquet::FileMetaData& file) {
    const auto& keys = file.key_value_metadata();
    if (!keys) return;
    // The oldest versions do not name themselves, and are known only by the schema that they store.
    const std::string version = keys->Get("org.apache.spark.version").ValueOr("");
    const bool oldest = version.empty() && keys->Contains("org.apache.spark.sql.parquet.row.metadata") &&
                        file.created_by().starts_with("parquet-mr");
    const bool before_3 = oldest || version.starts_with("1.") || version.starts_with("2.");
    // Arrow's writers copy the keys of a file that they have read, along with its numbers, so the keys still hold.
    dates_ = before_3 || keys->Contains("org.apache.spark.legacyDateTime");
    int96_ = before_3 || version.starts_with("3.0.") || keys->Contains("org.apache.spark.legacyINT96");
    zone_ = keys->Get("org.apache.spark.timeZone").ValueOr("");
}

bool SparkCalendar::applies_to(const parquet::ColumnDescriptor& column) const {
    if (column.physical_type() == parquet::Type::INT96) return int96_;
    const parquet::LogicalType& logical = *column.logical_type();
    if (!dates_ || !logical.is_timestamp()) return dates_ && logical.is_date();
    const auto& stamp = static_cast<const parquet::TimestampLogicalType&>(logical);
    return stamp.is_adjusted_to_utc() && stamp.time_unit() != parquet::LogicalType::TimeUnit::NANOS;
}

void SparkCalendar::rebase(const ArrowSchema& type, const ArrowArray& values) const {
    const std::string_view format = type.format;
    if (values.length == 0) return;
    if (format == "tdD") {
        for (std::int32_t& day : writable_values<std::int32_t>(values))
            day = static_cast<std::int32_t>(day_of_same_date(day));
    } else if (format.starts_with("tsu") || format.starts_with("tsm")) {
        ZoneClock clock(zone_);
        try {
            for (std::int64_t& count : writable_values<std::int64_t>(values))
                count = instant_of_same_clock(count, format[2] == 'u' ? micros_per_second : 1000, clock);
        } catch (const BadValue& unknown_zone) {
            throw parquet::ParquetException(unknown_zone.what());
        }
    }
}

}  // namespace headrace
