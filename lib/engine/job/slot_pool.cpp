#include "engine/job/slot_pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace headrace {
namespace {

constexpr std::chrono::milliseconds idle_period{100};
constexpr std::chrono::seconds shun_period{10};
constexpr int joint_retries = 3;

/// Tells the controls for how long a slot works on a parcel.
class Work {
public:
    Work(JobControls& controls, const Parcel& parcel) : controls_(&controls), began_(controls.begin_work()) {
        for (const Batch& batch : parcel.batches) rows_ += batch.size();
    }
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;
    ~Work() { controls_->end_work(began_, rows_); }  // NOLINT(bugprone-exception-escape): only out of memory

private:
    JobControls* controls_;
    Clock::time_point began_;
    std::uint64_t rows_ = 0;
};

}  // namespace

void run_together(const SlotPool::Steps& steps) {
    std::vector<std::jthread> threads;
    for (std::size_t i = 1; i < steps.size(); ++i) threads.emplace_back(steps[i]);
    if (!steps.empty()) steps.front()();
}

SlotPool::SlotPool(JobState& job, Control& control, std::stop_token cancelled, Log log, bool complete)
    : job_(&job),
      control_(&control),
      cancelled_(std::move(cancelled)),
      log_(std::move(log)),
      complete_(complete),
      done_(job.committed()),
      done_shares_(job.shares().committed) {}

SlotPool::~SlotPool() {
    for (Place* place : places()) place->keeper = {};
}

/// A slot that throws is rolled back at once, since the others may be waiting for its locks.
template <class Call>
void SlotPool::use(Place& place, Call call) {
    if (place.broken) throw_cancelled();
    try {
        call();
    } catch (...) {
        const Error error = current_error(job_->name());
        control_->fail(error);
        place.broken = true;
        place.seat.abort();
        throw Error(error);
    }
}

SlotPool::Place& SlotPool::place(std::size_t index) {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<Place>& place = places_.at(index);
    if (!place) {
        place = in_node(job_->name(), [&] { return std::make_unique<Place>(*job_, index, log_); });
        place->keeper = std::jthread([this, &kept = *place](const std::stop_token& stop) { keep(kept, stop); });
    }
    return *place;
}

std::vector<SlotPool::Place*> SlotPool::places() {
    const std::scoped_lock lock(mutex_);
    std::vector<Place*> made;
    for (const auto& place : places_) {
        if (place) made.push_back(place.get());
    }
    return made;
}

std::optional<Error> SlotPool::try_begin(Place& extra) {
    std::optional<Error> refusal;
    use(extra, [&] {
        try {
            extra.seat.begin(true);
        } catch (const Error& error) {
            if (error.code() != ErrorCode::busy && error.code() != ErrorCode::transient) throw;
            extra.seat.abort();
            refusal = error;
        }
    });
    return refusal;
}

std::size_t SlotPool::begin(std::size_t wanted) {
    if (complete_) return 1;
    std::vector<std::optional<Error>> refusals(wanted);
    for (int round = 0;; ++round) {
        {
            Place& first = place(0);
            const std::scoped_lock lock(first.mutex);
            use(first, [&] { first.seat.begin(false); });
        }
        Steps steps;
        for (std::size_t i = 1; i < wanted; ++i) {
            steps.emplace_back([&, i, &extra = place(i)] {
                const std::scoped_lock lock(extra.mutex);
                control_->guard(job_->name(), [&] { refusals[i] = try_begin(extra); });
            });
        }
        run_together(steps);
        // A slot may be queued behind DDL that waits for the first slot. Letting go of all lets the DDL pass.
        const auto queued = [](const auto& refusal) { return refusal && refusal->code() == ErrorCode::transient; };
        if (control_->failed() || round == joint_retries || std::ranges::none_of(refusals, queued)) break;
        for (Place* each : places()) {
            const std::scoped_lock lock(each->mutex);
            each->seat.abort();
        }
    }

    std::vector<std::size_t> active;
    for (std::size_t i = 0; i < wanted; ++i) {
        if (!refusals[i]) active.push_back(i);
    }
    const auto refused = std::ranges::find_if(refusals, [](const auto& refusal) { return refusal.has_value(); });
    if (refused != refusals.end()) {
        log_(LogLevel::warning, fmt::format("{}: going on with {} of {} slots: {}", job_->name(), active.size(), wanted,
                                            (*refused)->failure().message));  // NOLINT(*-optional-access)
    }
    job_->update([&](Report& report) { report.slots = active.size(); });
    const std::scoped_lock lock(mutex_);
    active_ = active;
    return active.size();
}

void SlotPool::resize(std::size_t slots) {
    job_->update([&](Report& report) { report.slots = slots; });
    const std::scoped_lock lock(mutex_);
    active_.resize(slots);
    std::iota(active_.begin(), active_.end(), std::size_t{0});
}

std::optional<std::size_t> SlotPool::open_seat() {
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < places_.size(); ++i) {
        if (places_[i] && places_[i]->seat.is_open()) return i;
    }
    return std::nullopt;
}

/// A split's uncommitted rows must all be in one transaction, or its position would not describe them.
std::size_t SlotPool::choose(const Sender& from) {
    if (from.seat && place(*from.seat).seat.commits() == from.seat_commits) return *from.seat;
    const std::scoped_lock lock(mutex_);
    return active_[from.lane % active_.size()];
}

bool SlotPool::has(const std::optional<Checkpoint>& checkpoint) const {
    if (complete_ || !checkpoint) return complete_;
    const auto stored = done_.find(checkpoint->split);
    return stored != done_.end() && checkpoint->offset <= stored->second.offset;
}

void SlotPool::deliver(Sender& from, Parcel parcel) {
    const JobState::Shares& shares = job_->shares();
    const Share share{
        .source = parcel.source, .ticket = parcel.ticket, .partition = shares.partitions > 0 ? from.lane : 0};
    if (has(parcel.checkpoint) || done_shares_.contains(share)) {
        if (parcel.commit) request_commit(parcel.source, parcel.ticket);
        return parcel.claim.settle(Outcome::committed);
    }
    if (job_->labelled() && !parcel.checkpoint && parcel.has_rows()) {
        throw Error(ErrorCode::usage,
                    "a job with a label needs a checkpoint on every chunk, and this source gives none");
    }
    if (!parcel.has_rows() && !parcel.checkpoint && !parcel.claim) return;
    const JobControls::Visit visit(job_->controls(), control_->reading());

    for (std::size_t index = choose(from);; index = open_seat().value_or(0)) {
        Place& chosen = place(index);
        const std::scoped_lock lock(chosen.mutex);
        if (!chosen.seat.is_open()) {
            if (!parcel.has_rows() && !parcel.checkpoint) return parcel.claim.settle(Outcome::committed);
            if (index == 0 && !open_seat()) {
                use(chosen, [&] { chosen.seat.begin(false); });
            } else if (Clock::now() < chosen.shunned_until.load()) {
                continue;
            } else if (try_begin(chosen)) {
                chosen.shunned_until = Clock::now() + shun_period;
                continue;
            }
        }
        from.seat = index;
        from.seat_commits = chosen.seat.commits();
        const Work work(job_->controls(), parcel);
        if (shares.are_kept) chosen.seat.add_share(share);
        use(chosen, [&] { chosen.seat.write(parcel); });
        try {
            chosen.seat.take_rejects(parcel);
        } catch (...) {
            // While the lock is held, so that no keeper commits the parcel without its rejects.
            control_->fail(current_error(job_->name()));
            throw;
        }
        if (parcel.commit) request_commit(parcel.source, parcel.ticket);
        return commit_if_due(chosen);
    }
}

void SlotPool::request_commit(std::size_t source, Ticket through) {
    const std::scoped_lock lock(mutex_);
    requested_[source] = std::max(requested_[source], through);
    ++requests_;
    wake_.notify_all();
}

void SlotPool::commit_if_due(Place& place) {
    std::unique_lock lock(mutex_);
    const auto requested = requested_;
    lock.unlock();
    if (holding_ || control_->failed() || !place.seat.is_due(requested)) return;
    use(place, [&] {
        place.seat.prepare();
        job_->rejects().commit();
        place.seat.commit(cancelled_);
    });
}

/// Looks after a slot while no lane does. Each has a thread, because one slot may block on another.
void SlotPool::keep(Place& place, const std::stop_token& stop) {
    std::uint64_t seen = 0;
    while (true) {
        const auto interval = job_->controls().steering().interval;
        const auto period =
            interval.count() > 0 ? std::clamp(interval / 4, std::chrono::milliseconds(1), idle_period) : idle_period;
        std::unique_lock waiting(mutex_);
        const bool requested = wake_.wait_for(waiting, stop, period, [&] { return requests_ != seen; });
        seen = requests_;
        waiting.unlock();
        if (stop.stop_requested()) return;

        std::unique_lock lock(place.mutex, std::try_to_lock);
        if (!lock && requested) lock.lock();
        if (!lock || !place.seat.is_open()) continue;
        control_->guard(job_->name(), [&] {
            commit_if_due(place);
            if (place.seat.is_open()) use(place, [&] { place.seat.idle(); });
        });
    }
}

void SlotPool::add_steps(Steps& steps, const std::function<void(Seat&)>& step) {
    for (Place* each : places()) {
        steps.emplace_back([this, each, step] {
            const std::scoped_lock lock(each->mutex);
            if (!each->seat.is_open() || control_->writing().stop_requested()) return;
            control_->guard(job_->name(), [&] { use(*each, [&] { step(each->seat); }); });
        });
    }
}

void SlotPool::add_prepare_steps(Steps& steps) {
    add_steps(steps, [](Seat& seat) { seat.prepare(); });
}

void SlotPool::before_commit() {
    std::vector<std::unique_lock<std::mutex>> locks;
    for (Place* each : places()) locks.emplace_back(each->mutex);
    // A keeper may just have found its slot broken.
    if (!complete_ && !control_->failed()) control_->guard(job_->name(), [&] { job_->sink().before_commit(); });
}

void SlotPool::add_commit_steps(Steps& steps) {
    add_steps(steps, [this](Seat& seat) { seat.commit(cancelled_); });
}

}  // namespace headrace
