#pragma once

#include <list>
#include <optional>
#include <stop_token>

#include "headrace/hudi/table_reader.hpp"
#include "hudi/plan/comparison.hpp"

namespace headrace::hudi {

/// What a TableReader has read so far. Plans point into it, so it never moves, and `earlier` only grows.
struct TableReader::State {
    State(const std::string& location, std::string last_instant, std::stop_token stop_token);

    // These two read their files at the first call.
    [[nodiscard]] const std::optional<TableSchema>& schema();
    [[nodiscard]] FileGroups& groups();
    [[nodiscard]] Reading reading(const Mapping& mapping);
    /// The slices that have files, in the order of their groups.
    [[nodiscard]] std::vector<Part> all_parts();

    [[nodiscard]] Plan whole(const PlanRequest& request, std::string why);
    [[nodiscard]] Plan changes(const PlanRequest& request, const Snapshot& before, const Contested& contested);
    [[nodiscard]] Plan plan_of(const PlanRequest& request, Differences differences) const;

    Table table;
    std::string until;
    Snapshot snapshot;
    std::stop_token stop;
    std::list<Snapshot> earlier;

private:
    bool has_read_schema_ = false;
    std::optional<TableSchema> schema_;
    std::optional<FileGroups> groups_;
};

/// The key's columns, and those of the partition or else its folder. Without `may_be_null`, they suit a primary key.
[[nodiscard]] std::vector<std::string> key_with_partition(const TableFacts& facts, const std::vector<Part>& parts,
                                                          bool may_be_null);

}  // namespace headrace::hudi
