#include "engine/job/seat.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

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

Seat::Seat(JobState& job, std::size_t index, Log log)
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
                                      }})) {}

Seat::~Seat() {
    if (open_) abort();
}

void Seat::begin(bool extra) {
    const Stopwatch stopwatch(account_.timing.begin);
    slot_->begin({.extra = extra});
    began_ = Clock::now();
    open_ = true;
    ++job_->open_slots();
}

void Seat::begin(Errand& errand) {
    account_.errand = &errand;
    {
        const Stopwatch stopwatch(account_.timing.begin);
        errand.start(index_);
    }
    dynamic_cast<ErrandSlot&>(*slot_).take_on(errand);
    begin(false);
    account_.timing.queue = errand.waited();
}

std::optional<Chunk> Seat::read(Errand& errand) {
    const Stopwatch stopwatch(account_.timing.encode);
    return errand.next();
}

void Seat::skip(std::uint64_t rows) {
    account_.skipped += rows;
    if (account_.errand != nullptr && rows > 0) account_.errand->skip(rows);
}

void Seat::set_aside(Reject reject) {
    if (account_.errand == nullptr) return account_.reject_marks.push_back(job_->rejects().add(std::move(reject)));
    account_.errand->reject(std::move(reject));
    ++account_.errand_rejects;
}

void Seat::count(std::uint64_t rows) {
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

void Seat::write(Parcel& parcel) {
    if (account_.earliest.empty()) began_ = Clock::now();
    const auto earliest = account_.earliest.try_emplace(parcel.source, parcel.ticket).first;
    earliest->second = std::min(earliest->second, parcel.ticket);
    if (parcel.claim) account_.claims.push_back(std::move(parcel.claim));
    if (parcel.checkpoint) {
        account_.positions[parcel.checkpoint->split] = *parcel.checkpoint;
        for (Checkpoint& state : parcel.states) account_.positions[state.split] = std::move(state);
    } else if (parcel.has_rows()) {
        account_.rows_without_position = true;
    }
    skip(parcel.skipped);
    count(parcel.skipped);
    const Stopwatch stopwatch(account_.timing.copy);
    for (const Batch& batch : parcel.batches) {
        count(batch.size());
        slot_->write(batch);
    }
}

void Seat::take_rejects(Parcel& parcel) {
    std::ranges::stable_sort(parcel.rejects, {}, &Reject::line);
    for (Reject& reject : parcel.rejects) {
        if (account_.errand == nullptr) slot_->left_out(reject);
        set_aside(std::move(reject));
        ++account_.taken;
    }
}

void Seat::reject_written(Reject reject) {
    set_aside(std::move(reject));
    --account_.uncommitted;
    job_->update([](Report& report) { --report.rows_uncommitted; });
}

void Seat::prepare() {
    const Stopwatch stopwatch(account_.timing.copy);
    if (job_->stores_positions() && !std::exchange(account_.positions_stored, true) && !account_.positions.empty()) {
        std::vector<Checkpoint> checkpoints;
        checkpoints.reserve(account_.positions.size());
        for (const auto& [split, checkpoint] : account_.positions) checkpoints.push_back(checkpoint);
        slot_->store(checkpoints);
    }
    slot_->prepare();
}

Outcome Seat::resolve(const std::stop_token& give_up, std::string& why) {
    for (unsigned retry = 0;; ++retry) {
        try {
            return slot_->resolve();
        } catch (const Error& error) {
            why = "; " + error.failure().message;
            const bool again = error.code() == ErrorCode::transient && retry < job_->options().retry_count;
            if (!again || !sleep_for(retry_delay(retry), give_up)) return Outcome::unknown;
        } catch (...) {
            return Outcome::unknown;
        }
    }
}

void Seat::commit(const std::stop_token& give_up) {
    try {
        const Stopwatch stopwatch(account_.timing.commit);
        slot_->commit();
    } catch (const Error& error) {
        if (error.code() != ErrorCode::in_doubt) throw;
        // The first slot's transaction may hold the sink's own work.
        const bool empty = account_.uncommitted == 0 && account_.positions.empty();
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

void Seat::close_account(Outcome outcome) {
    Account account = std::exchange(account_, {});
    if (open_.exchange(false)) --job_->open_slots();
    last_timing_ = account.timing;
    last_rows_ = account.taken;
    if (outcome == Outcome::not_committed) {
        job_->rejects().found_again(account.reject_marks);
        // The run goes on, and the errand's rows are either tried again or refused.
        if (account.errand != nullptr)
            job_->update([&](Report& report) { report.rows_uncommitted -= account.uncommitted; });
        return;
    }
    job_->update([&](Report& report) {
        report.rows_uncommitted -= account.uncommitted;
        report.rows_skipped += account.skipped;
        report.rows_rejected += account.errand_rejects;
        (outcome == Outcome::committed ? report.rows_loaded : report.rows_unknown) +=
            account.uncommitted - account.skipped;
        if (outcome == Outcome::committed && !account.earliest.empty()) ++report.commits;
    });
    if (outcome == Outcome::committed && !account.earliest.empty()) job_->controls().add_timing(account.timing);
    job_->add_committed(account.positions, account.rows_without_position, account.shares);
    ++commits_;
    for (Claim& claim : account.claims) claim.settle(outcome);
}

void Seat::abort() noexcept {  // NOLINT(bugprone-exception-escape): only out of memory
    slot_->abort();
    close_account(Outcome::not_committed);
}

bool Seat::is_due(const std::map<std::size_t, Ticket>& requested) const {
    const JobOptions& options = job_->options();
    if (options.commit_every > 0 && account_.taken >= options.commit_every) return true;
    const Steering steering = job_->controls().steering();
    if (steering.interval.count() > 0 && Clock::now() - began_ >= steering.interval) return true;
    if (job_->commits_early() && steering.paused) return true;
    // A slot that has had no rows would otherwise keep its locks for as long as the source runs.
    if (account_.earliest.empty()) return !requested.empty();
    return std::ranges::any_of(requested, [&](const auto& request) {
        const auto earliest = account_.earliest.find(request.first);
        return earliest != account_.earliest.end() && earliest->second <= request.second;
    });
}

}  // namespace headrace
