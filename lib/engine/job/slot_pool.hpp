#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "engine/job/chunk_in_flight.hpp"
#include "engine/job/control.hpp"
#include "engine/job/job_state.hpp"
#include "engine/job/slot_state.hpp"

namespace headrace {

/// A job's slots during one attempt. A lane writes to its slot itself, so rows change no threads on the way.
class SlotPool final : public Inlet {
public:
    /// A `complete` job has all of its input already, and drops what comes.
    SlotPool(JobState& job, Control& control, std::stop_token cancelled, Log log, bool complete);
    SlotPool(const SlotPool&) = delete;
    SlotPool& operator=(const SlotPool&) = delete;
    ~SlotPool();

    /// Opens a transaction in as many slots as can be had, up to `wanted`, and returns how many.
    std::size_t begin(std::size_t wanted);
    void resize(std::size_t slots);
    /// What earlier attempts and runs have committed.
    [[nodiscard]] const Positions& done() const { return done_; }

    /// Whether that includes the rows up to a checkpoint.
    [[nodiscard]] bool has(const std::optional<Checkpoint>& checkpoint) const;

    void deliver(Sender& from, ChunkInFlight chunk) override;
    void request_commit(std::size_t source, ChunkOrder through);

    /// One step for each open slot, to be run side by side: a slot may be waiting for another.
    using Steps = std::vector<std::function<void()>>;
    void add_end_steps(Steps& steps);
    void add_prepare_steps(Steps& steps);
    void add_commit_steps(Steps& steps);
    /// Calls Sink::before_commit().
    void before_commit();
    /// From here on, slots commit only when they are told to.
    void hold_commits() { holding_ = true; }

private:
    struct GuardedSlot {
        GuardedSlot(JobState& job, std::size_t index, const Log& log) : state(job, index, log) {}
        std::mutex mutex;
        SlotState state;
        bool broken = false;
        std::atomic<Clock::time_point> unavailable_until;
        std::jthread commit_timer;
    };

    GuardedSlot& guarded(std::size_t index);
    [[nodiscard]] std::vector<GuardedSlot*> all_slots();
    [[nodiscard]] std::size_t choose(const Sender& from);
    [[nodiscard]] std::optional<std::size_t> open_slot();
    /// The reason why an extra slot could not begin, or nothing if it did.
    [[nodiscard]] std::optional<Error> try_begin(GuardedSlot& extra);
    void commit_if_due(GuardedSlot& guarded);
    void run_commit_timer(GuardedSlot& guarded, const std::stop_token& stop);
    template <class Call>
    void use(GuardedSlot& guarded, Call call);
    void add_steps(Steps& steps, const std::function<void(SlotState&)>& step);

    JobState* job_;
    Control* control_;
    std::stop_token cancelled_;
    Log log_;
    bool complete_;
    Positions done_;
    std::set<Share> done_shares_;
    std::atomic<bool> holding_ = false;

    std::mutex mutex_;
    std::condition_variable_any wake_;
    std::vector<std::size_t> active_;
    std::map<std::size_t, ChunkOrder> requested_;
    std::uint64_t requests_ = 0;
    std::array<std::unique_ptr<GuardedSlot>, most_slots> slots_;
};

/// Runs each step on a thread of its own, and waits for all. Steps do not throw.
void run_together(const SlotPool::Steps& steps);

}  // namespace headrace
