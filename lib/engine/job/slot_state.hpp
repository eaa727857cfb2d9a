#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <vector>

#include "base/waiting.hpp"
#include "engine/job/chunk_in_flight.hpp"
#include "engine/job/job_state.hpp"
#include "headrace/log.hpp"

namespace headrace {

/// One slot, and the account of its open transaction. Its pool calls it from one thread at a time.
class SlotState {
public:
    SlotState(JobState& job, std::size_t index, Log log);
    SlotState(const SlotState&) = delete;
    SlotState& operator=(const SlotState&) = delete;
    ~SlotState();

    void begin(bool extra);
    /// The transaction hears of its own rejects, and the job counts them only if it commits.
    void begin(const Transaction& transaction);
    [[nodiscard]] std::optional<Chunk> read(const Transaction& transaction, const std::stop_token& stop);
    void write(ChunkInFlight& chunk);
    void add_share(const Share& share) { account_.shares.push_back(share); }
    /// Counts the rejects that came with a chunk. If this throws, the transaction is still sound.
    void take_rejects(ChunkInFlight& chunk);
    void end_input();
    void prepare();
    /// `give_up` ends the search for a commit in doubt.
    void commit(const std::stop_token& give_up);
    void abort() noexcept;
    void idle() { slot_->idle(); }

    /// Whether the job's options, or a source's request for everything up to some chunk, call for a commit.
    [[nodiscard]] bool is_due(const std::map<std::size_t, ChunkOrder>& requested) const;

    /// What became of the transaction that ended last, without its error.
    [[nodiscard]] const Transaction::Result& last_result() const { return last_result_; }

    // Any thread may read these two.
    [[nodiscard]] bool is_open() const { return open_; }
    [[nodiscard]] std::uint64_t commits() const { return commits_; }

private:
    struct Account {
        std::uint64_t taken = 0;  ///< Every row, whatever became of it.
        std::uint64_t uncommitted = 0;
        std::uint64_t skipped = 0;
        RowCounts counts;
        bool is_partial = false;  ///< As its last chunk was.
        bool has_changes = false;
        std::vector<std::uint64_t> reject_marks;
        Positions positions;
        bool positions_stored = false;
        bool rows_without_position = false;
        std::map<std::size_t, ChunkOrder> earliest;
        std::vector<Share> shares;
        std::vector<Ack> acks;
        const Transaction* transaction = nullptr;
        std::uint64_t source_rejects = 0;
        Timing timing;
    };

    void open(const BeginContext& context);
    void count(std::uint64_t rows);
    void skip(std::uint64_t rows);
    void set_aside(Reject reject);
    void reject_written(Reject reject);
    /// `why` is told what stood in the way, if the outcome stays unknown.
    [[nodiscard]] Outcome resolve(const std::stop_token& give_up, std::string& why);
    void close_account(Outcome outcome);

    JobState* job_;
    std::size_t index_;
    Log log_;
    std::unique_ptr<Slot> slot_;
    Account account_;
    Transaction::Result last_result_;
    Clock::time_point began_;
    std::uint64_t total_ = 0;
    std::atomic<bool> open_ = false;
    std::atomic<std::uint64_t> commits_ = 0;
};

}  // namespace headrace
