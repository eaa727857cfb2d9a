#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "headrace/sink.hpp"
#include "postgres/load/transaction_fate.hpp"
#include "postgres/refresh/shadow_tables.hpp"

namespace headrace::pg {

/// One attempt at loading the first target by way of shadows.
///
/// A transaction of its own, the guard, holds the live table from start to end. The slots fill the shadows, and their
/// commits show nothing to anyone. Only the guard's commit, which holds the switch, counts as the load's.
/// The sink calls it from one thread. Its slots may be used from any.
class ShadowLoad {
public:
    /// With `keeps_lock`, the guard holds writers off from one attempt to the next.
    ShadowLoad(SinkState& sink, bool keeps_lock) : sink_(&sink), keeps_lock_(keeps_lock) {}
    ShadowLoad(const ShadowLoad&) = delete;
    ShadowLoad& operator=(const ShadowLoad&) = delete;
    ~ShadowLoad() { release(); }

    /// Locks the table, and makes the shadows on `connection`. Returns why that cannot be done, as a clause, or
    /// nothing.
    [[nodiscard]] std::string begin(Connection& connection, TargetState& target, bool can_restart);
    /// Makes the slot that the engine sees from one that writes to the shadows.
    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext context,
                                                  const std::function<std::unique_ptr<Slot>(SlotContext)>& make);
    /// Does everything up to the commit, once all slots have prepared.
    void finish();
    /// Undoes what the guard has not committed, and leaves it to the WriterLock if it is to be kept.
    void release() noexcept;

    [[nodiscard]] const std::vector<std::int32_t>& numbers() const { return numbers_; }
    /// Whether the table has new statistics.
    [[nodiscard]] bool has_analyzed() const { return has_swapped_ && !live_->partitioned; }

private:
    class ShadowSlot;

    void open_guard();
    [[nodiscard]] std::string lock_live_table(const TargetState& target, bool can_restart);
    [[nodiscard]] std::string prepare_and_switch(RowCounts& counts);
    void make_visible_to_old_snapshots(Connection& connection);
    [[nodiscard]] std::uint64_t count_live_rows();
    [[nodiscard]] RowCounts reconcile_with_shadows(const std::string& why);
    void commit();
    [[nodiscard]] Outcome resolve();

    SinkState* sink_;
    bool keeps_lock_;
    Clock::time_point began_ = Clock::now();
    std::unique_ptr<Connection> guard_;
    TransactionFate fate_;
    std::shared_ptr<const Table> live_;
    std::optional<ShadowTables> shadows_;
    std::vector<std::int32_t> numbers_;
    bool has_swapped_ = false;

    std::mutex mutex_;  ///< Guards the rest.
    std::vector<ShadowSlot*> slots_;
    std::vector<Checkpoint> positions_;
    bool is_finished_ = false;
    bool has_sent_commit_ = false;
    std::exception_ptr commit_failure_;
    std::optional<Outcome> outcome_;
};

}  // namespace headrace::pg
