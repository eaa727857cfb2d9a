#include "engine/graph/transaction_runner.hpp"

#include <algorithm>
#include <utility>

namespace headrace {

void TransactionRunner::run(LaneRoute route) {
    route.inlets.begin()->second = this;
    Stage stage(std::move(route), *control_, [&](Lane& lane, std::size_t number) { serve(lane, number, stage); });
    const auto apply_settings = [&](const JobSettings& settings) {
        job_->update([&](Report& report) { report.slots = settings.slots; });
        stage.grow(std::min(busy_ + 1, settings.slots));
        source_->apply_settings(settings);
    };
    job_->controls().set_driver({.apply_settings = apply_settings,
                                 .describe = [&](JobStatus& status) { source_->describe(status); },
                                 .log = log_});
    stage.wait();
    // The job's handle may outlive the source.
    job_->controls().set_driver({.describe = [last = job_->controls().status()](JobStatus& status) {
        status.rows_received = last.rows_received;
        status.bytes_loaded = last.bytes_loaded;
    }});
}

void TransactionRunner::serve(Lane& lane, std::size_t number, Stage& stage) {
    SlotState& state = *(slots_.at(number) = std::make_unique<SlotState>(*job_, number, log_));
    while (true) {
        const std::unique_ptr<Transaction> transaction = source_->next_transaction(control_->reading());
        if (!transaction) return;
        // One lane more than are busy stands ready.
        stage.grow(std::min(++busy_ + 1, job_->parallel()));
        const Clock::time_point began = job_->controls().begin_work();
        Transaction::Result result;
        try {
            carry_out(*transaction, lane, state);
        } catch (...) {
            result.error = current_error(job_->name());
            result.outcome = result.error->code() == ErrorCode::in_doubt ? Outcome::unknown : Outcome::not_committed;
            state.abort();
        }
        result.timing = state.last_timing();
        --busy_;
        transaction->end(result);
        job_->controls().end_work(began, result.error ? 0 : state.last_rows());
        if (result.error) lane.start_afresh();
    }
}

void TransactionRunner::carry_out(Transaction& transaction, Lane& lane, SlotState& state) {
    state.begin(transaction);
    while (std::optional<Chunk> chunk = state.read(transaction))
        lane.carry({.batches = std::move(chunk->batches), .rejects = std::move(chunk->rejects)});
    lane.finish();
    state.prepare();
    state.commit(control_->writing());
}

void TransactionRunner::deliver(Sender& from, ChunkInFlight in_flight) {
    if (!in_flight.has_rows()) return;
    SlotState& state = *slots_.at(from.lane);
    state.take_rejects(in_flight);
    state.write(in_flight);
}

}  // namespace headrace
