#include "gateway/admin/job_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "common/json.hpp"
#include "gateway/admin/control.hpp"
#include "gateway/admin/daemon.hpp"

namespace cli {
namespace {

using enum Flag::Kind;

const std::vector<std::string_view> detail_names{"INFO", "VERBOSE", "DEBUG"};

void print_banner() {
    fmt::print("{0:*<54}\n  headrace\n  Version: v" HEADRACE_VERSION "\n{0:*<54}\n", "");
}

struct Shown {
    bool slots = false;
    bool interval = false;
    bool auto_tune = false;
    bool high_water_mark = false;
    bool pressure = false;
    bool detail = false;

    bool operator==(const Shown&) const = default;
};

std::string pressure_of(const headrace::JobStatus& status) {
    const std::string text = status.pressure < 0.005 ? "0%" : fmt::format("{:.2f}%", status.pressure);
    const bool high = status.high_water_mark > 0 && status.pressure > status.high_water_mark;
    return high && isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr ? "\033[31m" + text + "\033[0m"
                                                                                    : text;
}

void show(const GatewayView& view, const Shown& shown) {
    for (const JobView& job : view.jobs) {
        const headrace::JobStatus& status = job.status;
        if (shown.slots) fmt::print("{} stream-prepared = {}\n", job.table, status.slots);
        if (shown.slots && status.max_slots < status.slots) {
            (void)std::fflush(stdout);
            fmt::print(stderr, "notice: {} uses no more than {}, because of {}\n", job.table, status.max_slots,
                       status.max_slots == 1 ? "its upsert key, its triggers or --db-max-conn" : "--db-max-conn");
        }
        if (shown.interval) fmt::print("{} job-interval = {}\n", job.table, status.interval.count());
        if (shown.auto_tune) fmt::print("{} auto-tune = {}\n", job.table, status.auto_tune);
        if (shown.high_water_mark) fmt::print("{} high-water-mark = {:.2f}%\n", job.table, status.high_water_mark);
        if (shown.pressure) fmt::print("{} source-pressure = {}\n", job.table, pressure_of(status));
    }
    if (shown.detail) fmt::print("log-level = {}\n", detail_names.at(static_cast<std::size_t>(view.detail)));
}

void show_processes(const Json& processes) {
    for (const Json& process : processes) {
        fmt::print("\n");
        for (const auto& [name, value] : process.items())
            fmt::print("{:22} | {}\n", name,
                       value.is_null() ? "" : (value.is_string() ? value.get<std::string>() : json_text(value)));
    }
}

ExitStatus get(const CommandLine& line) {
    const Values& values = line.values;
    if (!line.words.empty() && line.words[0] != "mxgate-process-info")
        wrong("get takes flags, or the word mxgate-process-info");
    const bool processes = !line.words.empty() || values.boolean("mxgate-process-info");
    Shown shown{.slots = values.boolean("stream-prepared-get"),
                .interval = values.boolean("job-interval-get"),
                .auto_tune = values.boolean("auto-tune-get"),
                .high_water_mark = values.boolean("high-water-mark-get"),
                .pressure = values.boolean("source-pressure"),
                .detail = values.boolean("log-level-get")};
    if (shown == Shown() && !processes) shown = {true, true, true, true, true, true};
    const Process process = chosen_gateway(values);
    print_banner();
    show(steer(process, values.text("job")), shown);
    if (processes) show_processes(Json::parse(processes_of(process)));
    return all_loaded;
}

ExitStatus set(const CommandLine& line) {
    const Values& values = line.values;
    Changes changes;
    if (values.has("stream-prepared-cli")) changes.slots = values.number("stream-prepared-cli", 0, 1, 256);
    if (values.has("job-interval")) changes.interval = values.number("job-interval", 0);
    if (values.has("auto-tune")) changes.auto_tune = values.boolean("auto-tune");
    if (values.has("high-water-mark")) changes.high_water_mark = values.percent("high-water-mark");
    if (values.boolean("disable-high-water-mark")) changes.high_water_mark = 0;
    if (values.has("log-level")) changes.detail = static_cast<Detail>(values.which("log-level", detail_names));
    const Shown shown{.slots = changes.slots.has_value(),
                      .interval = changes.interval.has_value(),
                      .auto_tune = changes.auto_tune.has_value(),
                      .high_water_mark = changes.high_water_mark.has_value(),
                      .detail = changes.detail.has_value()};
    if (shown == Shown()) wrong("say what to set");
    const Process process = chosen_gateway(values);
    print_banner();
    show(steer(process, values.text("job"), changes), shown);
    return all_loaded;
}

std::string which_jobs(const Values& values) {
    return values.has("job") ? "job " + values.text("job") : "all jobs";
}

ExitStatus pause(const CommandLine& line) {
    const Process process = chosen_gateway(line.values);
    const std::string job = line.values.text("job");
    print_banner();
    GatewayView view = steer(process, job, {.paused = true});
    fmt::print("begin to pause {}\uFF0Cplease wait...\n", which_jobs(line.values));
    (void)std::fflush(stdout);
    if (!line.values.boolean("sync")) return all_loaded;
    for (; std::ranges::any_of(view.jobs, [](const JobView& each) { return each.status.busy_slots > 0; });
         view = steer(process, job)) {
        if (!std::ranges::all_of(view.jobs, [](const JobView& each) { return each.status.paused; }))
            throw headrace::Error(headrace::ErrorCode::input, "the jobs were resumed meanwhile");
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    fmt::print("paused\n");
    return all_loaded;
}

ExitStatus resume(const CommandLine& line) {
    const Process process = chosen_gateway(line.values);
    print_banner();
    steer(process, line.values.text("job"), {.paused = false});
    fmt::print("begin to reload {}\uFF0Cplease wait...\nresumed\n", which_jobs(line.values));
    return all_loaded;
}

}  // namespace

Command get_command() {
    return {job_flags({{"", "stream-prepared-get", boolean, "", "The number of slots"},
                       {"", "job-interval-get", boolean, "", "The interval, in milliseconds"},
                       {"", "auto-tune-get", boolean, "", "Whether the slots are tuned"},
                       {"", "high-water-mark-get", boolean, "", "The high-water mark"},
                       {"", "source-pressure", boolean, "", "For how much of the last 3 s requests waited for a slot"},
                       {"", "log-level-get", boolean, "", "The log's level"},
                       {"", "mxgate-process-info", boolean, "",
                        "The catalog's list of processes; the dashes may be left out"}}),
            get, 1};
}

Command set_command() {
    return {
        job_flags({{"", "stream-prepared-cli", number, "", "The number of slots"},
                   {"", "job-interval", number, "", "The interval, in milliseconds"},
                   {"", "auto-tune", boolean, "", "Tune the slots; =false stops that"},
                   {"", "high-water-mark", number, "", "The pressure, in percent, above which tuning may add slots"},
                   {"", "disable-high-water-mark", boolean, "", "Clear that mark"},
                   {"", "log-level", text, "", "INFO, VERBOSE or DEBUG"}}),
        set};
}

Command pause_command() {
    return {job_flags({{"", "disconnect", boolean, "", "End the slots' work in the database, as any pause does", 'X'},
                       {"", "sync", boolean, "", "Wait until it has ended", 'S'}}),
            pause};
}

Command resume_command() {
    return {job_flags({{"", "reload", boolean, "", "Read the tables' definitions again, as any resume does", 'R'}}),
            resume};
}

}  // namespace cli
