#pragma once

#include <headrace/kafka/moved_keys.hpp>
#include <optional>

#include "kafka/running/sharing.hpp"
#include "kafka/running/topic_watch.hpp"

namespace kafka {

/// A topic that has partitions which the database lacks. Keys may have moved to those, so their older messages go
/// first. The missing partitions mark the topic as being in this state, also for a later run.
class GrowingTopic {
public:
    /// Works out how far the partitions may be read before the missing ones. Gives the number of partitions that the
    /// database should have now, or nothing if it must be asked again. It takes a tenth of a second at most.
    [[nodiscard]] std::optional<std::int32_t> plan(const Address& address, const Membership::Assignment& assignment,
                                                   const TopicWatch::Snapshot& snapshot, const Group& partitions);
    [[nodiscard]] const Offsets& limits() const { return limits_; }

private:
    std::optional<MovedKeySearch> search_;
    Offsets limits_;
    int barriers_passed_ = 0;
};

/// Negative if there is none.
[[nodiscard]] std::int64_t offset_in(const Offsets& offsets, const Partition& partition);

}  // namespace kafka
