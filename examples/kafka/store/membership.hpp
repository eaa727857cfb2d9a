#pragma once

#include <chrono>
#include <cstdint>
#include <headrace/database.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <set>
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
    std::vector<Partition> partitions{};
};

struct Position {
    ReadPosition place{};
    Memory memory{};
};

/// How a partition stands, for people.
struct Gauge {
    Partition partition{};
    std::int64_t oldest = -1;
    std::int64_t end = -1;
    std::int64_t next_to_read = -1;
    std::int64_t next_to_apply = -1;
    auto operator<=>(const Gauge&) const = default;
};

/// One process's part in one consumer, as the database knows it. Any thread may use it.
///
/// Only its rare calls leave a transaction open between two round trips, so a frozen process seldom holds a lock here.
class Membership {
public:
    struct Holding {
        std::int64_t next_offset = -1;
        std::int64_t epoch = 0;
        bool is_taken = false;  ///< By another member, which is alive.
        bool is_own = false;
    };
    struct Assignment {
        bool is_current = false;        ///< The consumer is still started, and as it was defined.
        bool has_begun = false;         ///< The setting start_from has been applied.
        bool has_foreign_keys = false;  ///< Anywhere among the users' tables.
        std::map<std::string, std::string> topic_ids;
        std::set<std::string> topics_shown;  ///< In the status view.
        std::size_t members = 0;
        std::size_t rank = 0;
        std::map<Partition, Holding> partitions;
    };

    Membership(headrace::DatabaseOptions database, const Definition& definition, std::chrono::milliseconds lifetime);

    /// Says that this member is alive.
    [[nodiscard]] Assignment beat(const std::string& trouble);
    void leave();

    [[nodiscard]] bool is_mpp() const { return is_mpp_; }

    /// Stores the ids of the topics that have none, and the partitions that are missing. A negative offset is the
    /// oldest.
    void register_partitions(const Topics& topics, const Offsets& starts);
    /// Has the status view show these topics alone.
    void show_topics(const std::set<std::string>& topics);
    /// Takes those of the partitions whose epochs are still as the roll has them.
    [[nodiscard]] Lease claim(const Assignment& assignment, const std::vector<Partition>& partitions);
    /// Passes over those whose rows are locked, since waiting would stop the beat.
    void release(const std::vector<Partition>& partitions);
    /// Lacks the partitions that have been taken over.
    [[nodiscard]] std::vector<Position> positions(const Lease& lease);
    void show(const std::vector<Gauge>& gauges);
    /// Does nothing if the consumer has changed, or if the lease no longer holds.
    void fall_asleep(const MessageFailure& failed_message, std::int64_t epoch);
    /// Its quoted name.
    [[nodiscard]] std::string prepare_dead_letters(const std::string& table);

private:
    std::vector<headrace::Record> query(const std::string& sql, const std::vector<std::string>& parameters);

    std::mutex mutex_;
    headrace::Database database_;
    bool is_mpp_;
    Definition definition_;
    std::string consumer_;
    std::string generation_;
    std::string lifetime_;
    std::string id_;
};

}  // namespace kafka
