#include "gateway/admin/watch.hpp"

#include <fmt/format.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): for SIGINT's handler
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <thread>

#include "gateway/admin/control.hpp"
#include "gateway/admin/daemon.hpp"
#include "gateway/admin/history.hpp"

namespace cli {
namespace {

using Clock = std::chrono::steady_clock;
using headrace::Latency;
using headrace::Timing;

constexpr std::chrono::seconds period{3};
constexpr std::chrono::seconds first_period{1};
constexpr std::size_t plotted_rows = 20;
constexpr std::array stages{std::pair("Queue", &Timing::queue), std::pair("Encode", &Timing::encode),
                            std::pair("COPY", &Timing::copy), std::pair("Commit", &Timing::commit)};

constexpr const char* explanation = R"(Time             When the row was taken, in local time
WCount           Rows written, which means committed, since the gateway started
ICount           Rows received since then, bad ones included
WSpeed/s         Rows written a second, since the row before
ISpeed/s         Rows received a second
WBandWidth MB/S  Megabytes of requests written a second, as they are once unpacked
BlocakItems      The backlog: rows received that have no answer yet

With --watch-latency, the 50th, 90th and 99th percentile of the last 3 seconds' transactions, in milliseconds;
of several jobs, the slowest:
Queue            The oldest request's wait for a slot
Encode           Reading and converting the rows
COPY             The server's taking them
Commit           The commit
)";

struct Totals {
    Clock::time_point time = Clock::now();
    double written = 0;
    double received = 0;
    double bytes = 0;
    double waiting = 0;
    Latency latency{};
};

Totals totals_of(const GatewayView& view) {
    Totals totals;
    for (const JobView& job : view.jobs) {
        totals.written += static_cast<double>(job.rows_loaded);
        totals.received += static_cast<double>(job.status.rows_received);
        totals.bytes += static_cast<double>(job.status.bytes_loaded);
        totals.waiting += static_cast<double>(job.status.rows_waiting);
        totals.latency.transactions += job.latency.transactions;
        for (const auto rank : {&Latency::p50, &Latency::p90, &Latency::p99}) {
            for (const auto& [name, stage] : stages)
                totals.latency.*rank.*stage = std::max(totals.latency.*rank.*stage, job.latency.*rank.*stage);
        }
    }
    return totals;
}

std::string latency_cells(const Latency& latency) {
    std::string cells;
    for (const auto& [name, stage] : stages) {
        const auto of = [&](const Timing& timing) {
            return std::chrono::duration<double, std::milli>(timing.*stage).count();
        };
        cells += fmt::format(" {:>21}", latency.transactions == 0 ? "-"
                                                                  : fmt::format("{:.1f}/{:.1f}/{:.1f}", of(latency.p50),
                                                                                of(latency.p90), of(latency.p99)));
    }
    return cells;
}

std::string plot_of(const std::deque<double>& speeds) {
    static constexpr std::array bars{"\u2581", "\u2582", "\u2583", "\u2584", "\u2585", "\u2586", "\u2587", "\u2588"};
    const double fastest = std::max(std::ranges::max(speeds), 1.0);
    std::string plot = "  ";
    for (const double speed : speeds)
        plot += bars.at(static_cast<std::size_t>(std::ceil(speed / fastest * (bars.size() - 1))));
    return plot;
}

void watch_live(const Values& values) {
    const Process process = chosen_gateway(values);
    const bool with_latency = values.boolean("watch-latency");
    Totals before = totals_of(steer(process, values.text("job")));
    (void)signal(SIGINT, [](int) { _exit(all_loaded); });
    fmt::print("{:>19} {:>13} {:>13} {:>10} {:>10} {:>15} {:>11}", "Time", "WCount", "ICount", "WSpeed/s", "ISpeed/s",
               "WBandWidth MB/S", "BlocakItems");
    for (const auto& [name, stage] : stages)
        fmt::print("{}", with_latency ? fmt::format(" {:>21}", name + std::string("(p50/p90/p99)")) : "");
    fmt::print("\n");
    std::deque<double> speeds;
    for (Clock::time_point due = before.time + first_period; std::fflush(stdout) == 0;
         due = std::max(due, before.time - first_period) + period) {
        std::this_thread::sleep_until(due);
        Totals now;
        try {
            now = totals_of(steer(process, values.text("job")));
        } catch (const headrace::Error&) {
            if (is_running(process)) throw;
            return fmt::print(stderr, "process {} has ended\n", process.pid);
        }
        const auto rate = [&](double Totals::* count) {
            return std::max(0.0, now.*count - before.*count) /
                   std::chrono::duration<double>(now.time - before.time).count();
        };
        speeds.push_back(rate(&Totals::written));
        if (speeds.size() > plotted_rows) speeds.pop_front();
        fmt::print("{} {:13.0f} {:13.0f} {:10.0f} {:10.0f} {:15.0f} {:11.0f}{}{}\n", local_time(std::time(nullptr)),
                   now.written, now.received, std::ceil(speeds.back()), std::ceil(rate(&Totals::received)),
                   rate(&Totals::bytes) / 1e6, now.waiting, with_latency ? latency_cells(now.latency) : "",
                   isatty(STDOUT_FILENO) != 0 ? plot_of(speeds) : "");
        before = now;
    }
}

ExitStatus watch(const CommandLine& line) {
    const Values& values = line.values;
    if (values.boolean("info")) {
        fmt::print("{}", explanation);
    } else if (values.boolean("history")) {
        show_history(values);
    } else if (values.has("watch-start") || values.has("watch-end") || values.has("watch-duration")) {
        wrong("--watch-start, --watch-end and --watch-duration need --history");
    } else {
        watch_live(values);
    }
    return all_loaded;
}

}  // namespace

Command watch_command() {
    using enum Flag::Kind;
    Command command{
        job_flags({{"", "info", boolean, "", "Explain the columns"},
                   {"", "watch-latency", boolean, "", "Add percentiles of each stage of a transaction"},
                   {"", "history", boolean, "", "Show the past in place of the present; it needs no running gateway"},
                   {"", "watch-start", text, "", "From this local time (default: 24 hours before the end)"},
                   {"", "watch-end", text, "", "Up to this one (default: now)"},
                   {"", "watch-duration", text, "",
                    "The period that each row of the history covers, such as 168h, 10m or 30s (default: 1h)"}}),
        watch};
    std::ranges::copy_if(gateway_flags(), std::back_inserter(command.flags),
                         [](const Flag& flag) { return flag.section == "database" && flag.name != "db-max-conn"; });
    return command;
}

}  // namespace cli
