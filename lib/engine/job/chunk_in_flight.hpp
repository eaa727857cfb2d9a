#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "headrace/batch.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// A share in a chunk's outcome. The source hears the worst of them once the last is gone, and a share that is
/// dropped unsettled counts as not committed. Each share belongs to one thread at a time.
class Ack {
public:
    Ack() = default;
    explicit Ack(std::function<void(Outcome)> tell) {
        if (tell) receipt_ = std::make_shared<Receipt>(std::move(tell));
    }
    Ack(Ack&&) noexcept = default;
    Ack& operator=(Ack&& other) noexcept {
        receipt_.swap(other.receipt_);
        return *this;
    }
    ~Ack() { settle(Outcome::not_committed); }

    explicit operator bool() const { return receipt_ != nullptr; }

    [[nodiscard]] Ack share() const {
        Ack other;
        other.receipt_ = receipt_;
        return other;
    }

    void settle(Outcome outcome) noexcept {
        if (!receipt_) return;
        Outcome worst = receipt_->worst;
        while (outcome > worst && !receipt_->worst.compare_exchange_weak(worst, outcome)) {
        }
        receipt_.reset();
    }

private:
    struct Receipt {
        explicit Receipt(std::function<void(Outcome)> callback) : tell(std::move(callback)) {}
        ~Receipt() { tell(worst); }
        std::function<void(Outcome)> tell;
        std::atomic<Outcome> worst = Outcome::committed;
    };
    std::shared_ptr<Receipt> receipt_;
};

/// A chunk's place in its source's order.
struct ChunkOrder {
    std::uint64_t split = 0;
    std::uint64_t chunk = 0;
    auto operator<=>(const ChunkOrder&) const = default;
};

/// The rows of one chunk that go to one slot.
struct Share {
    std::size_t source = 0;
    ChunkOrder order{};
    std::size_t partition = 0;  ///< Where rows are spread by key.

    auto operator<=>(const Share&) const = default;
};

/// Rows that will not reach a job, but that it must account for.
struct LeftOut {
    std::vector<Reject> rejects{};
    std::uint64_t skipped = 0;
};

/// What a chunk has become on its way to one job or exchange. It commits as a whole.
struct ChunkInFlight {
    std::vector<Batch> batches{};
    std::vector<Reject> rejects{};
    std::uint64_t skipped = 0;
    /// The same, for just one of the jobs beyond an exchange. A job that has several ways in is told along one.
    std::map<std::size_t, LeftOut> onward{};

    std::size_t source = 0;  ///< The source's number.
    ChunkOrder order{};
    std::optional<Checkpoint> checkpoint{};
    std::vector<Checkpoint> states{};  ///< Of the operators that it has passed, as of that checkpoint.
    bool flush = false;                ///< Operators must let go of what they hold.
    bool commit = false;               ///< Its arrival is its source's request to commit.
    bool is_partial = false;
    Ack ack{};

    [[nodiscard]] bool has_rows() const {
        return !batches.empty() || !rejects.empty() || skipped > 0 || !onward.empty();
    }

    /// The same place in the input, with no rows.
    [[nodiscard]] ChunkInFlight envelope() const {
        return {.source = source,
                .order = order,
                .checkpoint = checkpoint,
                .states = states,
                .flush = flush,
                .commit = commit,
                .is_partial = is_partial,
                .ack = ack.share()};
    }
};

/// One lane's side of its link to one inlet.
struct Sender {
    std::size_t stage = 0;
    std::size_t lane = 0;
    std::optional<std::uint64_t> split{};  ///< The split that it is reading, if it reads a source.

    /// The slot that holds its uncommitted rows, and how many commits that slot had made by then.
    std::optional<std::size_t> slot{};
    std::uint64_t slot_commits = 0;
};

/// Where a lane's chain of operators ends. Several lanes use it at once.
class Inlet {
public:
    /// Blocks while there is no room.
    virtual void deliver(Sender& from, ChunkInFlight chunk) = 0;
    virtual void end_split(const Sender& /*from*/) {}
    /// Every lane of one stage that sends here has ended.
    virtual void end_stage() {}

protected:
    ~Inlet() = default;
};

}  // namespace headrace
