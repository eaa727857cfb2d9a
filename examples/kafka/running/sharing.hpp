#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "kafka/store/membership.hpp"

namespace kafka {

using Group = std::vector<Partition>;

/// The partitions that this member should load now, in one group for each connection. Every member works out the
/// same shares, and takes a partition only once its last owner has let go or died.
[[nodiscard]] inline std::vector<Group> share_of(const Membership::Assignment& assignment, const Group& partitions,
                                                 std::size_t consumer, std::size_t connections) {
    std::vector<Group> groups(connections);
    std::size_t own = 0;
    for (std::size_t i = 0; i < partitions.size(); ++i) {
        // The consumer's number spreads topics of one partition over the workers.
        if ((i + consumer) % assignment.members != assignment.rank) continue;
        Group& group = groups[own++ % connections];
        if (!assignment.partitions.at(partitions[i]).is_taken) group.push_back(partitions[i]);
    }
    std::erase(groups, Group());
    return groups;
}

/// The same for partitions that must be loaded together: one member takes all, and the others stand by.
[[nodiscard]] inline std::vector<Group> all_or_none(const Membership::Assignment& assignment, const Group& partitions,
                                                    std::size_t consumer) {
    const auto is_taken = [&](const Partition& partition) { return assignment.partitions.at(partition).is_taken; };
    if (partitions.empty() || consumer % assignment.members != assignment.rank ||
        std::ranges::any_of(partitions, is_taken))
        return {};
    return {partitions};
}

}  // namespace kafka
