#include "gateway/heartbeat.hpp"

#include <utility>

#include "postgres/load/sink_state.hpp"

namespace headrace {
namespace {

constexpr std::chrono::milliseconds step{500};
constexpr std::chrono::seconds longest_silence{10};
constexpr std::chrono::seconds ending_limit{2};

}  // namespace

Heartbeat::Heartbeat(GatewayContext& context, Directory& directory) : context_(&context), directory_(&directory) {
    beat(false);
    thread_ = std::jthread([this](const std::stop_token& stop) {
        Clock::time_point due = Clock::now() + pg::heartbeat_period;
        for (Clock::time_point last = Clock::now(); sleep_for(std::min<Clock::duration>(step, due - last), stop);) {
            const Clock::time_point now = Clock::now();
            measure_backlog(now - std::exchange(last, now));
            if (now < due && hears_server() && !is_read_only_) continue;
            // A new session may reach the new primary, or no longer have the setting.
            if (is_read_only_) context_->pool.close_idle();
            due = now + pg::heartbeat_period;
            beat(false);
        }
    });
}

void Heartbeat::measure_backlog(Clock::duration time) {
    if (!context_->audit_log || context_->answers.owed == 0) return;
    const std::scoped_lock lock(mutex_);
    for (const RequestJob* table : directory_->all()) {
        counted_[table].waiting_row_seconds +=
            static_cast<double>(table->job().status().rows_waiting) * std::chrono::duration<double>(time).count();
    }
}

void Heartbeat::beat(bool sample) {
    const std::scoped_lock lock(mutex_);
    if (ended_) return;
    try {
        const pg::ConnectionPool::Lease connection = context_->pool.take_briefly();
        is_read_only_ = connection->query("SHOW transaction_read_only").at(0).text(0) == "on";
        heard_ = Clock::now();
        try {
            if (context_->audit_log) context_->audit_log->beat(*connection);
            add_rates(*connection, sample);
        } catch (const Error& error) {
            context_->options.log(LogLevel::trace, std::string("the heartbeat was missed: ") + error.what());
        }
    } catch (const Error& error) {
        // A server with no connection to spare is there, and the slots may have some.
        heard_ = error.failure().sqlstate == "53300" ? Clock::now() : Clock::time_point();
    } catch (const std::exception&) {
        heard_ = Clock::time_point();
    }
}

void Heartbeat::add_rates(pg::Connection& connection, bool now) {
    if (!context_->audit_log) return;
    const std::chrono::seconds interval = context_->options.catalog->sample_interval;
    if (interval.count() == 0 || (!now && Clock::now() - sampled_ < interval - step)) return;
    std::vector<pg::AuditLog::Rate> rates;
    std::map<const RequestJob*, Counted> counted;
    for (const RequestJob* table : directory_->all()) {
        const Counted& before = counted_[table];
        const Counted& after =
            counted[table] = {.rows = table->job().report().rows_loaded, .bytes = table->job().status().bytes_loaded};
        if (after.rows == before.rows && after.bytes == before.bytes && before.waiting_row_seconds == 0) continue;
        rates.push_back({.table = table->sql_name(),
                         .rows = after.rows - before.rows,
                         .bytes = after.bytes - before.bytes,
                         .waiting_row_seconds = before.waiting_row_seconds});
    }
    context_->audit_log->add_rates(connection, rates);
    counted_ = std::move(counted);
    sampled_ = Clock::now();
}

bool Heartbeat::hears_server() const {
    const Clock::time_point heard = heard_;
    return heard != Clock::time_point() && Clock::now() - heard < longest_silence;
}

void Heartbeat::end() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(ended_, true) || !context_->audit_log) return;
    context_->pool.close_idle();
    try {
        pg::Connection connection(pg::endpoint_of(context_->options.postgres, {}, {}), ending_limit);
        add_rates(connection, true);
        context_->audit_log->end(connection);
    } catch (const std::exception& error) {
        if (context_->audit_log->is_on())
            context_->options.log(LogLevel::warning, std::string("the exit could not be recorded: ") + error.what());
    }
}

}  // namespace headrace
