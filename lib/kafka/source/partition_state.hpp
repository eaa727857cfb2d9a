#pragma once

#include <cstdint>
#include <string>

#include "headrace/kafka/client.hpp"
#include "headrace/kafka/note.hpp"
#include "headrace/source.hpp"

namespace headrace::kafka {

/// All that is needed to go on reading one partition. Labels store it, so its form as a checkpoint must stay readable.
struct PartitionState {
    ReadPosition next{};
    std::string topic_id{};
    /// How many partitions the topic had when they could last be read in any order. 0 until that is known.
    std::int32_t ordered_partitions = 0;
    Memory memory{};

    [[nodiscard]] Checkpoint checkpoint() const;
    /// Throws if it is not one of a Kafka source.
    [[nodiscard]] static PartitionState from(const Checkpoint& checkpoint);
};

}  // namespace headrace::kafka
