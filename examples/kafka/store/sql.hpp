#pragma once

// All statements on the consumers' tables must suit Greenplum 6 too, which has no ON CONFLICT, no operator that changes
// jsonb, and takes one write in a statement.

#include <functional>
#include <headrace/database.hpp>
#include <map>
#include <string>
#include <vector>

namespace kafka {

/// One value of each item, as an array parameter.
template <class Items, class Text>
[[nodiscard]] std::string array_of(const Items& items, Text text_of) {
    std::vector<std::string> texts;
    for (const auto& item : items) {
        if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(std::invoke(text_of, item))>>) {
            texts.push_back(std::to_string(std::invoke(text_of, item)));
        } else {
            texts.emplace_back(std::invoke(text_of, item));
        }
    }
    return headrace::Database::array(texts);
}

/// These two parameters stand for a list of partitions.
template <class Items, class PartitionOf>
[[nodiscard]] std::string topics_of(const Items& items, PartitionOf partition_of) {
    return array_of(items, [&](const auto& item) { return std::invoke(partition_of, item).topic; });
}

template <class Items, class PartitionOf>
[[nodiscard]] std::string numbers_of(const Items& items, PartitionOf partition_of) {
    return array_of(items, [&](const auto& item) { return std::invoke(partition_of, item).number; });
}

/// As the parameter of json_object().
[[nodiscard]] inline std::string pairs_of(const std::map<std::string, std::string>& values) {
    std::vector<std::string> texts;
    for (const auto& [name, value] : values) texts.insert(texts.end(), {name, value});
    return headrace::Database::array(texts);
}

/// The lease under which the transactions of one epoch work. A new owner of their partitions revokes it.
[[nodiscard]] inline std::string lease_name(std::int64_t epoch) {
    return "headrace-kafka epoch " + std::to_string(epoch);
}

}  // namespace kafka
