#include "headrace/job.hpp"

#include <algorithm>
#include <utility>

#include "base/require.hpp"
#include "base/waiting.hpp"
#include "engine/job/job_state.hpp"

namespace headrace {
namespace {

using std::chrono::milliseconds;

/// So that adding it to a time cannot overflow.
milliseconds within_reason(milliseconds time) {
    return std::clamp<milliseconds>(time, {}, std::chrono::years(10));
}

}  // namespace

Report Job::report() const {
    return state_->report();
}

JobStatus Job::status() const {
    JobStatus status = state_->controls().status();
    if (state_->transactions() != nullptr) return status;
    const Report counts = report();
    status.rows_waiting = counts.rows_uncommitted;
    status.rows_received =
        counts.rows_loaded + counts.rows_rejected + counts.rows_skipped + counts.rows_uncommitted + counts.rows_unknown;
    return status;
}

Latency Job::latency(milliseconds window) const {
    return state_->controls().latency(within_reason(window));
}

void Job::pause(milliseconds patience) {
    state_->controls().change([&](JobSettings& settings) {
        const Clock::time_point now = Clock::now();
        if (!std::exchange(settings.paused, true)) {
            settings.paused_at = now;
            settings.cancel_at = Clock::time_point::max();
        }
        settings.cancel_at = std::min(settings.cancel_at, now + within_reason(patience));
    });
}

bool Job::wait_until_paused(milliseconds time) const {
    for (const Clock::time_point deadline = Clock::now() + within_reason(time);; sleep_for(milliseconds(2), {})) {
        const JobStatus now = status();
        const bool holds_on =
            state_->controls().has_lanes_in_sink() || (state_->commits_early() && state_->open_slots() > 0);
        if (now.paused && now.busy_slots == 0 && !holds_on) return true;
        if (Clock::now() >= deadline) return false;
    }
}

bool Job::resume() {
    if (!state_->controls().settings().paused) return false;
    state_->sink().refresh();
    state_->controls().change([](JobSettings& settings) { settings.paused = false; });
    return true;
}

void Job::resize(std::size_t slots) {
    state_->controls().change([slots = checked_slots(slots)](JobSettings& settings) {
        settings.slots = slots;
        settings.slots_are_chosen = true;
    });
}

void Job::set_interval(milliseconds interval) {
    const bool any = state_->transactions() != nullptr || state_->options().commit_every > 0;
    require(any || state_->commits_early(),
            "this job commits only at the end; give it a `commit_interval` when it is made");
    require(interval.count() >= (any ? 0 : 1), "the interval must be above 0");
    state_->controls().change([&](JobSettings& settings) { settings.interval = within_reason(interval); });
}

void Job::set_auto_tune(bool on) {
    state_->controls().change([&](JobSettings& settings) {
        settings.auto_tune = on;
        settings.slots_are_chosen = settings.slots_are_chosen || on;
    });
}

void Job::set_high_water_mark(double percent) {
    require(percent >= 0 && percent <= 100, "the high-water mark must be from 0 to 100");
    state_->controls().change([&](JobSettings& settings) { settings.high_water_mark = percent; });
}

}  // namespace headrace
