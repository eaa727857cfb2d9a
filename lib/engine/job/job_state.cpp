#include "engine/job/job_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/require.hpp"

namespace headrace {
namespace {

/// These mostly wait for the server, and are opened only when they are needed.
constexpr std::size_t transaction_slots = 10;

std::size_t default_slots(bool for_transactions) {
    if (for_transactions) return transaction_slots;
    return std::clamp<std::size_t>(std::thread::hardware_concurrency(), 2, 8);
}

}  // namespace

std::size_t checked_slots(std::size_t slots) {
    if (slots < 1 || slots > most_slots) {
        throw Error(ErrorCode::usage, fmt::format("a job has from 1 to {} slots, not {}", most_slots, slots));
    }
    return slots;
}

JobState::JobState(std::shared_ptr<Sink> sink, JobOptions options, std::shared_ptr<TransactionSource> transactions)
    : sink_(std::move(sink)),
      transactions_(std::move(transactions)),
      name_(sink_->name()),
      options_(std::move(options)),
      rejects_(options_),
      controls_(name_, {.slots = options_.parallel == 0 ? default_slots(transactions_ != nullptr)
                                                        : checked_slots(options_.parallel),
                        .slots_are_chosen = options_.parallel != 0 || options_.auto_tune,
                        .interval = options_.commit_interval,
                        .auto_tune = options_.auto_tune}) {
    if (!transactions_) return;
    require(!labelled() && options_.commit_every == 0 && !options_.on_reject && !options_.reject_sink &&
                !options_.reject_file,
            "each transaction commits by itself and is told of its own bad rows, so the job takes no `label`, "
            "`commit_every`, `on_reject`, `reject_file` or `reject_sink`");
    drive_transactions();
}

Report JobState::report() const {
    const std::scoped_lock lock(mutex_);
    Report report = report_;
    report.rows_rejected += rejects_.count();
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

void JobState::add_committed(const Positions& positions, bool rows_without_position, std::span<const Share> shares) {
    const std::scoped_lock lock(mutex_);
    // A label's sink remembers them.
    if (!labelled()) {
        for (const auto& [split, checkpoint] : positions) committed_[split] = checkpoint;
    }
    shares_.committed.insert(shares.begin(), shares.end());
    can_resume_ = can_resume_ && (!rows_without_position || !shares.empty());
}

bool JobState::can_resume() const {
    const std::scoped_lock lock(mutex_);
    return can_resume_;
}

void JobState::drive_transactions(JobControls::Driver also) {
    const auto apply_settings = [this, apply = std::move(also.apply_settings)](const JobSettings& settings) {
        update([&](Report& report) { report.slots = settings.slots; });
        if (apply) apply(settings);
        transactions_->apply_settings(settings);
    };
    const auto describe = [this, fill_in = std::move(also.describe)](JobStatus& status) {
        if (fill_in) fill_in(status);
        transactions_->describe(status);
    };
    controls_.set_driver({.apply_settings = apply_settings, .describe = describe, .log = std::move(also.log)});
}

}  // namespace headrace
