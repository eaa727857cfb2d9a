#include "graph/job_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/waiting.hpp"

namespace headrace {
namespace {

std::size_t checked_slots(std::size_t slots) {
    if (slots < 1 || slots > most_slots) {
        throw Error(ErrorCode::usage, fmt::format("a job has from 1 to {} slots, not {}", most_slots, slots));
    }
    return slots;
}

std::size_t default_slots() {
    return std::clamp<std::size_t>(std::thread::hardware_concurrency(), 2, 8);
}

}  // namespace

std::chrono::milliseconds retry_delay(unsigned retry) {
    return std::chrono::milliseconds(500) * (1U << std::min(retry, 4U));
}

JobState::JobState(std::shared_ptr<Sink> sink, JobOptions options)
    : sink_(std::move(sink)),
      name_(sink_->name()),
      options_(std::move(options)),
      rejects_(options_),
      parallel_(options_.parallel == 0 ? default_slots() : checked_slots(options_.parallel)) {}

Report JobState::report() const {
    const std::scoped_lock lock(mutex_);
    Report report = report_;
    report.rows_rejected = rejects_.count();
    return report;
}

Positions JobState::committed() const {
    const std::scoped_lock lock(mutex_);
    return committed_;
}

void JobState::set_committed(Positions positions) {
    const std::scoped_lock lock(mutex_);
    committed_ = std::move(positions);
}

void JobState::add_committed(const Positions& positions, bool rows_without_position) {
    const std::scoped_lock lock(mutex_);
    // A label's sink remembers them.
    if (!labelled()) {
        for (const auto& [split, checkpoint] : positions) committed_[split] = checkpoint;
    }
    can_resume_ = can_resume_ && !rows_without_position;
}

bool JobState::can_resume() const {
    const std::scoped_lock lock(mutex_);
    return can_resume_;
}

void JobState::set_paused(bool paused) {
    const std::scoped_lock lock(mutex_);
    paused_ = paused;
    resumed_.notify_all();
}

bool JobState::paused() const {
    const std::scoped_lock lock(mutex_);
    return paused_;
}

void JobState::wait_while_paused(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!resumed_.wait(lock, stop, [&] { return !paused_; })) throw_cancelled();
}

std::size_t JobState::parallel() const {
    const std::scoped_lock lock(mutex_);
    return parallel_;
}

void JobState::resize(std::size_t slots) {
    const std::scoped_lock resizing(resize_mutex_);
    {
        const std::scoped_lock lock(mutex_);
        parallel_ = checked_slots(slots);
    }
    if (on_resize_) on_resize_(slots);
}

void JobState::on_resize(std::function<void(std::size_t)> listener) {
    const std::scoped_lock resizing(resize_mutex_);
    on_resize_ = std::move(listener);
}

Report Job::report() const {
    return state_->report();
}

void Job::pause() {
    state_->set_paused(true);
}

void Job::resume() {
    state_->set_paused(false);
}

void Job::resize(std::size_t slots) {
    state_->resize(slots);
}

}  // namespace headrace
