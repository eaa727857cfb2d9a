#include "gateway/core.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gateway/influx/point_request.hpp"
#include "gateway/reading/body.hpp"
#include "gateway/reading/request_reader.hpp"
#include "postgres/state/request_keys.hpp"

namespace headrace {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds busy_tick{5};
constexpr milliseconds idle_tick{50};
/// A table gives its threads up after so long, or at once if so many have some.
constexpr milliseconds idle_table{5000};
constexpr std::size_t most_idle_tables = 32;
constexpr milliseconds tidy_period{60'000};
constexpr milliseconds longest_idle_connection{300'000};
/// For a COMMIT under way, which is never interrupted.
constexpr milliseconds last_grace{5000};

}  // namespace

GatewayCore::GatewayCore(GatewayOptions options)
    : context_(std::move(options)),
      directory_(context_),
      heartbeat_(context_, directory_),
      unpackers_(std::clamp(std::thread::hardware_concurrency(), 2U, 8U)),
      clock_([this](const std::stop_token& stop) { keep_time(stop); }) {}

GatewayCore::~GatewayCore() {  // NOLINT(bugprone-exception-escape): only out of memory
    close({});
    clock_ = {};
    unpackers_.stop();
    query_worker_.stop();
}

void GatewayCore::submit(Request request, std::function<void(Receipt)> done) {
    attempt(std::make_shared<Pending>(std::move(request), std::move(done), context_.answers), &GatewayCore::admit);
}

void GatewayCore::attempt(const PendingPtr& pending, void (GatewayCore::*step)(const PendingPtr&)) {
    try {
        (this->*step)(pending);
    } catch (const Refused& refused) {
        pending->answer(refused.receipt);
    } catch (const Error& error) {
        pending->answer(Refused(Receipt::Status::malformed, error).receipt);
    } catch (const std::exception& error) {
        pending->answer(Refused(Receipt::Status::failed, error.what()).receipt);
    }
}

void GatewayCore::admit(const PendingPtr& pending) {
    Request& request = pending->request;
    if (closing_) return pending->answer(closing_receipt());
    if (request.body.size() > context_.options.max_body_bytes) throw too_large(context_.options.max_body_bytes);
    if (!request.reservation) request.reservation = context_.budget->empty_reservation();
    if (!context_.budget->try_grow(*request.reservation, request.body.size() + MemoryBudget::overhead))
        return pending->answer(full_receipt());
    const bool is_long_to_parse =
        request.form == Request::Form::line_protocol && request.body.size() > MemoryBudget::small;
    if (!is_packed(request) && is_long_to_parse)
        return unpackers_.post([this, pending] { attempt(pending, &GatewayCore::route); });
    if (!is_packed(request)) return route(pending);
    context_.slow_arrival = Clock::now();
    unpackers_.post([this, pending] { attempt(pending, &GatewayCore::unpack); });
}

void GatewayCore::unpack(const PendingPtr& pending) {
    Request& request = pending->request;
    std::string body = unpacked_body(request, context_.options.max_body_bytes);
    const std::size_t size = body.size() + MemoryBudget::overhead;
    if (context_.budget->try_grow(*request.reservation, size)) {
        request.body = std::move(body);
        return route(pending);
    }
    // It waits as it was sent, and is unpacked again.
    context_.budget->grow(request.reservation, size, [this, pending](bool granted) {
        if (!granted) return pending->answer(closing_ ? closing_receipt() : full_receipt());
        unpackers_.post([this, pending] { attempt(pending, &GatewayCore::unpack); });
    });
}

void GatewayCore::route(const PendingPtr& pending) {
    Request& request = pending->request;
    find_rows(*pending);
    if (request.form == Request::Form::line_protocol) parse_points(*pending, context_.options.max_errors);
    const std::size_t size =
        request.body.size() + (pending->points ? pending->points->bytes : 0) + MemoryBudget::overhead;
    if (size != request.reservation->size()) context_.budget->resize(*request.reservation, size);
    if (pending->points) {
        if (!route_points(pending, false))
            query_worker_.post([this, pending] { attempt(pending, &GatewayCore::resolve); });
        return;
    }
    if (TableJob* table = directory_.find(request.table, request.allowed_tables)) return table->push(pending);
    query_worker_.post([this, pending] { attempt(pending, &GatewayCore::resolve); });
}

void GatewayCore::resolve(const PendingPtr& pending) {
    if (pending->points) return void(route_points(pending, true));
    const auto fields = [&]() -> std::optional<Schema> {
        const GatewayTable& options = *context_.options.other_tables;
        return has_names(*pending, options) ? std::optional(schema_of(*pending, options, context_.options))
                                            : std::nullopt;
    };
    directory_.resolve(pending->request.table, pending->request.allowed_tables, fields).push(pending);
}

/// A measurement that has no table costs only its own points, since an agent drops a request that is refused.
bool GatewayCore::route_points(const PendingPtr& pending, bool may_ask) {
    const Directory::Allowed& allowed = pending->request.allowed_tables;
    std::vector<PointRequest::Part>& parts = pending->points->parts;
    bool has_all = true;
    for (PointRequest::Part& part : parts) {
        if (part.table != nullptr || !part.refusal.empty()) continue;
        const std::string text = directory_.text_for_measurement(part.measurement.name);
        try {
            part.table = may_ask ? &directory_.resolve(text, allowed, [&] { return part.schema(); })
                                 : directory_.find(text, allowed);
            has_all = has_all && part.table != nullptr;
        } catch (const Refused& refused) {
            const Receipt::Status status = refused.receipt.status;
            if (status != Receipt::Status::no_table && status != Receipt::Status::malformed) throw;
            part.refusal = refused.what();
        }
    }
    if (!has_all) return false;
    for (PointRequest::Part& part : parts) {
        if (part.table == nullptr) continue;
        if (part.table->job().status().paused) throw Refused(Receipt::Status::busy, part.table->label() + " is paused");
        if (!part.table->options().operators.empty())
            part.refusal = part.table->label() + " has operators, so it takes no line protocol";
        if (!part.table->options().target.upsert_key.empty()) directory_.point_job().queue().keep_order();
    }
    directory_.point_job().push(pending);
    return true;
}

void GatewayCore::keep_time(const std::stop_token& stop) {
    const milliseconds period = std::clamp(context_.options.key_lifetime, milliseconds(1000), tidy_period);
    Clock::time_point tidied = Clock::now();
    Clock::time_point rested = tidied;
    Clock::time_point busy;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const std::stop_callback wake(stop, [&] { context_.early_tick.notify_all(); });
    while (!stop.stop_requested()) {
        const Clock::time_point now = Clock::now();
        if (context_.answers.owed > 0 || context_.budget->held() > 0) busy = now;
        tick(now);
        context_.refusals.flush(now);
        if (const bool is_crowded = context_.running_tables > most_idle_tables;
            is_crowded || now - rested >= idle_table) {
            rested = now;
            for (RequestJob* table : directory_.all()) table->rest_if_idle_since(is_crowded ? now : now - idle_table);
        }
        if (now - tidied >= period) {
            tidied = now;
            context_.pool.close_idle(longest_idle_connection);
            if (context_.keys_ready) forget_keys();
        }
        context_.early_tick.wait_for(lock, now - busy < std::chrono::seconds(1) ? busy_tick : idle_tick);
    }
}

void GatewayCore::tick(Clock::time_point now) {
    context_.budget->expire(now);
    if (context_.answers.owed == 0 && now - context_.slow_arrival.load() > std::chrono::minutes(1)) return;
    const std::vector<RequestJob*> tables = directory_.all();
    std::vector<RequestJob*> unseen;
    std::vector<RequestJob*> stalled;
    for (RequestJob* table : tables) {
        table->queue().expire(now);
        if (const std::size_t count = table->queue().cut_off_for_pause(now); count > 0) {
            context_.options.log(LogLevel::warning,
                                 fmt::format("{}: the pause cancels {} insert{}; the rows are kept for later",
                                             table->label(), count, count == 1 ? "" : "s"));
        }
        if (table->queue().wants_look(now)) unseen.push_back(table);
        if (table->queue().is_stalled(now)) stalled.push_back(table);
    }
    if (!unseen.empty()) {
        run_query(looking_, [unseen](pg::Connection& connection) {
            for (RequestJob* table : unseen) table->look(connection);
        });
    }
    // Tables that are stuck leave half of the room to the others.
    const bool has_others = stalled.size() < tables.size() || context_.options.other_tables;
    if (!has_others || !context_.budget->contended()) return;
    for (RequestJob* table : stalled) table->queue().shed(context_.budget->limit() / 2 / stalled.size());
}

/// A part at a time, so that the query worker's other work does not wait.
void GatewayCore::forget_keys() {
    run_query(forgetting_, [this](pg::Connection& connection) {
        if (pg::forget_expired_keys(connection)) query_worker_.post([this] { forget_keys(); });
    });
}

void GatewayCore::run_query(std::atomic_flag& under_way, std::function<void(pg::Connection&)> query) {
    if (under_way.test_and_set()) return;
    query_worker_.post([this, &under_way, query = std::move(query)] {
        try {
            query(*context_.pool.take_briefly());
        } catch (const std::exception& error) {
            // It will be called for again, and the tables' own transactions report an outage.
            if (context_.options.postgres.trace_level > 0) context_.options.log(LogLevel::trace, error.what());
            sleep_for(idle_tick, context_.stop.get_token());
        }
        under_way.clear();
    });
}

std::string GatewayCore::why_not_ready() {
    if (closing_) return "it is shutting down";
    if (!directory_.is_open() || !heartbeat_.hears_server()) return "the database does not answer";
    if (heartbeat_.is_read_only()) return "the database is read-only";
    const std::vector<TableJob*> tables = directory_.listed();
    const auto all = [&](auto is_so) { return !tables.empty() && std::ranges::all_of(tables, is_so); };
    if (all([](TableJob* table) { return table->job().status().paused; })) return "its jobs are paused";
    if (context_.budget->contended() && all([](TableJob* table) { return table->queue().is_stalled(Clock::now()); }))
        return "its queue is full, and does not move";
    return {};
}

bool GatewayCore::close(std::chrono::milliseconds patience) {
    closing_ = true;
    const auto wait = [&](milliseconds time, const std::stop_token& stop) {
        const Clock::time_point start = Clock::now();
        while (context_.answers.owed > 0 && std::chrono::duration_cast<milliseconds>(Clock::now() - start) < time &&
               sleep_for(milliseconds(2), stop)) {
        }
    };
    if (patience.count() > 0) {
        for (RequestJob* table : directory_.all()) table->job().resume();
        wait(patience, context_.stop.get_token());
    }
    if (context_.answers.owed > 0) cut_short_ = true;
    context_.stop.request_stop();
    context_.budget->close();
    for (RequestJob* table : directory_.all()) table->end();
    wait(last_grace, {});
    heartbeat_.end();
    context_.refusals.flush(Clock::time_point::max());
    return !cut_short_;
}

}  // namespace headrace
