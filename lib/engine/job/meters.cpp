#include "engine/job/meters.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace headrace {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t most_timings = 4096;
constexpr std::chrono::seconds longest_kept{60};
constexpr std::chrono::milliseconds adapting_time{300};
constexpr Seconds sample_time{1.7};
constexpr std::array stages{&Timing::queue, &Timing::begin, &Timing::encode, &Timing::copy, &Timing::commit};

}  // namespace

void RecentTimings::add(const Timing& timing, Clock::time_point now) {
    for (const auto stage : stages) total_.*stage += timing.*stage;
    recent_.emplace_back(now, timing);
    while (recent_.size() > most_timings || now - recent_.front().first > longest_kept) recent_.pop_front();
}

Latency RecentTimings::since(Clock::time_point start) const {
    start = std::max(start, Clock::now() - longest_kept);
    Latency latency;
    for (const auto stage : stages) {
        std::vector<std::chrono::nanoseconds> times;
        for (const auto& [when, timing] : recent_) {
            if (when >= start) times.push_back(timing.*stage);
        }
        if (times.empty()) break;
        std::ranges::sort(times);
        const auto percentile = [&](std::size_t rank) { return times[(((rank * times.size()) + 99) / 100) - 1]; };
        latency.transactions = times.size();
        latency.p50.*stage = percentile(50);
        latency.p90.*stage = percentile(90);
        latency.p99.*stage = percentile(99);
    }
    return latency;
}

void ThroughputMeter::advance(Clock::time_point now) {
    if (!window_ || now < window_->counted_until) return;
    window_->slot_seconds += static_cast<double>(busy_) * Seconds(now - window_->counted_until).count();
    window_->counted_until = now;
}

void ThroughputMeter::enter(Clock::time_point now) {
    if (!window_ && now >= not_before_) window_ = Window{.start = now, .counted_until = now};
    advance(now);
    ++busy_;
}

std::optional<ThroughputMeter::Sample> ThroughputMeter::leave(Clock::time_point began, Clock::time_point now,
                                                              std::uint64_t rows) {
    advance(now);
    --busy_;
    if (!window_ || began < window_->start) return std::nullopt;
    window_->finished_seconds += Seconds(now - began).count();
    window_->rows += rows;
    const Seconds elapsed = now - window_->start;
    const double busy_slots = window_->slot_seconds / elapsed.count();
    if (static_cast<double>(++window_->turns) < std::max(2.0, busy_slots) || elapsed < sample_time) return std::nullopt;
    const Sample sample{.rows_a_second = static_cast<double>(window_->rows) / window_->finished_seconds * busy_slots,
                        .busy_slots = busy_slots};
    window_.reset();
    return sample;
}

void ThroughputMeter::restart(Clock::time_point now) {
    window_.reset();
    not_before_ = now + adapting_time;
}

}  // namespace headrace
