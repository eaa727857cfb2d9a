#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "headrace/kafka/client.hpp"

namespace headrace::kafka {

/// Reads a backlog for keys that have moved from one partition to another, as most do when a topic gains partitions.
///
/// Kafka does not record when that was. The first message of a key in its new partition shows it by its timestamp, and
/// all that is older must be applied before that message is. Use it from one thread.
class MovedKeySearch {
public:
    /// It reads each partition of one topic from its offset in `from` to that in `ends`. If the topic is not
    /// `known_to_have_grown`, it stops as soon as the oldest keys lie where a usual partitioner would put them today.
    MovedKeySearch(const Address& address, Offsets from, Offsets ends, bool known_to_have_grown);

    /// Reads on for that long, and returns whether it has finished. Throws ErrorCode::transient.
    [[nodiscard]] bool advance(std::chrono::milliseconds time);
    /// The offsets up to which partitions must be applied before any is read further. Empty if no key has moved.
    [[nodiscard]] const Offsets& barrier() const { return barrier_; }
    /// Whether that is one to keep to, after so many others. Keys that leave the last partition, or that keep moving,
    /// are not placed by their hash, and have no order to keep.
    [[nodiscard]] bool has_barrier(int passed) const {
        return !barrier_.empty() && barrier_.rbegin()->first < from_.rbegin()->first && passed < 16;
    }
    [[nodiscard]] const Offsets& ends() const { return ends_; }

private:
    /// One key's messages in one partition.
    struct Span {
        std::int64_t first_time = 0;
        std::int64_t last_time = 0;
        std::int64_t last_offset = 0;
    };

    void take(const Delivery& delivery);
    void compare_with_partitioners(const Delivery& message);
    [[nodiscard]] bool may_have_grown() const;
    void find_barrier();

    std::optional<Client> client_;  ///< Until it has finished.
    Offsets from_;
    Offsets ends_;
    std::map<Partition, std::size_t> unfinished_;  ///< How many messages of each have been read.
    bool known_to_have_grown_;
    std::array<bool, 3> partitioner_fits_{true, true, true};
    std::map<std::pair<std::size_t, std::int32_t>, Span> spans_;  ///< By the key's hash, and the partition.
    Offsets barrier_;
};

}  // namespace headrace::kafka
