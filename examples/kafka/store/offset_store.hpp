#pragma once

#include <deque>
#include <headrace/database.hpp>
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
        std::string topic;
        std::string dead_letter_table;  ///< Quoted.
        const Settings* settings;
    };

    OffsetStore(Heading heading, std::span<const Position> positions);

    [[nodiscard]] static headrace::Checkpoint checkpoint_at(const ReadPosition& place);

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
        Note sum{};
    };

    [[nodiscard]] std::vector<Entry> gather(std::span<const headrace::Checkpoint> checkpoints);
    void write_dead_letters(headrace::Database& transaction, std::span<const MessageFailure> letters) const;
    void write_offsets(headrace::Database& transaction, const std::vector<Entry>& entries) const;

    Heading heading_;
    Offsets stored_;
    mutable std::mutex mutex_;
    std::map<std::int32_t, std::deque<Note>> notes_;
    std::vector<std::shared_ptr<const TargetTable>> last_tables_;
    Counts written_;
};

}  // namespace kafka
