#include "engine/graph/transaction_runner.hpp"

#include <algorithm>
#include <utility>

namespace headrace {

TransactionRunner::TransactionRunner(JobState& job, const SlotRules& rules, Control& control, Log log)
    : job_(&job),
      // A transaction cannot be divided by key, so rows that must keep their order take one slot.
      max_slots_(rules.ordered ? 1 : (rules.max_slots > 0 ? rules.max_slots : most_slots)),
      control_(&control),
      log_(std::move(log)),
      source_name_(job.transactions()->name()) {}

void TransactionRunner::grow(Stage& stage, std::size_t slots) const {
    stage.grow(std::min({busy_ + 1, slots, max_slots_}));
}

void TransactionRunner::run(LaneRoute route) {
    route.inlets.begin()->second = this;
    Stage stage(std::move(route), *control_, [&](Lane& lane, std::size_t number) { serve(lane, number, stage); });
    job_->drive_transactions({.apply_settings = [&](const JobSettings& settings) { grow(stage, settings.slots); },
                              .describe = [&](JobStatus& status) { status.max_slots = max_slots_; },
                              .log = log_});
    stage.wait();
    job_->drive_transactions();
}

void TransactionRunner::serve(Lane& lane, std::size_t number, Stage& stage) {
    SlotState& slot = *(slots_.at(number) = std::make_unique<SlotState>(*job_, number, log_));
    while (true) {
        const std::optional<Transaction> transaction = job_->transactions()->next(control_->reading());
        if (!transaction) return;
        ++busy_;
        grow(stage, job_->parallel());
        const Clock::time_point began = job_->controls().begin_work();
        std::optional<Error> error;
        try {
            carry_out(*transaction, lane, slot);
        } catch (...) {
            error = current_error(job_->name());
        }
        // A commit whose outcome stays unknown has closed its account already.
        const bool is_unknown = error && error->code() == ErrorCode::in_doubt;
        if (error && !is_unknown) slot.abort();
        Transaction::Result result = slot.last_result();
        if (is_unknown) {
            result.outcome = Outcome::unknown;
            slot.abort();
        }
        result.error = error;
        --busy_;
        if (transaction->on_end) transaction->on_end(result);
        job_->controls().end_work(began, error ? 0 : result.rows_loaded + result.rows_rejected + result.rows_skipped);
        if (error) lane.start_afresh();
    }
}

void TransactionRunner::carry_out(const Transaction& transaction, Lane& lane, SlotState& slot) {
    const std::stop_token stop = control_->reading();
    slot.begin(transaction);
    while (std::optional<Chunk> chunk = in_node(source_name_, [&] { return slot.read(transaction, stop); }))
        lane.carry({.batches = std::move(chunk->batches), .rejects = std::move(chunk->rejects)});
    // The rows may have ended only because of the stop, and a part of them must not commit.
    if (stop.stop_requested()) throw_cancelled();
    lane.finish();
    slot.prepare();
    slot.commit(control_->writing());
}

void TransactionRunner::deliver(Sender& from, ChunkInFlight chunk) {
    if (!chunk.has_rows()) return;
    SlotState& slot = *slots_.at(from.lane);
    slot.take_rejects(chunk);
    slot.write(chunk);
}

}  // namespace headrace
