#include "engine/graph/runner.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/backoff.hpp"

namespace headrace {

namespace {

constexpr std::chrono::milliseconds steady_time{10'000};

bool is_statement_failure(const Failure& failure) {
    return !failure.sqlstate.empty() && !failure.sqlstate.starts_with("08") && !failure.sqlstate.starts_with("57P");
}

}  // namespace

Runner::Runner(Topology topology) : state_{.topology = std::move(topology)} {
    for (const std::size_t id : state_.topology.jobs()) jobs_.push_back(state_.topology[id].job);
    thread_ = std::jthread([this] { run(); });
}

Runner::~Runner() {
    cancel();
}

Report Runner::wait() {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return report_.has_value(); });
    if (error_) throw Error(*error_);
    return report_.value_or(Report{});
}

bool Runner::wait_for(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    return ended_.wait_for(lock, time, [&] { return report_.has_value(); });
}

Report Runner::progress() const {
    if (const std::scoped_lock lock(mutex_); report_) return *report_;
    Report total{.bytes_read = state_.bytes_read,
                 .bytes_total = state_.bytes_total,
                 .seconds = std::chrono::duration<double>(Clock::now() - started_).count(),
                 .already_loaded = true,
                 .lines_skipped = state_.lines_skipped};
    for (const auto& job : jobs_) {
        const Report report = job->report();
        total.rows_loaded += report.rows_loaded;
        total.rows_rejected += report.rows_rejected;
        total.rows_rejected_earlier += report.rows_rejected_earlier;
        total.rows_skipped += report.rows_skipped;
        total.rows_uncommitted += report.rows_uncommitted;
        total.rows_unknown += report.rows_unknown;
        total.rows_inserted += report.rows_inserted;
        total.rows_updated += report.rows_updated;
        total.rows_unchanged += report.rows_unchanged;
        total.rows_deleted += report.rows_deleted;
        if (!report.phase.empty()) total.phase = report.phase;
        total.commits += report.commits;
        total.slots += report.slots;
        total.retries = report.retries;
        total.resumed |= report.resumed;
        total.already_loaded &= report.already_loaded;
    }
    return total;
}

Report Runner::final_report() const {
    Report report = progress();
    report.warnings = state_.topology.notes().warnings();
    report.decisions = state_.topology.notes().decisions();
    return report;
}

void Runner::run() {
    std::optional<Error> error;
    try {
        error = run_attempts();
    } catch (...) {
        error = close(current_error("graph"));
    }
    for (const std::size_t id : state_.topology.sources()) state_.topology[id].source->close();
    if (error) error = with_effect(*error);
    if (const auto transactions = state_.topology.transactions()) transactions->close(error);
    const Report report = final_report();
    state_.topology.nodes().back().job->is_running() = false;
    const std::scoped_lock lock(mutex_);
    report_ = report;
    error_ = std::move(error);
    ended_.notify_all();
}

bool Runner::can_start_again() const {
    const auto replayable = [](const auto& source) { return source.second.replayable; };
    return !state_.started ||
           (std::ranges::all_of(state_.sources, replayable) && std::ranges::all_of(jobs_, &JobState::can_resume));
}

std::optional<Error> Runner::run_attempts() {
    Clock::time_point failing_since;
    for (unsigned retry = 0;;) {
        const std::uint64_t commits_before = progress().commits;
        for (const Node& node : state_.topology.nodes()) {
            if (state_.started && node.make_operator) in_node(node.name, [&] { node.make_operator()->before_retry(); });
        }
        const Clock::time_point began = Clock::now();
        state_.has_begun_slots = false;
        Control control;
        const std::stop_callback on_cancel(state_.cancel.get_token(), [&] { control.cancel(); });
        Attempt(state_, control).run();
        const std::optional<Error> error = control.error();
        if (progress().commits > commits_before) retry = 0;
        if (error && error->code() == ErrorCode::restart) {
            if (can_start_again()) continue;
            return close(
                Error(ErrorCode::destination, error->failure().message + ", but the input cannot be read again"));
        }
        RetryLimit limit;
        for (const auto& job : jobs_)
            limit = {std::max(limit.count, job->retry_limit().count), std::max(limit.time, job->retry_limit().time)};
        // A run that commits seldom has no commit to renew its time with, so it counts that the server was there. A
        // failure that the server reports, such as a timeout, could come again at the same row for ever.
        const bool is_new_outage = state_.has_begun_slots && error && !is_statement_failure(error->failure());
        if (limit.time.count() > 0 && is_new_outage && Clock::now() - began > std::min(limit.time, steady_time))
            retry = 0;
        if (retry == 0) failing_since = Clock::now();
        if (!error || error->code() != ErrorCode::transient || !limit.allows(retry, failing_since) ||
            !can_start_again())
            return close(error);
        const std::string of = limit.time.count() > 0 ? "" : fmt::format(" of {}", limit.count);
        state_.topology.log()(LogLevel::warning, fmt::format("{}: {}; trying again ({}{})", error->failure().node,
                                                             error->failure().message, retry + 1, of));
        if (!limit.backoff().wait(retry + 1, state_.cancel.get_token())) {
            return close(Error(ErrorCode::cancelled, "the run was cancelled"));
        }
        for (const auto& job : jobs_) job->update([](Report& report) { ++report.retries; });
        ++retry;
    }
}

std::optional<Error> Runner::close(std::optional<Error> error) {
    const std::optional<Error> of_run = error;
    const auto closing = [&](JobState& job, auto step) {
        try {
            step();
        } catch (...) {
            if (!error) error = current_error(job.name());
        }
    };
    const Report total = progress();
    const Outcome of_failure = total.rows_loaded + total.rows_unknown > 0 ? Outcome::unknown : Outcome::not_committed;
    for (const auto& [id, repair] : std::exchange(state_.repairs, {}))
        repair->finish(error ? of_failure : Outcome::committed, state_.topology.log());
    for (const std::size_t id : std::exchange(state_.opened_sinks, {})) {
        JobState& job = *state_.topology[id].job;
        job.update([&](Report& report) { report.already_loaded = !of_run && report.resumed && report.commits == 0; });
        closing(job, [&] { job.rejects().close(of_run); });
        const auto note = [&](std::string what) { also_committed_[&job] = std::move(what); };
        closing(job, [&] { job.sink().close({.report = job.report(), .error = of_run, .also_committed = note}); });
        job.update([](Report& report) { report.phase.clear(); });
    }
    return error;
}

Error Runner::with_effect(const Error& error) const {
    Failure failure = error.failure();
    failure.report = final_report();
    if (!state_.started && also_committed_.empty()) return Error(std::move(failure));
    for (const auto& job : jobs_) {
        const Report report = job->report();
        std::string effect =
            fmt::format("Nothing was committed to {}{}.", job->name(), report.resumed ? " by this run" : "");
        if (const auto other = also_committed_.find(job.get()); other != also_committed_.end())
            effect = fmt::format("No rows were committed to {}, but {} was.", job->name(), other->second);
        if (report.rows_loaded > 0 || report.rows_unknown > 0) {
            effect = fmt::format("{} {} committed to {}", report.rows_loaded,
                                 report.rows_loaded == 1 ? "row was" : "rows were", job->name());
            if (report.rows_unknown > 0) effect += fmt::format(", {} more may have been", report.rows_unknown);
            if (report.rows_uncommitted > 0)
                effect += fmt::format(", and {} {} rolled back", report.rows_uncommitted,
                                      report.rows_uncommitted == 1 ? "was" : "were");
            effect += job->labelled() ? ". Run it again with the same label to load only what is missing."
                                      : ". Appending them again would load them twice.";
        }
        failure.effect += (failure.effect.empty() ? "" : " ") + effect;
    }
    return Error(std::move(failure));
}

}  // namespace headrace
