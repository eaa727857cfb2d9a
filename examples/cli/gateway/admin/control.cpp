#include "gateway/admin/control.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "gateway/admin/control_socket.hpp"

using Json = nlohmann::json;

// NOLINTBEGIN(readability-identifier-naming): the library's own names
template <class Number, class Unit>
struct nlohmann::adl_serializer<std::chrono::duration<Number, Unit>> {
    static void to_json(Json& json, std::chrono::duration<Number, Unit> time) { json = time.count(); }
    static void from_json(const Json& json, std::chrono::duration<Number, Unit>& time) {
        time = std::chrono::duration<Number, Unit>(json.get<Number>());
    }
};

template <>
struct nlohmann::adl_serializer<std::chrono::sys_seconds> {
    static void to_json(Json& json, std::chrono::sys_seconds time) { json = time.time_since_epoch(); }
    static void from_json(const Json& json, std::chrono::sys_seconds& time) {
        time = std::chrono::sys_seconds(json.get<std::chrono::seconds>());
    }
};

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
    static void to_json(Json& json, const std::optional<T>& value) { json = value ? Json(*value) : Json(); }
    static void from_json(const Json& json, std::optional<T>& value) {
        value = json.is_null() ? std::nullopt : std::optional(json.get<T>());
    }
};
// NOLINTEND(readability-identifier-naming)

// With defaults, so that the commands of one release can talk to a process of another.
namespace headrace {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Timing, queue, begin, encode, copy, commit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Latency, transactions, p50, p90, p99)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobStatus, slots, max_slots, busy_slots, interval, paused, auto_tune,
                                                pressure, high_water_mark, rows_received, rows_waiting, bytes_loaded)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(HistoryQuery, start, end, width, table)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(HistoryBucket, start, end, rows, bytes, rows_waiting)
}  // namespace headrace

namespace cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Changes, slots, interval, auto_tune, high_water_mark, paused, detail)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobView, table, rows_loaded, status, latency)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(GatewayView, jobs, detail)

namespace {

constexpr std::chrono::seconds latency_window{3};

std::string text_of(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json ask(const Process& process, const Json& request) {
    Json reply = Json::parse(call(process, text_of(request)));
    if (reply.contains("error"))
        throw headrace::Error(reply.at("code").get<headrace::ErrorCode>(), reply.at("error").get<std::string>());
    return std::move(reply.at("answer"));
}

/// Without those that are not set.
Json given(const Changes& changes) {
    Json set = Json::object();
    const Json all = changes;
    for (const auto& [name, value] : all.items()) {
        if (!value.is_null()) set[name] = value;
    }
    return set;
}

}  // namespace

GatewayView steer(const Process& process, const std::string& job, const Changes& changes) {
    return ask(process, {{"job", job}, {"changes", given(changes)}}).get<GatewayView>();
}

std::vector<headrace::HistoryBucket> history_of(const Process& process, const headrace::HistoryQuery& query) {
    return ask(process, {{"history", query}}).get<std::vector<headrace::HistoryBucket>>();
}

std::string processes_of(const Process& process) {
    return ask(process, {{"processes", true}}).get<std::string>();
}

Controller::Controller(const Plan& plan, Logger& log)
    : plan_(&plan), log_(&log), standing_{.auto_tune = plan.auto_tune, .high_water_mark = plan.high_water_mark} {}

void Controller::prepare(headrace::Job job) {
    const std::scoped_lock lock(mutex_);
    apply(standing_, job);
}

void Controller::apply(const Changes& changes, headrace::Job& job) const {
    if (changes.slots) job.resize(*changes.slots);
    if (changes.interval) job.set_interval(std::chrono::milliseconds(*changes.interval));
    if (changes.auto_tune) job.set_auto_tune(*changes.auto_tune);
    if (changes.high_water_mark) job.set_high_water_mark(*changes.high_water_mark);
    if (changes.paused == true) job.pause(plan_->pause_patience);
    if (changes.paused == false) job.resume();
}

GatewayView Controller::change(headrace::Gateway& gateway, const std::string& job, const Changes& changes) {
    const std::optional<headrace::Job> chosen = job.empty() ? std::nullopt : std::optional(gateway.job(job));
    bool was_paused = false;
    if (job.empty()) {
        // First, so that a job that begins meanwhile is either given it, or listed below.
        const std::scoped_lock lock(mutex_);
        was_paused = standing_.paused == true;
        Json merged = standing_;
        merged.update(given(changes));
        standing_ = merged.get<Changes>();
    }
    if (changes.detail) log_->set_detail(*changes.detail);
    GatewayView view{.jobs = {}, .detail = log_->detail()};
    for (const std::string& table : gateway.tables()) {
        headrace::Job each = gateway.job(table);
        if (chosen && *chosen != each) continue;
        was_paused = was_paused || each.status().paused;
        apply(changes, each);
        view.jobs.push_back({.table = table,
                             .rows_loaded = each.report().rows_loaded,
                             .status = each.status(),
                             .latency = each.latency(latency_window)});
        if (follower_) follower_(each, view.jobs.back());
    }
    if (changes.paused == false && !was_paused)
        throw headrace::Error(headrace::ErrorCode::input, "jobs are not paused, please pause them first");
    if (const Json set = given(changes); !set.empty())
        log_->info(fmt::format("set for {}: {}", chosen ? view.jobs.at(0).table : "all jobs", text_of(set)));
    return view;
}

std::string Controller::answer(headrace::Gateway& gateway, std::uint16_t port, const std::string& message) {
    const headrace::GatewayOptions& options = plan_->gateway;
    try {
        const Json request = Json::parse(message);
        if (request.contains("history")) {
            gateway.update_catalog(port);
            return text_of({{"answer", headrace::read_history(options.postgres.db,
                                                              request.at("history").get<headrace::HistoryQuery>())}});
        }
        if (request.contains("processes")) {
            const bool has_metrics = options.catalog && options.catalog->sample_interval.count() > 0;
            return text_of({{"answer", has_metrics ? headrace::read_processes(options.postgres.db) : "[]"}});
        }
        return text_of(
            {{"answer", change(gateway, request.at("job").get<std::string>(), request.at("changes").get<Changes>())}});
    } catch (const headrace::Error& error) {
        return text_of({{"error", error.what()}, {"code", error.code()}});
    } catch (const std::exception& error) {
        return text_of({{"error", error.what()}, {"code", headrace::ErrorCode::input}});
    }
}

}  // namespace cli
