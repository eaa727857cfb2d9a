#pragma once

// Input that comes as requests, whose senders each wait for an answer.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

#include "headrace/job.hpp"
#include "headrace/sink.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// Rows that commit by themselves, at once and in one transaction. They are read only when that has begun, and
/// their failure does not fail the run. One lane makes all the calls.
class Transaction {
public:
    struct Result {
        Outcome outcome = Outcome::committed;
        std::optional<Error> error{};
        Timing timing{};
    };

    Transaction() = default;
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;
    virtual ~Transaction() = default;

    /// Called before the transaction begins.
    virtual void start(std::size_t slot) = 0;
    [[nodiscard]] virtual std::optional<Chunk> next() = 0;
    /// How long its oldest row had waited by start().
    [[nodiscard]] virtual std::chrono::nanoseconds waited() const = 0;

    // These two may throw, which rolls the errand back.
    virtual void reject(Reject reject) = 0;
    virtual void skip(std::uint64_t rows) = 0;

    /// The last call, whatever happened.
    virtual void end(const Result& result) = 0;
};

/// What a job's controls say just now.
struct JobSettings {
    std::size_t slots = 1;
    bool slots_chosen = false;  ///< The number is not a default.
    bool paused = false;
    std::chrono::steady_clock::time_point paused_at{};
    std::chrono::steady_clock::time_point cancel_at{};  ///< While paused: for what is still under way.
    std::chrono::milliseconds interval{0};
    bool auto_tune = false;
    double high_water_mark = 0;
};

/// Feeds one job. It decides how many errands run at once, within the job's steering.
class TransactionSource : public Source {
public:
    [[nodiscard]] Schema schema() const final { return {}; }
    /// Waits for work, and returns null once `stop` is requested. Several lanes call it at once.
    [[nodiscard]] virtual std::unique_ptr<Transaction> next_transaction(const std::stop_token& stop) = 0;
    virtual void apply_settings(const JobSettings& settings) = 0;
    /// Fills in what only it knows: the busy and the most slots, the pressure, and the rows and bytes.
    virtual void describe(JobStatus& status) const = 0;
};

/// A slot that can be used again after abort().
class TransactionSlot : public Slot {
public:
    /// The next transaction is this errand's.
    virtual void take_on(Transaction& transaction) = 0;
};

/// A sink whose slots are TransactionSlots.
class TransactionSink : public Sink {
public:
    /// Any thread may call it.
    virtual void forget_definition() = 0;
};

}  // namespace headrace
