#pragma once

#include <chrono>
#include <cstdint>
#include <headrace/database.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <headrace/kafka/note.hpp>
#include "kafka/library.hpp"
#include "kafka/store/consumers.hpp"

namespace kafka {

/// The right to load some partitions, for as long as their rows have this epoch.
struct Lease {
    std::int64_t consumer = 0;
    std::int64_t epoch = 0;
    std::vector<std::int32_t> partitions{};
};

struct Position {
    ReadPosition place{};
    Memory memory{};
};

/// How a partition stands, for people.
struct Gauge {
    std::int32_t partition = 0;
    std::int64_t oldest = -1;
    std::int64_t end = -1;
    std::int64_t next_to_read = -1;
    std::int64_t next_to_apply = -1;
    bool operator==(const Gauge&) const = default;
};

/// One process's part in one consumer, as the database knows it. Any thread may use it.
///
/// No call leaves a transaction open between two round trips, so a frozen process holds no lock here.
class Membership {
public:
    struct Partition {
        std::int64_t next_offset = -1;
        std::int64_t epoch = 0;
        bool is_taken = false;  ///< By another member, which is alive.
        bool is_own = false;
    };
    struct Assignment {
        bool is_current = false;  ///< The consumer is still started, and as it was defined.
        std::optional<std::string> topic_id;
        std::size_t members = 0;
        std::size_t rank = 0;
        std::map<std::int32_t, Partition> partitions;
    };

    Membership(headrace::DatabaseOptions database, const Definition& definition, std::chrono::milliseconds lifetime);

    /// Says that this member is alive.
    [[nodiscard]] Assignment beat(const std::string& trouble);
    void leave();

    /// Stores the topic's id, if there is none, and those partitions that are missing. A negative offset is the oldest.
    void register_partitions(const std::string& topic_id, const Offsets& starts);
    /// Takes those of the partitions whose epochs are still as the roll has them.
    [[nodiscard]] Lease claim(const Assignment& assignment, const std::vector<std::int32_t>& partitions);
    /// Passes over those whose rows are locked, since waiting would stop the beat.
    void release(const std::vector<std::int32_t>& partitions);
    /// Lacks the partitions that have been taken over.
    [[nodiscard]] std::vector<Position> positions(const Lease& lease);
    void show(const std::vector<Gauge>& gauges);
    /// Does nothing if the consumer has changed, or if the lease no longer holds.
    void fall_asleep(const MessageFailure& failed_message, const std::string& words, std::int64_t epoch);
    /// Its quoted name.
    [[nodiscard]] std::string prepare_dead_letters(const std::string& table);

private:
    std::vector<headrace::Record> query(const std::string& sql, const std::vector<std::string>& parameters);

    std::mutex mutex_;
    headrace::Database database_;
    std::int64_t consumer_number_;
    std::string consumer_;
    std::string generation_;
    std::string lifetime_;
    std::string id_;
};

}  // namespace kafka
