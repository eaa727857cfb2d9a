#include "gateway/admin/history.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>

#include "gateway/admin/control.hpp"
#include "gateway/admin/daemon.hpp"

namespace cli {
namespace {

using std::chrono::hours;
using std::chrono::seconds;
using std::chrono::sys_seconds;

constexpr double longest_bar = 30;

sys_seconds time_in(const Values& values, std::string_view flag) {
    const std::string text = values.text(flag);
    for (const char* format : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
        std::tm parts{};
        parts.tm_isdst = -1;
        const char* end = strptime(text.c_str(), format, &parts);
        if (end == nullptr || *end != '\0') continue;
        const int day = parts.tm_mday;
        const std::time_t time = std::mktime(&parts);
        if (parts.tm_mday == day) return sys_seconds(seconds(time));
    }
    wrong(fmt::format("--{} takes a local time such as '2026-03-27 00:00:00', not {:?}", flag, text));
}

seconds width_in(const Values& values) {
    const std::string text = values.text("watch-duration", "1h");
    seconds width{0};
    for (const char *at = text.data(), *last = at + text.size(); at < last;) {
        std::uint32_t count = 0;
        const auto [unit, error] = std::from_chars(at, last, count);
        const std::size_t which = error == std::errc() ? std::string_view("smh").find(*unit) : std::string_view::npos;
        if (which == std::string_view::npos)
            wrong(fmt::format("--watch-duration takes a time such as 168h, 10m or 30s, not {:?}", text));
        width += count * seconds(which == 0 ? 1 : (which == 1 ? 60 : 3600));
        at = unit + 1;
    }
    return width;
}

headrace::HistoryQuery query_in(const Values& values) {
    const sys_seconds now = std::chrono::ceil<seconds>(std::chrono::system_clock::now());
    headrace::HistoryQuery query{.start = std::chrono::ceil<hours>(now) - hours(24),
                                 .end = now,
                                 .width = width_in(values),
                                 .table = values.text("job")};
    if (values.has("watch-end")) {
        query.end = time_in(values, "watch-end");
        query.start = query.end - hours(24);
    }
    if (values.has("watch-start")) query.start = time_in(values, "watch-start");
    return query;
}

std::vector<headrace::HistoryBucket> read_buckets(const Values& values) {
    headrace::HistoryQuery query = query_in(values);
    const auto is_given = [&](const Flag& flag) { return flag.section == "database" && values.has(flag.name); };
    const bool names_database = std::ranges::any_of(gateway_flags(), is_given) || values.has("config");
    if (names_database || (!values.has("pid") && running_gateways().empty()))
        return headrace::read_history(database_of(settings_from(values, false)), query);
    // The gateway is about to add what it has not sampled yet.
    if (!values.has("watch-end")) query.end += seconds(1);
    return history_of(chosen_gateway(values), query);
}

std::string shown(sys_seconds time) {
    return local_time(time.time_since_epoch().count());
}

}  // namespace

void show_history(const Values& values) {
    const std::vector<headrace::HistoryBucket> buckets = read_buckets(values);
    const auto per_second = [](const headrace::HistoryBucket& bucket, std::uint64_t count) {
        return static_cast<double>(count) / static_cast<double>((bucket.end - bucket.start).count());
    };
    double fastest = 0;
    for (const headrace::HistoryBucket& bucket : buckets) fastest = std::max(fastest, per_second(bucket, bucket.rows));
    fmt::print("{:^39} | {:>10} | {:>14} | {:>11}\n", "TIME RANGE", "SPEED/S", "BANDWIDTH MB/S", "BLOCK ITEMS");
    for (const headrace::HistoryBucket& bucket : buckets) {
        const double speed = per_second(bucket, bucket.rows);
        const bool plotted = speed > 0 && isatty(STDOUT_FILENO) != 0;
        // Rounded up, so that 0 means that nothing was loaded.
        fmt::print("{}-{} | {:10.0f} | {:14.2f} | {:11.0f}{}\n", shown(bucket.start), shown(bucket.end),
                   std::ceil(speed), per_second(bucket, bucket.bytes) / 1e6, bucket.rows_waiting,
                   plotted
                       ? fmt::format("  {:\u2588<{}}", "", static_cast<int>(std::ceil(longest_bar * speed / fastest)))
                       : "");
    }
}

}  // namespace cli
