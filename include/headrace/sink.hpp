#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/error.hpp"
#include "headrace/log.hpp"
#include "headrace/schema.hpp"
#include "headrace/source.hpp"

namespace headrace {

struct TransactionHooks;

struct BeginContext {
    /// Another slot holds a transaction: do not wait long, but throw ErrorCode::busy.
    bool extra = false;
    const TransactionHooks* hooks = nullptr;  ///< Those of a Transaction. They live until it has ended.
};

/// One writer into a sink, usually one connection. Its Job decides when it commits.
///
/// Calls come from various threads, but never two at once. A transaction is begin(), any number of write(),
/// store() if positions are kept, prepare(), and commit(). After an exception, the next call is abort().
class HEADRACE_API Slot {
public:
    Slot() = default;
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    virtual ~Slot() = default;

    virtual void begin(const BeginContext& /*context*/) {}
    /// Every row counts as loaded, unless it has been reported to the SlotContext by the end of prepare().
    virtual void write(const Batch& batch) = 0;
    /// Hears of a row of the open transaction that was rejected before it got here.
    virtual void left_out(const Reject& /*reject*/) {}
    /// Writes the positions into the open transaction. A split's name follows its source's number and a slash.
    virtual void store(std::span<const Checkpoint> /*checkpoints*/) {}
    /// The input has ended well, so the next commit is the run's last. Not called for a Transaction.
    virtual void end_input() {}
    /// Does everything that can fail, short of committing. May be called more than once.
    virtual void prepare() {}
    /// Throws ErrorCode::in_doubt if it cannot tell whether it committed.
    virtual void commit() {}
    /// Finds out what became of a commit in doubt. If it throws ErrorCode::transient, it is asked again.
    [[nodiscard]] virtual Outcome resolve() { return Outcome::unknown; }
    virtual void abort() noexcept {}
    /// Called about ten times a second while a transaction is open and no rows come.
    virtual void idle() {}
};

struct SlotContext {
    std::size_t index = 0;
    /// Sets a row aside. Throws once there are more than the job allows; let that pass.
    std::function<void(Reject)> reject{};
    /// Accounts for rows that the destination took and dropped.
    std::function<void(std::uint64_t rows)> skip{};
    /// Says that so much of a write() went to converting rows. The rest counts as Timing::copy.
    std::function<void(std::chrono::nanoseconds)> encoded = [](std::chrono::nanoseconds) {};
    /// Says what some of the rows did. A loaded row that is neither updated nor unchanged counts as inserted.
    std::function<void(const RowCounts&)> count = [](const RowCounts&) {};
};

struct SinkContext {
    Log log{};
    std::stop_token stop{};  ///< Requested when the run fails or is cancelled: stop waiting, except in commit().
    std::string label{};
    bool rejects_allowed = false;
    /// The rows come from a TransactionSource. No slot then waits for another, and each is used again after abort().
    bool independent_transactions = false;
    DecisionLog decided = [](const Decision&) {};
    std::function<void(std::string)> phase = [](const std::string&) {};  ///< Sets Report::phase.
};

struct RejectTarget;

struct SinkInfo {
    Schema expected{};                                  ///< Its columns, under the names that the input uses for them.
    KindGuesser guess_kind{};                           ///< Set if it may make columns from the input's schema.
    bool wants_positions = false;                       ///< Slot::store() is to be called also without a label.
    std::function<bool(const Schema&)> takes_binary{};  ///< For SourceContext. It is called before plan().

    // What earlier runs of the label left.
    bool keeps_positions = false;  ///< Only a sink that says so can take a label.
    std::vector<Checkpoint> stored{};
    std::string fingerprint{};        ///< Of the input whose rows are committed.
    bool complete = false;            ///< All of that input is.
    std::uint64_t rows_rejected = 0;  ///< By the transactions that stored those positions.

    FieldFilter uses_fields{};  ///< For SourceContext.

    std::shared_ptr<const RejectTarget> reject_target{};  ///< For the library's own use. Pass it on as it is.
};

struct PlanContext {
    Schema schema{};                ///< Empty if the input is, or if only its batches can tell.
    std::string fingerprint{};      ///< Of a bounded input, under a label.
    std::size_t slots = 1;          ///< How many the job will begin with, if the rules allow.
    bool slots_are_chosen = false;  ///< That number was asked for, and is not a default.
    bool commits_once = false;      ///< The slots commit only at the end.
    bool can_restart = false;       ///< Every source can be read again, so a slot may throw ErrorCode::restart.
    /// Where the sinks of one run may leave something for each other, by a name of their choice. Use it only in plan().
    std::map<std::string, std::shared_ptr<void>>* shared = nullptr;
    std::uint64_t bytes = 0;   ///< The size of the run's inputs, or 0 if that is not known.
    bool is_only_job = false;  ///< No other sink commits with this one.
    /// The rows cannot be loaded again by hand, so it is worth some cost to have Slot::resolve() always know.
    bool must_resolve_commits = false;
};

struct CloseContext {
    Report report{};
    std::optional<Error> error{};  ///< Why the run has failed. Without one, every row has been settled.
    /// For the error's message: names something other than rows that the sink has committed.
    std::function<void(std::string)> also_committed = [](const std::string&) {};
};

/// How rows may be spread over slots without changing the result.
struct SlotRules {
    std::size_t max_slots = 0;  ///< 0 is no limit.
    bool ordered = false;       ///< Rows must come in input order. That means one slot, unless there is a `hash`.
    /// Gives one number a row; only rows with equal numbers need keep their order. Called from several threads.
    std::function<void(const Batch&, std::span<std::uint64_t>)> hash{};
};

/// A destination. It serves one Job, which calls open(), plan(), make_slot() and close() in that order, one at a
/// time, and starts again from open() when it retries.
class HEADRACE_API Sink {
public:
    Sink() = default;
    Sink(const Sink&) = delete;
    Sink& operator=(const Sink&) = delete;
    virtual ~Sink() = default;

    /// What errors and logs call this node.
    [[nodiscard]] virtual std::string name() const { return "sink"; }

    virtual SinkInfo open(const SinkContext& /*context*/) { return {}; }
    /// Hears what is coming, and throws if it does not suit.
    virtual SlotRules plan(const PlanContext& /*context*/) { return {}; }
    [[nodiscard]] virtual std::unique_ptr<Slot> make_slot(SlotContext context) = 0;
    /// Every slot has prepared for the last commit, and none is in use. Throwing rolls them all back.
    virtual void before_commit() {}
    /// Follows before_commit(), once the slots have committed or that has been given up.
    virtual void after_commit() noexcept {}
    /// The next transaction must not rely on what is remembered of the destination. Any thread may call it.
    virtual void refresh() {}
    /// Called once, after the last slot is gone.
    virtual void close(const CloseContext& /*context*/) {}
};

}  // namespace headrace
