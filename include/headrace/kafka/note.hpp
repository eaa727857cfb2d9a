#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "headrace/kafka/fault.hpp"
#include "headrace/kafka/table_cache.hpp"

namespace headrace::kafka {

/// What decoding must remember of a partition's earlier messages. It is stored with the offset.
using Memory = std::map<std::string, std::string>;

struct Counts {
    std::uint64_t changes = 0;
    std::uint64_t passed_over = 0;  ///< Tombstones, DDL and what the settings say to skip.
    std::uint64_t duplicates = 0;
    std::uint64_t dead_letters = 0;

    Counts& operator+=(const Counts& more) {
        changes += more.changes;
        passed_over += more.passed_over;
        duplicates += more.duplicates;
        dead_letters += more.dead_letters;
        return *this;
    }
};

/// What some messages of one partition come to, besides rows. It commits with them.
struct Note {
    Partition partition{};
    std::int64_t last_offset = 0;
    std::chrono::system_clock::time_point received{};
    Counts counts{};
    Memory learnt{};
    std::vector<MessageFailure> dead_letters{};
    std::vector<std::shared_ptr<const TargetTable>> tables{};  ///< As they were thought to be.
};

}  // namespace headrace::kafka
