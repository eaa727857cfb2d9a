#include "kafka/running/parent_waits.hpp"

#include <algorithm>

namespace kafka {
namespace {

using Basis = SourcePosition::Basis;

constexpr std::chrono::milliseconds round_period{500};
/// Enough for a try of each partition alone, of all together, and of all together in a large batch.
constexpr unsigned rounds_without_order = 5;
constexpr unsigned failures_before_large_batch = 2;
/// A message that fails again and again is not retried after every commit of the others.
constexpr unsigned eager_retries = 2;
constexpr std::chrono::seconds hurried_patience{2};
constexpr std::chrono::seconds unremarkable_wait{5};

std::chrono::milliseconds age_of(std::int64_t timestamp) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::floor<std::chrono::milliseconds>(now) - std::chrono::milliseconds(timestamp);
}

}  // namespace

bool ParentWaits::is_over(const Wait& wait, const Delivery& message) const {
    const Basis basis = reader_->position(message).basis;
    if (wait.fruitless < (basis == Basis::log ? 1 : rounds_without_order)) return false;
    const auto waited = std::chrono::steady_clock::now() - wait.since;
    if (is_hurried_ && waited >= hurried_patience) return true;
    // A snapshot sends one table after the other, so the parent may be hours behind, until the log begins.
    if (basis == Basis::snapshot && !reader_->has_logged_change()) return false;
    // Without positions, only the producer's silence shows that no parent is to come.
    if (basis == Basis::timestamp) return age_of(reader_->newest_timestamp()) >= patience_;
    return waited >= patience_ || (basis == Basis::log && age_of(message.timestamp) >= patience_);
}

bool ParentWaits::hold(const MessageFailure& failure, const Delivery& message, std::uint64_t progress) {
    const std::scoped_lock lock(mutex_);
    last_failure_ = std::chrono::steady_clock::now();
    Wait& wait = waits_[failure.partition];
    if (wait.offset != failure.offset) {
        wait = {.offset = failure.offset, .since = last_failure_, .is_due = true, .words = describe(failure)};
    } else {
        wait.fruitless = wait.progress == progress ? wait.fruitless + 1 : 0;
    }
    wait.progress = progress;
    ++wait.failures;
    if (is_over(wait, message)) {
        waits_.erase(failure.partition);
        return false;
    }
    wait.is_held = true;
    reader_->hold(failure.partition);
    return true;
}

/// Rounds take turns: tables that refer to each other pass only together, and one that fails can take others with it.
void ParentWaits::retry(std::uint64_t progress) {
    const std::scoped_lock lock(mutex_);
    // What was released and has not failed again has been committed.
    std::erase_if(waits_, [](const auto& entry) { return !entry.second.is_held; });
    const bool is_new_round = !waits_.empty() && std::chrono::steady_clock::now() - last_failure_ > round_period &&
                              std::ranges::none_of(waits_, [](const auto& entry) { return entry.second.is_due; });
    const bool releases_all = is_new_round && ++rounds_ % 2 == 0;
    for (auto& [partition, wait] : waits_)
        wait.is_due |= is_new_round || (wait.progress != progress && wait.failures <= eager_retries);
    for (auto& [partition, wait] : waits_) {
        if (!wait.is_due) continue;
        wait.is_due = wait.is_held = false;
        reader_->release(partition);
        if (!releases_all) return;
    }
}

bool ParentWaits::needs_large_batch() const {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(waits_, [](const auto& entry) {
        return !entry.second.is_held && entry.second.fruitless >= failures_before_large_batch;
    });
}

std::string ParentWaits::trouble() const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [partition, wait] : waits_) {
        if (last_failure_ - wait.since > unremarkable_wait)
            return "waiting for another topic's changes to resolve this: " + wait.words;
    }
    return {};
}

}  // namespace kafka
