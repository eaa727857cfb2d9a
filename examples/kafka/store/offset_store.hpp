#pragma once

#include <deque>
#include <headrace/database.hpp>
#include <headrace/kafka/message_run.hpp>
#include <headrace/source.hpp>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "kafka/store/membership.hpp"

namespace kafka {

/// Everything that commits with the rows of one run of a graph: offsets, counts and dead letters. The decoder's lane
/// adds notes while the slot's thread writes earlier ones, so a mutex guards them.
class OffsetStore {
public:
    struct Heading {
        Lease lease;
        std::string consumer;
        std::string dead_letter_table;  ///< Quoted.
        const Settings* settings;
    };

    OffsetStore(Heading heading, std::span<const Position> positions);

    /// For the next messages that the graph is given.
    [[nodiscard]] headrace::Checkpoint checkpoint_after(const MessageRun& run);

    void add(Note note);
    void begin(headrace::Database& transaction) const;
    /// Throws ErrorCode::transient if the lease has been lost, or a table is not as it was thought to be.
    void write(headrace::Database& transaction, std::span<const headrace::Checkpoint> checkpoints);
    /// What has been written since the last call.
    [[nodiscard]] Counts take_counts();
    /// The tables of the last messages that were decoded.
    [[nodiscard]] std::vector<std::shared_ptr<const TargetTable>> last_tables() const;

private:
    struct Entry {
        ReadPosition place;
        std::int64_t from = -1;
        Note sum{};  ///< If it has learnt anything, that is the whole memory.
    };

    [[nodiscard]] std::vector<Entry> gather(std::span<const headrace::Checkpoint> checkpoints);
    void write_dead_letters(headrace::Database& transaction, std::span<const MessageFailure> letters) const;
    void write_offsets(headrace::Database& transaction, const std::vector<Entry>& entries) const;

    Heading heading_;
    std::map<Partition, Position> stored_;
    mutable std::mutex mutex_;
    std::deque<std::vector<ReadPosition>> ends_;  ///< Of the runs that are not written yet.
    std::uint64_t runs_written_ = 0;
    std::map<Partition, std::deque<Note>> notes_;
    std::vector<std::shared_ptr<const TargetTable>> last_tables_;
    Counts written_;
};

}  // namespace kafka
