#include "gateway/table_queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "gateway/reading/request_reader.hpp"
#include "headrace/backoff.hpp"
#include "postgres/load/planning.hpp"

namespace headrace {
namespace {

using std::chrono::milliseconds;

/// So much is worth a transaction of its own at once, as are rows that take the server some time.
constexpr std::size_t ample_bytes = std::size_t{256} << 10;
/// Less waits this share of the interval for the transaction under way. Two small ones cost more than one.
constexpr int interval_shares = 20;
constexpr milliseconds ample_work{5};
constexpr milliseconds statement_time{1};
constexpr std::size_t most_taken = 10'000;
constexpr milliseconds look_period{3};
constexpr milliseconds general_look_period{50};
constexpr std::size_t most_changes = 256;
/// A change to the table that is seen this soon after a request's arrival is taken to have come before it.
constexpr milliseconds prompt_look{250};
constexpr milliseconds stall_time{2000};
constexpr milliseconds after_deadlock{30'000};
constexpr Backoff after_failure_to_open{.first = milliseconds(10), .longest = milliseconds(500)};

bool is_abandoned(const Pending& pending) {
    return pending.request.abandoned.stop_requested();
}

std::size_t size_of(const Pending& pending) {
    return pending.request.reservation->size();
}

}  // namespace

/// For a request that joins those that wait, or leaves them.
void TableQueue::count(const Pending& pending, int sign) {
    const bool was_empty = bytes_ == 0;
    bytes_ += static_cast<std::size_t>(sign) * size_of(pending);
    lines_ += static_cast<std::uint64_t>(sign) * pending.lines;
    if (was_empty != (bytes_ == 0)) pressure_.set(was_empty ? 1 : 0, Clock::now());
}

void TableQueue::push(PendingPtr pending) {
    const std::scoped_lock lock(mutex_);
    if (context_->stop.stop_requested()) return;
    const Clock::time_point now = Clock::now();
    if (waiting_.empty() && open_.empty()) moved_ = now;
    wants_keys_ = wants_keys_ || !pending->request.idempotency_key.empty();
    const bool was_ample = is_ample();
    rows_received_ += pending->lines;
    count(*pending, 1);
    waiting_.push_back(std::move(pending));
    if ((waiting_.size() == 1 || was_ample != is_ample()) && due()) changed_.notify_one();
    if (settings_.paused || now - moved_ > 10 * look_period) context_->early_tick.notify_one();
}

void TableQueue::apply_settings(const JobSettings& settings) {
    const std::scoped_lock lock(mutex_);
    settings_ = settings;
    changed_.notify_all();
}

void TableQueue::describe(JobStatus& status) const {
    const std::scoped_lock lock(mutex_);
    status.max_slots = most_slots();
    status.busy_slots = open_.size();
    status.pressure = pressure_.percent(Clock::now());
    status.rows_received = rows_received_;
    status.rows_waiting = lines_ + lines_taken_;
    status.bytes_loaded = bytes_loaded_;
}

void TableQueue::keep_order() {
    const std::scoped_lock lock(mutex_);
    keeps_order_ = true;
}

void TableQueue::note_traits(const pg::TableTraits& traits) {
    const std::scoped_lock lock(mutex_);
    has_side_effects_ = pg::needs_one_slot(traits);
    has_conflicts_ = has_side_effects_ || !traits.conflict_indexes.empty();
}

std::size_t TableQueue::most_slots() const {
    if (keeps_order_ || (has_side_effects_ && !settings_.slots_are_chosen)) return 1;
    // A table that is stuck leaves connections for the others.
    const std::size_t connections = context_->pool.most_for_rows();
    return std::min(headrace::most_slots,
                    connections - std::min(std::max<std::size_t>(context_->tables, 1) - 1, connections / 2));
}

std::size_t TableQueue::most_at_once() const {
    const bool in_order = has_conflicts_ && !waiting_.empty() && waiting_.front()->sequence;
    return in_order || Clock::now() < one_at_a_time_until_ ? 1 : std::min(settings_.slots, most_slots());
}

std::uint64_t TableQueue::ample_lines() const {
    const double seconds =
        std::chrono::duration<double>(std::max<Clock::duration>(settings_.interval / interval_shares, ample_work))
            .count();
    return static_cast<std::uint64_t>(std::min(seconds / std::max(seconds_a_line_, 1e-12), 1e15)) + 1;
}

bool TableQueue::is_ample() const {
    return bytes_ >= std::min(ample_bytes, context_->options.batch_bytes) || lines_ >= ample_lines();
}

std::optional<Clock::time_point> TableQueue::due() const {
    if (waiting_.empty() || settings_.paused || opener_ != Opener::free || open_.size() >= most_at_once())
        return std::nullopt;
    if (open_.empty() || is_ample()) return not_before_;
    return std::max(not_before_, waiting_.front()->arrived + (Clock::duration(settings_.interval) / interval_shares));
}

std::optional<TableQueue::Opening> TableQueue::open(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    for (std::optional<Clock::time_point> when = due(); !when || *when > Clock::now(); when = due()) {
        const auto changed = [&] { return due() != when; };
        if (when) {
            changed_.wait_until(lock, stop, *when, changed);
        } else {
            changed_.wait(lock, stop, changed);
        }
        if (stop.stop_requested()) return std::nullopt;
    }
    if (stop.stop_requested()) return std::nullopt;
    opener_ = Opener::opening;
    return Opening{.after_rest = std::exchange(at_rest_, false) && !waiting_.back()->layout,
                   .wants_keys = wants_keys_,
                   .oldest = waiting_.front()->arrived,
                   .cancel_handle = *open_.insert(std::make_shared<CancelHandle>()).first};
}

void TableQueue::about_to_lock() {
    const std::scoped_lock lock(mutex_);
    opener_ = Opener::locking;
}

/// The table has this layout, as something that began at `asked` has found.
void TableQueue::bind(const std::shared_ptr<const ColumnOrder>& layout, Clock::time_point asked) {
    const Clock::time_point now = looked_ = Clock::now();
    if (layout_ != layout && (!layout_ || *layout_ != *layout)) {
        if (changes_.size() == most_changes) changes_.pop_front();
        // A transaction that waited for the lock shows that the change has only just been committed.
        if (layout_)
            changes_.push_back(
                {.before = layout_, .last_seen = seen_, .noticed = now, .fresh = opener_ == Opener::locking});
        layout_ = layout;
        asked = now;
    }
    seen_ = std::max(seen_, std::min(asked, now));
    const auto has_layout = [](const PendingPtr& pending) { return pending->layout != nullptr; };
    for (auto each = std::ranges::find_if(waiting_ | std::views::reverse, has_layout).base();
         each != waiting_.end() && (*each)->request.reservation->since() <= seen_; ++each) {
        give_layout(**each);
    }
}

/// That of the time when it began to arrive, which may be long before it joined the queue.
void TableQueue::give_layout(Pending& pending) const {
    if (pending.sequence) {
        if (!pending.sequence->layout) pending.sequence->layout = layout_;
        pending.layout = pending.sequence->layout;
        return;
    }
    const Clock::time_point began = pending.request.reservation->since();
    const auto change = std::ranges::upper_bound(changes_, began, {}, &Change::noticed);
    if (change == changes_.end() || began <= change->last_seen) {
        pending.layout = change == changes_.end() ? layout_ : change->before;
        return;
    }
    pending.layout = change + 1 == changes_.end() ? layout_ : (change + 1)->before;
    if (change->fresh || change->noticed - began > prompt_look) pending.earlier_layout = change->before;
}

void TableQueue::saw(const std::shared_ptr<const ColumnOrder>& layout, Clock::time_point asked) {
    const std::scoped_lock lock(mutex_);
    looked_ = Clock::now();
    asked_ = std::max(asked_, asked);
    if (layout && (changes_.empty() || asked > changes_.back().noticed)) bind(layout, asked);
}

bool TableQueue::wants_look(Clock::time_point now) const {
    const std::scoped_lock lock(mutex_);
    // A transaction that holds the lock keeps the table as it is, and one that has just opened is about to look.
    if (!open_.empty() && opener_ == Opener::free) return false;
    if (now < not_before_ || (opener_ == Opener::opening && now - moved_ < 4 * look_period)) return false;
    if (!waiting_.empty() && !waiting_.back()->layout && now - looked_ >= look_period) return true;
    // A body that is still on its way could be for any table.
    return context_->slow_arrival.load() > std::max(seen_, asked_) &&
           now - looked_ >= general_look_period * context_->tables.load();
}

std::vector<PendingPtr> TableQueue::take(const std::shared_ptr<const ColumnOrder>& layout) {
    const std::scoped_lock lock(mutex_);
    bind(layout, Clock::time_point::max());
    opener_ = Opener::free;
    failures_ = 0;

    // Where rows are slow, each slot takes its share, or the first would take all and the others stand idle.
    const std::uint64_t share = std::max((lines_ + lines_taken_) / most_at_once(), ample_lines());
    std::vector<PendingPtr> taken;
    std::set<std::string_view> keys;
    std::size_t bytes = 0;
    std::uint64_t lines = 0;
    for (std::size_t most = most_taken; !waiting_.empty() && lines < share; waiting_.pop_front()) {
        const Pending& next = *waiting_.front();
        if (settings_.paused && next.arrived > settings_.paused_at) break;
        most = std::min(most, skips_rows_ && has_names(next, *options_) ? 1 : next.batch_limit);
        if (taken.size() >= most || (!taken.empty() && bytes + size_of(next) > context_->options.batch_bytes)) break;
        const std::string& key = next.request.idempotency_key;
        if (!key.empty() && (!context_->keys_ready || !keys.insert(key).second)) break;
        bytes += size_of(next);
        lines += next.lines;
        count(next, -1);
        taken.push_back(std::move(waiting_.front()));
    }
    lines_taken_ += lines;
    may_expire_.insert(taken.begin(), taken.end());
    if (due()) changed_.notify_one();
    return taken;
}

bool TableQueue::seal(const std::vector<PendingPtr>& taken) {
    const std::scoped_lock lock(mutex_);
    // The lock is still held, so the table is as it was.
    bind(layout_, Clock::time_point::max());
    for (const PendingPtr& pending : taken) may_expire_.erase(pending);
    return std::ranges::none_of(taken, [](const PendingPtr& each) { return each->expired || is_abandoned(*each); });
}

void TableQueue::close(const Opening& opening, const std::vector<PendingPtr>& taken, const Ending& ending) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    for (const PendingPtr& pending : taken) {
        may_expire_.erase(pending);
        lines_taken_ -= pending->lines;
    }
    for (const PendingPtr& pending : ending.again | std::views::reverse) {
        if (pending->expired || context_->stop.stop_requested()) continue;
        count(*pending, 1);
        wants_keys_ = wants_keys_ || !pending->request.idempotency_key.empty();
        waiting_.push_front(pending);
    }
    open_.erase(opening.cancel_handle);
    at_rest_ = open_.empty() && waiting_.empty();
    rows_received_ += ending.rows - ending.lines;
    bytes_loaded_ += ending.bytes;
    if (ending.committed) moved_ = now;
    if (ending.lines > 0) {
        // Any statement takes about a millisecond, which is not its rows' doing. A fall is believed sooner than a rise.
        const double seconds = std::max(std::chrono::duration<double>(ending.work - statement_time).count(), 0.0) /
                               static_cast<double>(ending.lines);
        seconds_a_line_ += (seconds - seconds_a_line_) / (seconds < seconds_a_line_ ? 2 : 8);
    }
    if (ending.deadlocked) one_at_a_time_until_ = now + after_deadlock;
    not_before_ = std::max(not_before_, now + ending.rest);
    // Nobody is woken: the lane that calls this is the next to ask for work.
}

unsigned TableQueue::fail_to_open(const Opening& opening) {
    const std::scoped_lock lock(mutex_);
    opener_ = Opener::free;
    open_.erase(opening.cancel_handle);
    at_rest_ = open_.empty();
    not_before_ = Clock::now() + after_failure_to_open.delay(failures_);
    return ++failures_;
}

void TableQueue::note_skipped_rows() {
    const std::scoped_lock lock(mutex_);
    skips_rows_ = true;
}

std::vector<PendingPtr> TableQueue::remove_if(const std::function<bool(const Pending&)>& which) {
    std::vector<PendingPtr> removed;
    std::erase_if(waiting_, [&](const PendingPtr& pending) {
        if (which && !which(*pending)) return false;
        count(*removed.emplace_back(pending), -1);
        return true;
    });
    return removed;
}

PendingPtr TableQueue::find(const std::function<bool(const Pending&)>& which) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(waiting_, [&](const PendingPtr& each) { return which(*each); });
    return found != waiting_.end() ? *found : nullptr;
}

std::vector<PendingPtr> TableQueue::take_out(const std::function<bool(const Pending&)>& which) {
    const std::scoped_lock lock(mutex_);
    std::vector<PendingPtr> taken = remove_if(which);
    // What has gone is no reason to keep the next request waiting, or to prepare for keys.
    if (waiting_.empty()) not_before_ = {};
    wants_keys_ =
        std::ranges::any_of(waiting_, [](const auto& each) { return !each->request.idempotency_key.empty(); });
    return taken;
}

void TableQueue::refuse(const Receipt& receipt, const std::function<bool(const Pending&)>& which) {
    for (const PendingPtr& pending : take_out(which)) pending->answer(receipt);
}

std::size_t TableQueue::cut_off_for_pause(Clock::time_point now) {
    const std::scoped_lock lock(mutex_);
    if (!settings_.paused || now < settings_.cancel_at) return 0;
    return static_cast<std::size_t>(std::ranges::count_if(open_, &CancelHandle::cancel));
}

void TableQueue::expire(Clock::time_point now) {
    const milliseconds timeout = context_->options.request_timeout;
    const auto is_late = [&](const Pending& pending) {
        return is_abandoned(pending) || (timeout.count() > 0 && !pending.sequence && now - pending.arrived >= timeout);
    };
    std::unique_lock lock(mutex_);
    std::vector<PendingPtr> late = remove_if(is_late);
    std::erase_if(may_expire_, [&](const PendingPtr& pending) {
        if (is_late(*pending)) late.emplace_back(pending)->expired = true;
        return pending->expired;
    });
    lock.unlock();
    for (const PendingPtr& pending : late) {
        pending->answer({.status = Receipt::Status::timed_out,
                         .message = is_abandoned(*pending)
                                        ? "the sender closed its connection before the commit, so nothing was loaded"
                                        : fmt::format("the rows could not be loaded within {} ms, and will not be",
                                                      timeout.count())});
    }
}

bool TableQueue::is_idle() const {
    const std::scoped_lock lock(mutex_);
    return waiting_.empty() && open_.empty();
}

bool TableQueue::is_stalled(Clock::time_point now) const {
    const std::scoped_lock lock(mutex_);
    return !waiting_.empty() && now - moved_ > stall_time;
}

void TableQueue::shed(std::size_t bytes) {
    std::size_t kept = 0;
    refuse(full_receipt(),
           [&](const Pending& pending) { return (kept += size_of(pending)) > bytes && !pending.sequence; });
}

}  // namespace headrace
