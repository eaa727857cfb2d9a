#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <stop_token>
#include <vector>

#include "headrace/hudi/table_reader.hpp"
#include "hudi/table/file_groups.hpp"

namespace headrace::hudi {

/// In this order, so that a unique value is given up before another row takes it.
enum class Step : std::uint8_t { remove, update, insert };
inline constexpr std::array steps{Step::remove, Step::update, Step::insert};

/// A slice, and which of its rows are to be sent.
struct Part {
    enum class Side : std::uint8_t { before, after, both };

    Slice slice{};
    const Snapshot* snapshot = nullptr;
    Side side = Side::after;
    /// Nothing until the rows have been compared. All of them are then inserted.
    std::optional<std::uint64_t> rows{};
    std::array<std::vector<bool>, steps.size()> marks{};  ///< By step and row. Empty if no row is marked.
};

/// What a target needs in order to hold the later snapshot.
struct Differences {
    std::vector<Part> parts{};
    std::uint64_t dropped = 0;  ///< Rows that lost to another with their key.
    bool drops_between_partitions = false;
    Contested contested{std::in_place};
};

[[nodiscard]] inline std::vector<std::string> source_columns(const Mapping& mapping, bool key_only) {
    std::vector<std::string> names;
    for (const Feed& feed : mapping) {
        if (feed.in_key || !key_only) names.push_back(feed.source);
    }
    return names;
}

/// What the rows of a table are read with.
struct Reading {
    const Table* table;
    const TableSchema* schema;
    const Mapping* mapping;
    std::stop_token stop;
};

struct Comparison {
    /// A row that was written again counts as changed, even with the same values.
    bool rewrites_count = false;
    /// Keys that may also stand in groups that are not among the parts.
    const std::set<std::uint64_t>* contested_outside = nullptr;
};

/// Finds the winner of each key before and after, and marks what differs. The parts are in the order of their groups.
/// Gives nothing if a key turns up that is contested outside.
[[nodiscard]] std::optional<Differences> compare(std::vector<Part> parts, const Reading& reading,
                                                 const Comparison& how);

/// For a target that may be keyed more narrowly than the comparison was, as the reading's mapping is. A delete would
/// there take away a row that lives on in another partition, so that row is marked to be sent again.
void resend_survivors(Differences& differences, const Reading& reading);

}  // namespace headrace::hudi
