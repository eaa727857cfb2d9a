#include "engine/job/slot_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "headrace/backoff.hpp"

namespace headrace {
namespace {

/// Adds its own lifetime to a total.
class Stopwatch {
public:
    explicit Stopwatch(std::chrono::nanoseconds& total) : total_(&total) {}
    Stopwatch(const Stopwatch&) = delete;
    Stopwatch& operator=(const Stopwatch&) = delete;
    ~Stopwatch() { *total_ += Clock::now() - started_; }

private:
    std::chrono::nanoseconds* total_;
    Clock::time_point started_ = Clock::now();
};

}  // namespace

SlotState::SlotState(JobState& job, std::size_t index, Log log)
    : job_(&job),
      index_(index),
      log_(std::move(log)),
      slot_(job.sink().make_slot({.index = index,
                                  .reject = [this](Reject reject) { reject_written(std::move(reject)); },
                                  .skip = [this](std::uint64_t rows) { skip(rows); },
                                  .encoded =
                                      [this](std::chrono::nanoseconds time) {
                                          account_.timing.encode += time;
                                          account_.timing.copy -= time;
                                      },
                                  .count = [this](const RowCounts& counts) { account_.counts += counts; }})) {}

SlotState::~SlotState() {
    if (open_) abort();
}

void SlotState::begin(bool extra) {
    const Stopwatch stopwatch(account_.timing.begin);
    open({.extra = extra});
}

void SlotState::begin(const Transaction& transaction) {
    const Stopwatch stopwatch(account_.timing.begin);
    account_.transaction = &transaction;
    account_.timing.queue = transaction.waited;
    if (transaction.on_start) transaction.on_start(index_);
    open({.hooks = &transaction.hooks});
}

void SlotState::open(const BeginContext& context) {
    slot_->begin(context);
    began_ = Clock::now();
    open_ = true;
    ++job_->open_slots();
}

std::optional<Chunk> SlotState::read(const Transaction& transaction, const std::stop_token& stop) {
    const Stopwatch stopwatch(account_.timing.encode);
    return transaction.rows ? transaction.rows(stop) : std::nullopt;
}

void SlotState::skip(std::uint64_t rows) {
    account_.skipped += rows;
    if (rows > 0 && account_.transaction != nullptr && account_.transaction->on_skip)
        account_.transaction->on_skip(rows);
}

void SlotState::set_aside(Reject reject) {
    if (account_.transaction == nullptr) return account_.reject_marks.push_back(job_->rejects().add(std::move(reject)));
    if (account_.source_rejects >= job_->options().max_errors) throw Error(std::move(reject));
    if (account_.transaction->on_reject) account_.transaction->on_reject(std::move(reject));
    ++account_.source_rejects;
}

void SlotState::count(std::uint64_t rows) {
    account_.taken += rows;
    account_.uncommitted += rows;
    job_->update([&](Report& report) { report.rows_uncommitted += rows; });
    const std::uint64_t every = job_->options().log_frequency;
    const std::uint64_t before = std::exchange(total_, total_ + rows);
    if (every == 0) return;
    for (std::uint64_t step = (before / every) + 1; step <= total_ / every; ++step) {
        log_(LogLevel::info, fmt::format("{}: stream {}: {} rows", job_->name(), index_ + 1, step * every));
    }
}

void SlotState::write(ChunkInFlight& chunk) {
    if (account_.earliest.empty()) began_ = Clock::now();
    const auto earliest = account_.earliest.try_emplace(chunk.source, chunk.order).first;
    earliest->second = std::min(earliest->second, chunk.order);
    account_.is_partial = chunk.is_partial;
    if (chunk.ack) account_.acks.push_back(std::move(chunk.ack));
    if (chunk.checkpoint) {
        account_.positions[chunk.checkpoint->split] = *chunk.checkpoint;
        for (Checkpoint& state : chunk.states) account_.positions[state.split] = std::move(state);
    } else if (chunk.has_rows()) {
        account_.rows_without_position = true;
    }
    skip(chunk.skipped);
    count(chunk.skipped);
    const Stopwatch stopwatch(account_.timing.copy);
    for (const Batch& batch : chunk.batches) {
        if (batch.changes() != nullptr && job_->has_rejoined_branches()) {
            throw Error(ErrorCode::usage,
                        "changes have come through branches that were merged again, and have lost their order",
                        "Treat the rows in one operator, without a branch.");
        }
        account_.has_changes |= batch.changes() != nullptr;
        count(batch.size());
        slot_->write(batch);
    }
}

void SlotState::take_rejects(ChunkInFlight& chunk) {
    std::ranges::stable_sort(chunk.rejects, {}, &Reject::line);
    for (Reject& reject : chunk.rejects) {
        slot_->left_out(reject);
        set_aside(std::move(reject));
        ++account_.taken;
    }
}

void SlotState::reject_written(Reject reject) {
    set_aside(std::move(reject));
    --account_.uncommitted;
    job_->update([](Report& report) { --report.rows_uncommitted; });
}

void SlotState::end_input() {
    const Stopwatch stopwatch(account_.timing.copy);
    slot_->end_input();
}

void SlotState::prepare() {
    const Stopwatch stopwatch(account_.timing.copy);
    if (job_->stores_positions() && !std::exchange(account_.positions_stored, true) && !account_.positions.empty()) {
        std::vector<Checkpoint> checkpoints;
        checkpoints.reserve(account_.positions.size());
        for (const auto& [split, checkpoint] : account_.positions) checkpoints.push_back(checkpoint);
        slot_->store(checkpoints);
    }
    slot_->prepare();
}

Outcome SlotState::resolve(const std::stop_token& give_up, std::string& why) {
    const RetryLimit limit = job_->retry_limit();
    const Clock::time_point since = Clock::now();
    for (unsigned retry = 0;; ++retry) {
        try {
            return slot_->resolve();
        } catch (const Error& error) {
            why = "; " + error.failure().message;
            const bool again = error.code() == ErrorCode::transient && limit.allows(retry, since);
            if (!again || !limit.backoff().wait(retry + 1, give_up)) return Outcome::unknown;
        } catch (...) {
            return Outcome::unknown;
        }
    }
}

void SlotState::commit(const std::stop_token& give_up) {
    try {
        const Stopwatch stopwatch(account_.timing.commit);
        slot_->commit();
    } catch (const Error& error) {
        if (error.code() != ErrorCode::in_doubt) throw;
        // The first slot's transaction may hold the sink's own work.
        const bool empty = account_.uncommitted == 0 && account_.positions.empty() && account_.transaction == nullptr;
        std::string why;
        Outcome outcome = empty && index_ > 0 ? Outcome::committed : resolve(give_up, why);
        if (empty && outcome == Outcome::unknown) outcome = Outcome::committed;
        if (outcome == Outcome::not_committed) {
            throw Error(ErrorCode::transient, error.failure().message + ", and the transaction was rolled back");
        }
        if (outcome == Outcome::unknown) {
            close_account(outcome);
            Failure failure = error.failure();
            failure.message += why;
            throw Error(std::move(failure));
        }
    }
    close_account(Outcome::committed);
}

void SlotState::close_account(Outcome outcome) {
    Account account = std::exchange(account_, {});
    if (open_.exchange(false)) --job_->open_slots();
    last_result_ = {.outcome = outcome, .timing = account.timing};
    if (outcome == Outcome::not_committed) {
        job_->rejects().found_again(account.reject_marks);
        // The run goes on, and the source either hands these rows out again or gives them up.
        if (account.transaction != nullptr)
            job_->update([&](Report& report) { report.rows_uncommitted -= account.uncommitted; });
        return;
    }
    job_->rejects().settle(account.reject_marks, outcome);
    last_result_.rows_loaded = account.uncommitted - account.skipped;
    last_result_.rows_rejected = account.source_rejects;
    last_result_.rows_skipped = account.skipped;
    job_->update([&](Report& report) {
        report.rows_uncommitted -= account.uncommitted;
        report.rows_skipped += account.skipped;
        report.rows_rejected += account.source_rejects;
        (outcome == Outcome::committed ? report.rows_loaded : report.rows_unknown) +=
            account.uncommitted - account.skipped;
        if (outcome == Outcome::committed && !account.earliest.empty()) ++report.commits;
        if (outcome != Outcome::committed || account.has_changes || account.transaction != nullptr) return;
        report.rows_inserted += last_result_.rows_loaded - account.counts.updated - account.counts.unchanged;
        report.rows_updated += account.counts.updated;
        report.rows_unchanged += account.counts.unchanged;
        report.rows_deleted += account.counts.deleted;
    });
    if (outcome == Outcome::committed && !account.earliest.empty()) job_->controls().add_timing(account.timing);
    job_->add_committed(account.positions, account.rows_without_position, account.shares);
    ++commits_;
    for (Ack& ack : account.acks) ack.settle(outcome);
}

void SlotState::abort() noexcept {  // NOLINT(bugprone-exception-escape): only out of memory
    slot_->abort();
    close_account(Outcome::not_committed);
}

bool SlotState::is_due(const std::map<std::size_t, ChunkOrder>& requested) const {
    if (account_.is_partial) return false;
    const JobOptions& options = job_->options();
    if (options.commit_every > 0 && account_.taken >= options.commit_every) return true;
    const JobSettings settings = job_->controls().settings();
    if (settings.interval.count() > 0 && Clock::now() - began_ >= settings.interval) return true;
    if (job_->commits_early() && settings.paused) return true;
    // A slot that has had no rows would otherwise keep its locks for as long as the source runs.
    if (account_.earliest.empty()) return !requested.empty();
    return std::ranges::any_of(requested, [&](const auto& request) {
        const auto earliest = account_.earliest.find(request.first);
        return earliest != account_.earliest.end() && earliest->second <= request.second;
    });
}

}  // namespace headrace
