#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>

#include "engine/graph/stage.hpp"
#include "engine/job/job_state.hpp"
#include "engine/job/slot_state.hpp"
#include "engine/job/transaction.hpp"

namespace headrace {

/// Takes the place of a SlotPool in a job that runs errands. Each lane has a slot of its own, and lanes are
/// started as they are needed.
class TransactionRunner final : public Inlet {
public:
    TransactionRunner(TransactionSource& source, JobState& job, Control& control, Log log)
        : source_(&source), job_(&job), control_(&control), log_(std::move(log)) {}

    /// Runs errands along the route until the run is stopped.
    void run(LaneRoute route);
    void deliver(Sender& from, ChunkInFlight in_flight) override;

private:
    void serve(Lane& lane, std::size_t number, Stage& stage);
    void carry_out(Transaction& transaction, Lane& lane, SlotState& state);

    TransactionSource* source_;
    JobState* job_;
    Control* control_;
    Log log_;
    std::atomic<std::size_t> busy_ = 0;
    std::array<std::unique_ptr<SlotState>, most_slots> slots_;
};

}  // namespace headrace
