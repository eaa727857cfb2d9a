#pragma once

// Input that comes as units of work, each of which commits or fails by itself, such as requests.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "headrace/api.hpp"
#include "headrace/job.hpp"
#include "headrace/source.hpp"

namespace headrace {

class Database;
namespace detail {
struct LentConnection;
}

/// Statements of your own inside a PostgreSQL sink's transaction. Each hook runs once, on the slot's thread.
/// If one throws, the transaction is rolled back.
struct TransactionHooks {
    std::function<void(Database&)> after_begin{};    ///< Before the first row is read.
    std::function<void(Database&)> after_rows{};     ///< The server has taken every row.
    std::function<void(Database&)> before_commit{};  ///< It has checked the deferred constraints too.

    detail::LentConnection* lent = nullptr;  ///< Only for the library's own use.
};

/// Rows that commit together, in a transaction of their own. One lane calls all of its functions.
struct Transaction {
    struct Result {
        Outcome outcome = Outcome::committed;
        std::optional<Error> error{};  ///< Set unless it committed.
        // These three are 0 if it was rolled back.
        std::uint64_t rows_loaded = 0;
        std::uint64_t rows_rejected = 0;
        std::uint64_t rows_skipped = 0;
        Timing timing{};
    };

    /// Read only once the transaction has begun. Of each chunk, the batches and the rejects are used.
    Split rows{};
    TransactionHooks hooks{};           ///< Each runs after the sink's own hook of that name.
    std::chrono::nanoseconds waited{};  ///< How long its oldest row has been queued, for Timing::queue.

    // These three may throw, which rolls it back.
    std::function<void(std::size_t slot)> on_start{};  ///< Called before it begins.
    std::function<void(Reject)> on_reject{};           ///< Hears of up to JobOptions::max_errors bad rows.
    std::function<void(std::uint64_t rows)> on_skip{};

    /// The last call, whatever happened. It must not throw.
    std::function<void(const Result&)> on_end{};
};

/// Hands out transactions to a Graph that has no other source, and one sink. They run side by side, each on a slot
/// of its own, as far as the sink allows. One that fails is not tried again, and does not end the run.
class HEADRACE_API TransactionSource {
public:
    TransactionSource() = default;
    TransactionSource(const TransactionSource&) = delete;
    TransactionSource& operator=(const TransactionSource&) = delete;
    virtual ~TransactionSource() = default;

    /// What errors and logs call this node.
    [[nodiscard]] virtual std::string name() const { return "transactions"; }
    /// Empty if only the batches can tell.
    [[nodiscard]] virtual Schema schema() const { return {}; }

    /// Waits for work. Returns nothing once the input has ended or `stop` is requested. Several lanes call it at once.
    [[nodiscard]] virtual std::optional<Transaction> next(const std::stop_token& stop) = 0;

    /// Hears how the job's controls stand: at once, and at each change. It is the source that must hold its
    /// transactions back during a pause, and keep to a smaller number of slots.
    virtual void apply_settings(const JobSettings& /*settings*/) {}
    /// Fills in what only it knows, such as the rows that wait.
    virtual void describe(JobStatus& /*status*/) const {}
    /// Called when a run ends, with the reason if it failed.
    virtual void close(const std::optional<Error>& /*error*/) noexcept {}
};

/// A source for threads that each bring a transaction and wait for its result. It serves one run.
class HEADRACE_API TransactionQueue : public TransactionSource {
public:
    /// If the run ends before its turn, the result has the reason.
    [[nodiscard]] virtual Transaction::Result submit(Transaction transaction) = 0;
    /// Ends the input, after what has been submitted.
    virtual void finish() = 0;
};

[[nodiscard]] HEADRACE_API std::shared_ptr<TransactionQueue> transaction_queue();

}  // namespace headrace
