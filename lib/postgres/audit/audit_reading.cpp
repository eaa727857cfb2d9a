#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "headrace/catalog.hpp"
#include "postgres/client/connect.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace {
namespace {

constexpr std::int64_t most_buckets = 100'000;
constexpr std::chrono::seconds limit{30};

std::vector<pg::Record> ask(const std::string& db, const std::string& sql, const std::vector<std::string>& parameters) {
    pg::check_conninfo(db);
    try {
        return pg::Connection({.db = db, .timeout = limit}).query(sql, parameters);
    } catch (const pg::ServerError& error) {
        if (error.sqlstate != "42P01") throw error.to_error();
        throw Error(ErrorCode::destination,
                    "this database has no catalog: nothing has been recorded in its schema matrixgate_internal");
    }
}

/// The table may be gone by now, so it is matched by name.
std::vector<std::string> spellings_of(const std::string& table) {
    std::vector<std::string> names;
    for (const std::vector<std::string>& reading : pg::readings_of(table))
        names.push_back(pg::quote_name(reading.size() == 1 ? "public" : reading[0]) + '.' +
                        pg::quote_name(reading.back()));
    return names;
}

}  // namespace

std::vector<HistoryBucket> read_history(const std::string& db, const HistoryQuery& query) {
    require(query.start < query.end, "the history's start must come before its end");
    require(query.width.count() > 0 && (query.end - query.start) / query.width <= most_buckets,
            fmt::format("the history's buckets must be at least a second wide, and at most {}", most_buckets));
    require(is_storable(query.table), "the table's name is not text");
    std::vector<HistoryBucket> buckets;
    for (auto start = query.start; start < query.end; start = buckets.back().end)
        buckets.push_back({.start = start, .end = start + std::min(query.width, query.end - start)});

    const auto epoch = [](std::chrono::sys_seconds time) { return std::to_string(time.time_since_epoch().count()); };
    for (const pg::Record& row :
         ask(db, R"(
        SELECT floor((pg_catalog.date_part('epoch', sampled_at) - $1) / $3)::bigint, sum(rows), sum(bytes), round(sum(waiting_row_seconds) * 1000)::bigint
        FROM matrixgate_internal.rate_history
        WHERE by_minute IN (true, false) AND sampled_at >= to_timestamp($1) AND sampled_at < to_timestamp($2)
            AND ($4 OR target_table = ANY($5)) GROUP BY 1)",
             {epoch(query.start), epoch(query.end), std::to_string(query.width.count()),
              query.table.empty() ? "t" : "f", pg::array_parameter(spellings_of(query.table))})) {
        HistoryBucket& bucket = buckets.at(std::min(static_cast<std::size_t>(row.number(0)), buckets.size() - 1));
        bucket.rows = static_cast<std::uint64_t>(row.number(1));
        bucket.bytes = static_cast<std::uint64_t>(row.number(2));
        bucket.rows_waiting =
            static_cast<double>(row.number(3)) / 1000 / static_cast<double>((bucket.end - bucket.start).count());
    }
    return buckets;
}

std::string read_processes(const std::string& db) {
    return ask(db, "SELECT coalesce(json_agg(p ORDER BY id), '[]') FROM matrixgate_internal.mxgate_process_view p", {})
        .at(0)
        .text(0);
}

}  // namespace headrace
