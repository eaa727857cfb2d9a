#include "engine/graph/errand_desk.hpp"

#include <algorithm>
#include <utility>

namespace headrace {

void ErrandDesk::run(LaneRoute route) {
    route.inlets.begin()->second = this;
    Stage stage(std::move(route), *control_, [&](Lane& lane, std::size_t number) { serve(lane, number, stage); });
    const auto steer = [&](const Steering& steering) {
        job_->update([&](Report& report) { report.slots = steering.slots; });
        stage.grow(std::min(busy_ + 1, steering.slots));
        source_->steer(steering);
    };
    job_->controls().set_driver(
        {.steer = steer, .describe = [&](JobStatus& status) { source_->describe(status); }, .log = log_});
    stage.wait();
    // The job's handle may outlive the source.
    job_->controls().set_driver({.describe = [last = job_->controls().status()](JobStatus& status) {
        status.rows_received = last.rows_received;
        status.bytes_loaded = last.bytes_loaded;
    }});
}

void ErrandDesk::serve(Lane& lane, std::size_t number, Stage& stage) {
    Seat& seat = *(seats_.at(number) = std::make_unique<Seat>(*job_, number, log_));
    while (true) {
        const std::unique_ptr<Errand> errand = source_->next_errand(control_->reading());
        if (!errand) return;
        // One lane more than are busy stands ready.
        stage.grow(std::min(++busy_ + 1, job_->parallel()));
        const Clock::time_point began = job_->controls().begin_work();
        Errand::Result result;
        try {
            carry_out(*errand, lane, seat);
        } catch (...) {
            result.error = current_error(job_->name());
            result.outcome = result.error->code() == ErrorCode::in_doubt ? Outcome::unknown : Outcome::not_committed;
            seat.abort();
        }
        result.timing = seat.last_timing();
        --busy_;
        errand->end(result);
        job_->controls().end_work(began, result.error ? 0 : seat.last_rows());
        if (result.error) lane.start_afresh();
    }
}

void ErrandDesk::carry_out(Errand& errand, Lane& lane, Seat& seat) {
    seat.begin(errand);
    while (std::optional<Chunk> chunk = seat.read(errand))
        lane.carry({.batches = std::move(chunk->batches), .rejects = std::move(chunk->rejects)});
    lane.finish();
    seat.prepare();
    seat.commit(control_->writing());
}

void ErrandDesk::deliver(Sender& from, Parcel parcel) {
    if (!parcel.has_rows()) return;
    Seat& seat = *seats_.at(from.lane);
    seat.take_rejects(parcel);
    seat.write(parcel);
}

}  // namespace headrace
