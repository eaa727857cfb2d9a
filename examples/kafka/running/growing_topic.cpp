#include "kafka/running/growing_topic.hpp"

#include <algorithm>

namespace kafka {
namespace {

/// It is short, since the lease must be renewed in between.
constexpr std::chrono::milliseconds search_time{100};

}  // namespace

std::int64_t offset_in(const Offsets& offsets, const Partition& partition) {
    const auto found = offsets.find(partition);
    return found != offsets.end() ? found->second : -1;
}

std::optional<std::int32_t> GrowingTopic::plan(const Address& address, const Membership::Assignment& assignment,
                                               const TopicWatch::Snapshot& snapshot, const Group& partitions) {
    const std::string& topic = partitions.front().topic;
    const std::int32_t count = snapshot.topics.value().at(topic).partitions;
    const auto is_known = [&](const Partition& partition) { return assignment.partitions.contains(partition); };
    const auto next_in = [&](const Partition& partition) {
        return std::max(is_known(partition) ? assignment.partitions.at(partition).next_offset : -1,
                        offset_in(snapshot.oldest, partition));
    };
    Offsets ends(snapshot.ends.lower_bound({topic, 0}), snapshot.ends.lower_bound({topic, count}));
    if (!search_ || search_->ends().size() != ends.size()) {
        Offsets from;
        for (const Partition& partition : partitions) from[partition] = next_in(partition);
        search_.emplace(address, std::move(from), std::move(ends), std::ranges::any_of(partitions, is_known));
    }
    if (!search_->advance(search_time)) return std::nullopt;

    const bool has_barrier = search_->has_barrier(barriers_passed_);
    limits_ = has_barrier ? search_->barrier() : Offsets();
    // Without one, the old partitions go first, for the sake of messages that have no key.
    for (const Partition& partition : partitions) {
        if (is_known(partition))
            limits_.try_emplace(partition, has_barrier ? 0 : offset_in(search_->ends(), partition));
    }
    if (std::ranges::any_of(limits_, [&](const auto& limit) { return next_in(limit.first) < limit.second; }))
        return limits_.rbegin()->first.number + 1;
    if (!has_barrier) return count;
    ++barriers_passed_;
    search_.reset();
    return std::nullopt;
}

}  // namespace kafka
