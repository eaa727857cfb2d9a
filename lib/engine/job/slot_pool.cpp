#include "engine/job/slot_pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace headrace {
namespace {

constexpr std::chrono::milliseconds idle_period{100};
constexpr std::chrono::seconds retry_period{10};
constexpr int joint_retries = 3;

/// Tells the controls for how long a slot works on a chunk.
class Work {
public:
    Work(JobControls& controls, const ChunkInFlight& chunk) : controls_(&controls), began_(controls.begin_work()) {
        for (const Batch& batch : chunk.batches) rows_ += batch.size();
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
    for (GuardedSlot* guarded : all_slots()) guarded->commit_timer = {};
}

/// A slot that throws is rolled back at once, since the others may be waiting for its locks.
template <class Call>
void SlotPool::use(GuardedSlot& guarded, Call call) {
    if (guarded.broken) throw_cancelled();
    try {
        call();
    } catch (...) {
        const Error error = current_error(job_->name());
        control_->fail(error);
        guarded.broken = true;
        guarded.state.abort();
        throw Error(error);
    }
}

SlotPool::GuardedSlot& SlotPool::guarded(std::size_t index) {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<GuardedSlot>& guarded = slots_.at(index);
    if (!guarded) {
        guarded = in_node(job_->name(), [&] { return std::make_unique<GuardedSlot>(*job_, index, log_); });
        guarded->commit_timer =
            std::jthread([this, &kept = *guarded](const std::stop_token& stop) { run_commit_timer(kept, stop); });
    }
    return *guarded;
}

std::vector<SlotPool::GuardedSlot*> SlotPool::all_slots() {
    const std::scoped_lock lock(mutex_);
    std::vector<GuardedSlot*> made;
    for (const auto& guarded : slots_) {
        if (guarded) made.push_back(guarded.get());
    }
    return made;
}

std::optional<Error> SlotPool::try_begin(GuardedSlot& extra) {
    std::optional<Error> refusal;
    use(extra, [&] {
        try {
            extra.state.begin(true);
        } catch (const Error& error) {
            if (error.code() != ErrorCode::busy && error.code() != ErrorCode::transient) throw;
            extra.state.abort();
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
            GuardedSlot& first = guarded(0);
            const std::scoped_lock lock(first.mutex);
            use(first, [&] { first.state.begin(false); });
        }
        Steps steps;
        for (std::size_t i = 1; i < wanted; ++i) {
            steps.emplace_back([&, i, &extra = guarded(i)] {
                const std::scoped_lock lock(extra.mutex);
                control_->guard(job_->name(), [&] { refusals[i] = try_begin(extra); });
            });
        }
        run_together(steps);
        // A slot may be queued behind DDL that waits for the first slot. Letting go of all lets the DDL pass.
        const auto queued = [](const auto& refusal) { return refusal && refusal->code() == ErrorCode::transient; };
        if (control_->failed() || round == joint_retries || std::ranges::none_of(refusals, queued)) break;
        for (GuardedSlot* each : all_slots()) {
            const std::scoped_lock lock(each->mutex);
            each->state.abort();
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

std::optional<std::size_t> SlotPool::open_slot() {
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        if (slots_[i] && slots_[i]->state.is_open()) return i;
    }
    return std::nullopt;
}

/// A split's uncommitted rows must all be in one transaction, or its position would not describe them.
std::size_t SlotPool::choose(const Sender& from) {
    if (from.slot && guarded(*from.slot).state.commits() == from.slot_commits) return *from.slot;
    const std::scoped_lock lock(mutex_);
    return active_[from.lane % active_.size()];
}

bool SlotPool::has(const std::optional<Checkpoint>& checkpoint) const {
    if (complete_ || !checkpoint) return complete_;
    const auto stored = done_.find(checkpoint->split);
    return stored != done_.end() && checkpoint->offset <= stored->second.offset;
}

void SlotPool::deliver(Sender& from, ChunkInFlight chunk) {
    const JobState::Shares& shares = job_->shares();
    const Share share{.source = chunk.source, .order = chunk.order, .partition = shares.partitions > 0 ? from.lane : 0};
    if (has(chunk.checkpoint) || done_shares_.contains(share)) {
        if (chunk.commit) request_commit(chunk.source, chunk.order);
        return chunk.ack.settle(Outcome::committed);
    }
    if (job_->labelled() && !chunk.checkpoint && chunk.has_rows()) {
        throw Error(ErrorCode::usage,
                    "a job with a label needs a checkpoint on every chunk, and this source gives none");
    }
    if (!chunk.has_rows() && !chunk.checkpoint && !chunk.ack) return;
    const JobControls::LaneInSink in_sink(job_->controls(), control_->reading());

    for (std::size_t index = choose(from);; index = open_slot().value_or(0)) {
        GuardedSlot& chosen = guarded(index);
        const std::scoped_lock lock(chosen.mutex);
        if (!chosen.state.is_open()) {
            if (!chunk.has_rows() && !chunk.checkpoint) return chunk.ack.settle(Outcome::committed);
            if (index == 0 && !open_slot()) {
                use(chosen, [&] { chosen.state.begin(false); });
            } else if (Clock::now() < chosen.unavailable_until.load()) {
                continue;
            } else if (try_begin(chosen)) {
                chosen.unavailable_until = Clock::now() + retry_period;
                continue;
            }
        }
        from.slot = index;
        from.slot_commits = chosen.state.commits();
        const Work work(job_->controls(), chunk);
        if (shares.are_kept) chosen.state.add_share(share);
        use(chosen, [&] { chosen.state.write(chunk); });
        try {
            chosen.state.take_rejects(chunk);
        } catch (...) {
            // While the lock is held, so that no commit timer commits the chunk without its rejects.
            control_->fail(current_error(job_->name()));
            throw;
        }
        if (chunk.commit) request_commit(chunk.source, chunk.order);
        return commit_if_due(chosen);
    }
}

void SlotPool::request_commit(std::size_t source, ChunkOrder through) {
    const std::scoped_lock lock(mutex_);
    requested_[source] = std::max(requested_[source], through);
    ++requests_;
    wake_.notify_all();
}

void SlotPool::commit_if_due(GuardedSlot& guarded) {
    std::unique_lock lock(mutex_);
    const auto requested = requested_;
    lock.unlock();
    if (holding_ || control_->failed() || !guarded.state.is_due(requested)) return;
    use(guarded, [&] {
        guarded.state.prepare();
        job_->rejects().commit();
        guarded.state.commit(cancelled_);
    });
}

/// Looks after a slot while no lane does. Each has a thread, because one slot may block on another.
void SlotPool::run_commit_timer(GuardedSlot& guarded, const std::stop_token& stop) {
    std::uint64_t seen = 0;
    while (true) {
        const auto interval = job_->controls().settings().interval;
        const auto period =
            interval.count() > 0 ? std::clamp(interval / 4, std::chrono::milliseconds(1), idle_period) : idle_period;
        std::unique_lock waiting(mutex_);
        const bool requested = wake_.wait_for(waiting, stop, period, [&] { return requests_ != seen; });
        seen = requests_;
        waiting.unlock();
        if (stop.stop_requested()) return;

        std::unique_lock lock(guarded.mutex, std::try_to_lock);
        if (!lock && requested) lock.lock();
        if (!lock || !guarded.state.is_open()) continue;
        control_->guard(job_->name(), [&] {
            commit_if_due(guarded);
            if (guarded.state.is_open()) use(guarded, [&] { guarded.state.idle(); });
        });
    }
}

void SlotPool::add_steps(Steps& steps, const std::function<void(SlotState&)>& step) {
    for (GuardedSlot* each : all_slots()) {
        steps.emplace_back([this, each, step] {
            const std::scoped_lock lock(each->mutex);
            if (!each->state.is_open() || control_->writing().stop_requested()) return;
            control_->guard(job_->name(), [&] { use(*each, [&] { step(each->state); }); });
        });
    }
}

void SlotPool::add_end_steps(Steps& steps) {
    add_steps(steps, [](SlotState& state) { state.end_input(); });
}

void SlotPool::add_prepare_steps(Steps& steps) {
    add_steps(steps, [](SlotState& state) { state.prepare(); });
}

void SlotPool::before_commit() {
    std::vector<std::unique_lock<std::mutex>> locks;
    for (GuardedSlot* each : all_slots()) locks.emplace_back(each->mutex);
    // A commit timer may just have found its slot broken.
    if (!complete_ && !control_->failed()) control_->guard(job_->name(), [&] { job_->sink().before_commit(); });
}

void SlotPool::add_commit_steps(Steps& steps) {
    add_steps(steps, [this](SlotState& state) { state.commit(cancelled_); });
}

}  // namespace headrace
