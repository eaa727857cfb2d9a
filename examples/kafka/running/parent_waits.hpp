#pragma once

#include <chrono>
#include <cstdint>
#include <headrace/kafka/merging_reader.hpp>
#include <map>
#include <mutex>
#include <string>

#include "kafka/library.hpp"

namespace kafka {

/// Decides how long a change that breaks a foreign key waits for the other topics, and when it is tried again.
/// Its partition is held meanwhile. Any thread may call trouble(); the rest is for whoever uses the reader.
class ParentWaits {
public:
    /// With `is_hurried`, nothing more is expected to come.
    ParentWaits(MergingReader& reader, std::chrono::milliseconds patience, bool is_hurried)
        : reader_(&reader), patience_(patience), is_hurried_(is_hurried) {}

    /// Holds the partition of a message that has failed, or returns false if it has waited long enough.
    /// `progress` is any number that rises with each message that commits.
    [[nodiscard]] bool hold(const MessageFailure& failure, const Delivery& message, std::uint64_t progress);
    /// Call when all else that can be applied is committed.
    void retry(std::uint64_t progress);
    /// Whether a message keeps failing that only later ones of its own batch could mend.
    [[nodiscard]] bool needs_large_batch() const;
    /// Says what has been waiting for some time, or nothing.
    [[nodiscard]] std::string trouble() const;

private:
    using Time = std::chrono::steady_clock::time_point;

    struct Wait {
        std::int64_t offset = -1;
        Time since{};
        std::uint64_t progress = 0;  ///< At its last failure.
        unsigned failures = 0;
        unsigned fruitless = 0;  ///< Retries since anything else has committed.
        bool is_held = false;
        bool is_due = false;
        std::string words{};
    };

    [[nodiscard]] bool is_over(const Wait& wait, const Delivery& message) const;

    MergingReader* reader_;
    std::chrono::milliseconds patience_;
    bool is_hurried_;
    mutable std::mutex mutex_;
    std::map<Partition, Wait> waits_;
    Time last_failure_;
    unsigned rounds_ = 0;
};

}  // namespace kafka
