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

#include "engine/job/control.hpp"
#include "engine/job/job_state.hpp"
#include "engine/job/parcel.hpp"
#include "engine/job/seat.hpp"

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

    void deliver(Sender& from, Parcel parcel) override;
    void request_commit(std::size_t source, Ticket through);

    /// One step for each open slot, to be run side by side: a slot may be waiting for another.
    using Steps = std::vector<std::function<void()>>;
    void add_prepare_steps(Steps& steps);
    void add_commit_steps(Steps& steps);
    /// Calls Sink::before_commit().
    void before_commit();
    /// From here on, slots commit only when they are told to.
    void hold_commits() { holding_ = true; }

private:
    struct Place {
        Place(JobState& job, std::size_t index, const Log& log) : seat(job, index, log) {}
        std::mutex mutex;
        Seat seat;
        bool broken = false;
        std::atomic<Clock::time_point> shunned_until;
        std::jthread keeper;
    };

    Place& place(std::size_t index);
    [[nodiscard]] std::vector<Place*> places();
    [[nodiscard]] std::size_t choose(const Sender& from);
    [[nodiscard]] std::optional<std::size_t> open_seat();
    /// The reason why an extra slot could not begin, or nothing if it did.
    [[nodiscard]] std::optional<Error> try_begin(Place& extra);
    void commit_if_due(Place& place);
    void keep(Place& place, const std::stop_token& stop);
    template <class Call>
    void use(Place& place, Call call);
    void add_steps(Steps& steps, const std::function<void(Seat&)>& step);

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
    std::map<std::size_t, Ticket> requested_;
    std::uint64_t requests_ = 0;
    std::array<std::unique_ptr<Place>, most_slots> places_;
};

/// Runs each step on a thread of its own, and waits for all. Steps do not throw.
void run_together(const SlotPool::Steps& steps);

}  // namespace headrace
