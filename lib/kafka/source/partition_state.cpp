#include "kafka/source/partition_state.hpp"

#include <nlohmann/json.hpp>

#include "base/strings.hpp"

namespace headrace::kafka {

Checkpoint PartitionState::checkpoint() const {
    const nlohmann::json state{{"topic", next.partition.topic},
                               {"topic_id", topic_id},
                               {"leader_epoch", next.leader_epoch},
                               {"ordered_partitions", ordered_partitions},
                               {"memory", memory}};
    return {.split = std::to_string(next.partition.number),
            .offset = static_cast<std::uint64_t>(next.offset),
            .state = state.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)};
}

PartitionState PartitionState::from(const Checkpoint& checkpoint) {
    const nlohmann::json state = nlohmann::json::parse(checkpoint.state, nullptr, false);
    if (!is_digits(checkpoint.split) || !state.contains("topic_id")) {
        throw Error(ErrorCode::input, "rows of another input have been loaded under this label",
                    "Use another `label`.");
    }
    return {.next = {{state.at("topic"), std::stoi(checkpoint.split)},
                     static_cast<std::int64_t>(checkpoint.offset),
                     state.at("leader_epoch")},
            .topic_id = state.at("topic_id"),
            .ordered_partitions = state.at("ordered_partitions"),
            .memory = state.at("memory")};
}

}  // namespace headrace::kafka
