#include "engine/job/tuner.hpp"

#include <algorithm>
#include <cmath>

namespace headrace {
namespace {

constexpr double saturated_share = 0.7;
constexpr double gain_for_more = 1.07;
constexpr double as_good = 0.96;
/// Many steps that are each about as good must not add up to a loss.
constexpr double near_best = 0.92;
/// A trial that comes this close to its threshold is measured twice.
constexpr double doubt = 0.12;
constexpr double changed_load = 1.5;
constexpr unsigned samples_for_a_change = 3;
constexpr std::chrono::minutes longest_rest{16};

std::size_t in_use(const Tuner::Situation& situation) {
    return std::min(situation.slots, static_cast<std::size_t>(std::lround(situation.sample.busy_slots)));
}

}  // namespace

bool Tuner::is_saturated(const Situation& situation) {
    return situation.sample.busy_slots >= saturated_share * static_cast<double>(situation.slots);
}

std::size_t Tuner::advise(const Situation& situation) {
    if (situation.slots > situation.most_slots) {
        *this = {};
        return situation.most_slots;
    }
    if (trial_) return judge(situation);
    if (resting_until_ && goes_on_resting(situation)) return situation.slots;
    rate_ = situation.sample.rows_a_second;
    best_rate_ = std::max(best_rate_, rate_);
    return try_next(situation);
}

std::size_t Tuner::judge(const Situation& situation) {
    const bool more = situation.slots > trial_->from;
    const double wanted = more ? gain_for_more * rate_ : std::max(as_good * rate_, near_best * best_rate_);
    const double measured = situation.sample.rows_a_second;
    if (!trial_->first_rate && measured < wanted && measured > (1 - doubt) * wanted) {
        trial_->first_rate = measured;
        return situation.slots;
    }
    const double rate = (measured + trial_->first_rate.value_or(measured)) / 2;
    const std::size_t from = trial_->from;
    trial_.reset();
    if (rate < wanted) {
        (more ? tried_more_ : tried_fewer_) = true;
        return from;
    }
    // The way back is known to be no better.
    (more ? tried_fewer_ : tried_more_) = true;
    next_rest_ = Tuner().next_rest_;
    rate_ = rate;
    best_rate_ = std::max(best_rate_, rate);
    return try_next(situation);
}

std::size_t Tuner::try_next(const Situation& situation) {
    const bool wants_more = !tried_more_ && is_saturated(situation) && situation.slots < situation.most_slots;
    const std::size_t used = in_use(situation);
    if (wants_more && situation.may_add) {
        trial_ = {.from = situation.slots};
        return std::min(2 * situation.slots, situation.most_slots);
    }
    // Slots that the load never reaches can go without a trial.
    if (used > 0 && situation.slots > 4 * used) return 2 * used;
    if (!tried_fewer_ && used > 1) {
        trial_ = {.from = situation.slots};
        return (used + 1) / 2;
    }
    // While only the high-water mark is in the way, it stays ready.
    if (wants_more) return situation.slots;
    resting_until_ = situation.now + next_rest_;
    next_rest_ = std::min<Clock::duration>(2 * next_rest_, longest_rest);
    rested_saturated_ = is_saturated(situation);
    odd_samples_ = 0;
    return situation.slots;
}

bool Tuner::goes_on_resting(const Situation& situation) {
    const double rate = situation.sample.rows_a_second;
    const bool odd = rate > changed_load * rate_ || rate < rate_ / changed_load ||
                     (!tried_more_ && !rested_saturated_ && is_saturated(situation));
    odd_samples_ = odd ? odd_samples_ + 1 : 0;
    // A search that had too little load to try anything need not wait to be sure.
    const unsigned needed = tried_more_ || tried_fewer_ ? samples_for_a_change : 1;
    if (odd_samples_ < needed && situation.now < *resting_until_) return true;
    const Clock::duration rest = odd_samples_ < needed ? next_rest_ : Tuner().next_rest_;
    *this = {};
    next_rest_ = rest;
    return false;
}

}  // namespace headrace
