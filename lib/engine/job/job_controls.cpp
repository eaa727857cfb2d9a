#include "engine/job/job_controls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace headrace {

void JobControls::set_driver(Driver driver) {
    const std::scoped_lock turn(turn_);
    driver_ = std::move(driver);
    apply([](JobSettings&) {});
}

void JobControls::change(const std::function<void(JobSettings&)>& edit) {
    const std::scoped_lock turn(turn_);
    apply(edit);
    tuner_ = {};
}

void JobControls::apply(const std::function<void(JobSettings&)>& edit) {
    std::unique_lock lock(mutex_);
    edit(settings_);
    const JobSettings settings = settings_;
    throughput_.restart(Clock::now());
    resumed_.notify_all();
    lock.unlock();
    if (driver_.apply_settings) driver_.apply_settings(settings);
}

JobSettings JobControls::settings() const {
    const std::scoped_lock lock(mutex_);
    return settings_;
}

JobStatus JobControls::status() const {
    const std::scoped_lock turn(turn_);
    return status_in_turn();
}

JobStatus JobControls::status_in_turn() const {
    std::unique_lock lock(mutex_);
    JobStatus status{.slots = settings_.slots,
                     .max_slots = settings_.slots,
                     .busy_slots = throughput_.busy(),
                     .interval = settings_.interval,
                     .paused = settings_.paused,
                     .auto_tune = settings_.auto_tune,
                     .pressure = pressure_.percent(Clock::now()),
                     .high_water_mark = settings_.high_water_mark,
                     .timing = timings_.total()};
    lock.unlock();
    if (driver_.describe) driver_.describe(status);
    return status;
}

Latency JobControls::latency(Clock::duration window) const {
    std::unique_lock lock(mutex_);
    const RecentTimings timings = timings_;
    lock.unlock();
    return timings.since(Clock::now() - window);
}

void JobControls::add_timing(const Timing& timing) {
    const std::scoped_lock lock(mutex_);
    timings_.add(timing, Clock::now());
}

void JobControls::count_lane(int count) {
    lanes_in_sink_ += count;
    pressure_.set(std::min(1.0, lanes_in_sink_ / static_cast<double>(settings_.slots)), Clock::now());
}

JobControls::LaneInSink::LaneInSink(JobControls& controls, const std::stop_token& stop) : controls_(&controls) {
    std::unique_lock lock(controls.mutex_);
    if (controls.settings_.paused) controls.pressure_.set(1, Clock::now());
    const bool resumed = controls.resumed_.wait(lock, stop, [&] { return !controls.settings_.paused; });
    controls.count_lane(resumed ? 1 : 0);
    if (!resumed) throw_cancelled();
}

JobControls::LaneInSink::~LaneInSink() {  // NOLINT(bugprone-exception-escape): the gauge's indexes are in range
    const std::scoped_lock lock(controls_->mutex_);
    controls_->count_lane(-1);
}

bool JobControls::has_lanes_in_sink() const {
    const std::scoped_lock lock(mutex_);
    return lanes_in_sink_ > 0;
}

Clock::time_point JobControls::begin_work() {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    throughput_.enter(now);
    return now;
}

void JobControls::end_work(Clock::time_point began, std::uint64_t rows) {
    std::unique_lock lock(mutex_);
    const std::optional<ThroughputMeter::Sample> sample = throughput_.leave(began, Clock::now(), rows);
    const bool tuning = sample && settings_.auto_tune && !settings_.paused;
    lock.unlock();
    if (tuning) tune(*sample);
}

void JobControls::tune(const ThroughputMeter::Sample& sample) {
    const std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn || !driver_.log) return;
    const JobStatus status = status_in_turn();
    const Tuner::Situation situation{.sample = sample,
                                     .slots = status.slots,
                                     .most_slots = status.max_slots,
                                     .may_add = status.high_water_mark == 0 || status.pressure > status.high_water_mark,
                                     .now = Clock::now()};
    const std::size_t slots = tuner_.advise(situation);
    if (slots == status.slots) return;
    driver_.log(LogLevel::info, fmt::format("{}: auto-tune measured {:.0f} rows/s with {} slots, and goes to {}", name_,
                                            sample.rows_a_second, status.slots, slots));
    apply([&](JobSettings& settings) { settings.slots = slots; });
}

}  // namespace headrace
