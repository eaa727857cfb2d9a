#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>

#include "engine/job/chunk_in_flight.hpp"
#include "engine/job/job_controls.hpp"
#include "engine/job/reject_ledger.hpp"
#include "engine/job/retry_limit.hpp"
#include "headrace/job.hpp"
#include "headrace/transaction.hpp"

namespace headrace {

/// Throws unless a job can have that many.
[[nodiscard]] std::size_t checked_slots(std::size_t slots);

/// Checkpoints by source number and split.
using Positions = std::map<std::string, Checkpoint>;

namespace detail {

/// What a job keeps from one attempt at the run to the next. Any thread may use it.
class JobState {
public:
    /// `transactions` is null unless that is what feeds the job.
    JobState(std::shared_ptr<Sink> sink, JobOptions options, std::shared_ptr<TransactionSource> transactions);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] Sink& sink() const { return *sink_; }
    [[nodiscard]] const JobOptions& options() const { return options_; }
    [[nodiscard]] bool labelled() const { return !options_.label.empty(); }
    [[nodiscard]] bool stores_positions() const { return labelled() || sink_wants_positions_; }
    void set_sink_wants_positions(bool wants) { sink_wants_positions_ = wants; }
    [[nodiscard]] bool has_rejoined_branches() const { return has_rejoined_branches_; }
    void set_has_rejoined_branches(bool has) { has_rejoined_branches_ = has; }
    [[nodiscard]] bool commits_early() const {
        return options_.commit_every > 0 || options_.commit_interval.count() > 0;
    }
    [[nodiscard]] RetryLimit retry_limit() const {
        if (options_.retry_count) return {.count = *options_.retry_count};
        return retry_timeout_.count() > 0 ? RetryLimit{.time = retry_timeout_}
                                          : RetryLimit{.count = RetryLimit::usual_count};
    }
    /// The longest that one of its sources asks for.
    [[nodiscard]] std::chrono::milliseconds retry_timeout() const { return retry_timeout_; }
    void set_retry_timeout(std::chrono::milliseconds time) { retry_timeout_ = time; }
    [[nodiscard]] RejectLedger& rejects() { return rejects_; }

    [[nodiscard]] Report report() const;
    template <class Change>
    void update(Change change) {
        const std::scoped_lock lock(mutex_);
        change(report_);
    }

    [[nodiscard]] Positions committed() const;
    void set_committed(Positions positions);
    void add_committed(const Positions& positions, bool rows_without_position, std::span<const Share> shares);

    /// Where a job has no positions but its input repeats itself exactly, the shares that it has committed tell a
    /// retry what to leave out.
    struct Shares {
        bool are_kept = false;
        std::size_t partitions = 0;  ///< 0 unless rows are spread by key.
        std::set<Share> committed{};
    };
    /// Use it only while no slot is at work.
    [[nodiscard]] Shares& shares() { return shares_; }
    /// Whether a retry could tell the committed rows from the others.
    [[nodiscard]] bool can_resume() const;

    [[nodiscard]] JobControls& controls() { return controls_; }
    [[nodiscard]] std::size_t parallel() const { return controls_.settings().slots; }
    [[nodiscard]] TransactionSource* transactions() const { return transactions_.get(); }
    /// Passes the controls on to that source, and to `also` while there is a run. Between runs, the job can so
    /// still be watched and steered.
    void drive_transactions(JobControls::Driver also = {});
    /// Whether a run of its graph is under way.
    [[nodiscard]] std::atomic<bool>& is_running() { return is_running_; }
    /// How many of its slots are in a transaction.
    [[nodiscard]] std::atomic<int>& open_slots() { return open_slots_; }

private:
    std::shared_ptr<Sink> sink_;
    std::shared_ptr<TransactionSource> transactions_;
    std::string name_;
    JobOptions options_;
    RejectLedger rejects_;
    JobControls controls_;
    std::atomic<int> open_slots_ = 0;
    std::atomic<bool> is_running_ = false;
    std::chrono::milliseconds retry_timeout_{0};
    bool sink_wants_positions_ = false;
    bool has_rejoined_branches_ = false;

    mutable std::mutex mutex_;
    Report report_;
    Positions committed_;
    Shares shares_;
    bool can_resume_ = true;
};

}  // namespace detail

using detail::JobState;

}  // namespace headrace
