#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <vector>

#include "base/gauge.hpp"
#include "gateway/cancel_handle.hpp"
#include "gateway/context.hpp"
#include "gateway/pending.hpp"
#include "postgres/schema/table.hpp"

namespace headrace {

/// One table's requests: when a transaction begins for them, and which it takes. Any thread may use it.
///
/// A transaction is opened first and filled only once it has the table's lock, and only one waits for that lock at
/// a time. So requests stay here, where they can time out, for as long as DDL holds the table.
class TableQueue {
public:
    TableQueue(GatewayContext& context, const GatewayTable& options) : context_(&context), options_(&options) {}

    void push(PendingPtr pending);
    void apply_settings(const JobSettings& settings);
    void describe(JobStatus& status) const;
    /// From now on, one transaction runs at a time.
    void keep_order();
    /// What decides whether transactions may run side by side.
    void note_traits(const pg::TableTraits& traits);

    // One transaction's calls, in order.
    struct Opening {
        bool after_rest = false;  ///< Nothing is known of what happened to the table lately.
        bool wants_keys = false;
        Clock::time_point oldest{};
        std::shared_ptr<CancelHandle> cancel_handle{};
    };
    /// Waits until a transaction is called for. Nothing once `stop` is requested.
    [[nodiscard]] std::optional<Opening> open(const std::stop_token& stop);
    void about_to_lock();
    [[nodiscard]] std::vector<PendingPtr> take(const std::shared_ptr<const ColumnOrder>& layout);
    /// Stops the requests' timeouts just before COMMIT. Returns false if one has already timed out; the caller must
    /// then roll back.
    [[nodiscard]] bool seal(const std::vector<PendingPtr>& taken);
    struct Ending {
        std::vector<PendingPtr> again{};  ///< They go to the front.
        bool committed = false;
        bool deadlocked = false;
        Clock::duration rest{};   ///< Before the next transaction.
        Clock::duration work{};   ///< The part of its time that grows with its rows.
        std::uint64_t lines = 0;  ///< Of the requests that it loaded, with their rows and bytes.
        std::uint64_t rows = 0;
        std::uint64_t bytes = 0;
    };
    void close(const Opening& opening, const std::vector<PendingPtr>& taken, const Ending& ending);
    /// In place of take() and the rest. Returns how many such failures have come in a row.
    unsigned fail_to_open(const Opening& opening);

    /// Whether requests have come since the table's columns were last seen, and no transaction is about to see them.
    [[nodiscard]] bool wants_look(Clock::time_point now) const;
    /// The table's columns, as a query that began at `asked` saw them without a lock.
    void saw(const std::shared_ptr<const ColumnOrder>& layout, Clock::time_point asked);
    /// From now on, a request that is told its exact counts has a transaction to itself.
    void note_skipped_rows();

    /// The first such request that waits, or null.
    [[nodiscard]] PendingPtr find(const std::function<bool(const Pending&)>& which) const;
    [[nodiscard]] std::vector<PendingPtr> take_out(const std::function<bool(const Pending&)>& which);
    void refuse(const Receipt& receipt, const std::function<bool(const Pending&)>& which = {});
    void expire(Clock::time_point now);
    /// Returns how many transactions have just outlasted a pause's patience.
    std::size_t cut_off_for_pause(Clock::time_point now);
    [[nodiscard]] bool is_idle() const;
    /// Whether requests wait, and none has committed for some time.
    [[nodiscard]] bool is_stalled(Clock::time_point now) const;
    /// Refuses the newest requests until it holds no more than that.
    void shed(std::size_t bytes);

private:
    /// When the next transaction may open, unless it has to wait for something else.
    [[nodiscard]] std::optional<Clock::time_point> due() const;
    [[nodiscard]] std::size_t most_slots() const;
    [[nodiscard]] std::size_t most_at_once() const;
    /// So many lines are worth a transaction of their own.
    [[nodiscard]] std::uint64_t ample_lines() const;
    [[nodiscard]] bool is_ample() const;
    void count(const Pending& pending, int sign);
    void bind(const std::shared_ptr<const ColumnOrder>& layout, Clock::time_point asked);
    void give_layout(Pending& pending) const;
    [[nodiscard]] std::vector<PendingPtr> remove_if(const std::function<bool(const Pending&)>& which);

    GatewayContext* context_;
    const GatewayTable* options_;
    mutable std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<PendingPtr> waiting_;  ///< Those without a layout are the last.
    std::size_t bytes_ = 0;
    std::set<PendingPtr> may_expire_;  ///< Those in transactions.
    JobSettings settings_;

    std::uint64_t lines_ = 0;
    std::uint64_t lines_taken_ = 0;
    std::uint64_t rows_received_ = 0;
    std::uint64_t bytes_loaded_ = 0;
    double seconds_a_line_ = 0;
    Gauge pressure_;

    std::set<std::shared_ptr<CancelHandle>> open_;
    enum class Opener { free, opening, locking } opener_ = Opener::free;
    bool at_rest_ = true;
    bool wants_keys_ = false;
    unsigned failures_ = 0;
    Clock::time_point not_before_;
    Clock::time_point moved_;
    Clock::time_point one_at_a_time_until_;

    std::shared_ptr<const ColumnOrder> layout_;
    struct Change {
        std::shared_ptr<const ColumnOrder> before;
        Clock::time_point last_seen;  ///< It came between these two.
        Clock::time_point noticed;
        bool fresh = false;
    };
    std::deque<Change> changes_;
    Clock::time_point seen_;  ///< The table had its layout until then, at least.
    Clock::time_point looked_;
    Clock::time_point asked_;       ///< When the last look began, even if it found no table.
    bool has_side_effects_ = true;  ///< Until the table has been seen.
    bool has_conflicts_ = true;
    bool skips_rows_ = false;
    bool keeps_order_ = !options_->target.upsert_key.empty();
};

}  // namespace headrace
