#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include "engine/graph/stage.hpp"
#include "engine/job/job_state.hpp"
#include "engine/job/slot_state.hpp"

namespace headrace {

/// Takes the place of a SlotPool in a job that a TransactionSource feeds. Lanes are started as they are needed.
/// Each has a slot that no other thread touches, so there is nothing to lock.
class TransactionRunner final : public Inlet {
public:
    TransactionRunner(JobState& job, const SlotRules& rules, Control& control, Log log);

    /// Runs transactions along the route until the source ends or the run is stopped.
    void run(LaneRoute route);
    void deliver(Sender& from, ChunkInFlight chunk) override;

private:
    void serve(Lane& lane, std::size_t number, Stage& stage);
    void carry_out(const Transaction& transaction, Lane& lane, SlotState& slot);
    /// Has one lane more than are busy stand ready.
    void grow(Stage& stage, std::size_t slots) const;

    JobState* job_;
    std::size_t max_slots_;
    Control* control_;
    Log log_;
    std::string source_name_;
    std::atomic<std::size_t> busy_ = 0;
    std::array<std::unique_ptr<SlotState>, most_slots> slots_;
};

}  // namespace headrace
