#include "gateway/admin/control.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <headrace/database.hpp>
#include <headrace/field_mapper.hpp>
#include <nlohmann/json.hpp>

#include "common/wording.hpp"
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
    JobLoad({}, std::move(job), plan_->pause_patience).apply(standing_);
}

std::vector<std::shared_ptr<TableLoad>> Controller::loads(const headrace::Gateway& gateway,
                                                          const std::string& job) const {
    std::vector<std::shared_ptr<TableLoad>> found = other_loads_;
    if (!found.empty()) {
        std::erase_if(found, [&](const auto& load) {
            return !job.empty() && load->table() != job && !load->table().ends_with('.' + job);
        });
        if (found.empty())
            throw headrace::Error(headrace::ErrorCode::input, fmt::format("there is no job for {:?}", job));
        return found;
    }
    const std::optional<headrace::Job> chosen = job.empty() ? std::nullopt : std::optional(gateway.job(job));
    for (const std::string& table : gateway.tables()) {
        const headrace::Job each = gateway.job(table);
        if (!chosen || *chosen == each) found.push_back(std::make_shared<JobLoad>(table, each, plan_->pause_patience));
    }
    return found;
}

void Controller::explain_marks(const headrace::Gateway& gateway) {
    const auto now = std::chrono::steady_clock::now();
    for (const std::string& table : gateway.tables()) {
        const headrace::JobStatus status = gateway.job(table).status();
        const bool is_held = status.auto_tune && status.high_water_mark > 0 &&
                             status.pressure <= status.high_water_mark && status.busy_slots >= status.slots;
        if (!is_held || (explained_.contains(table) && now - explained_[table] < std::chrono::minutes(1))) continue;
        explained_[table] = now;
        // In mxgate's words, which scripts look for.
        log_->warn(
            fmt::format("[SlotsLauncher] Sources pressure = {:.2f} of job({}) is lower than the high water "
                        "mark({}), the slot increase is not allowed",
                        status.pressure, table, status.high_water_mark));
    }
}

GatewayView Controller::change(headrace::Gateway& gateway, const std::string& job, const Changes& changes) {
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
    for (const std::shared_ptr<TableLoad>& load : loads(gateway, job)) {
        was_paused = was_paused || load->view().status.paused;
        load->apply(changes);
        view.jobs.push_back(load->view());
    }
    if (changes.paused == false && !was_paused)
        throw headrace::Error(headrace::ErrorCode::input, "jobs are not paused, please pause them first");
    if (const Json set = given(changes); !set.empty())
        log_->info(fmt::format("set for {}: {}", job.empty() ? "all jobs" : view.jobs.at(0).table, text_of(set)));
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

std::string checked_table(const std::string& db, const headrace::GatewayTable& table) {
    const auto refuse = [](const std::string& why) { throw headrace::Error(headrace::ErrorCode::input, why); };
    const std::optional<headrace::TableDefinition> found = headrace::Database({.db = db}).describe(table.target.table);
    if (!found) refuse(fmt::format("the table {} does not exist", plain_text(table.target.table)));
    std::string name = plain_text(found.value().name);
    std::erase(name, '"');
    std::vector<headrace::FieldMapper::Column> columns;
    for (const headrace::TableDefinition::Column& column : found.value().columns) columns.push_back({column.name});
    const headrace::FieldMapper mapper(std::move(columns));
    for (const std::string& column : table.exclude_columns) {
        if (!mapper.by_name(column))
            refuse(fmt::format("{}: `exclude_columns` names {:?}, which is not a column of the table", name, column));
    }
    return name;
}

}  // namespace cli
