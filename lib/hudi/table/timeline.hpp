#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/hudi/table_reader.hpp"
#include "hudi/table/storage.hpp"

namespace headrace::hudi {

/// A set of commits, and so one state of the table.
struct Snapshot {
    std::set<std::string, std::less<>> instants{};
    /// What is older than this was archived, and belongs to it too, unless it is `excluded`.
    std::string archived_before{};
    std::set<std::string, std::less<>> excluded{};

    [[nodiscard]] bool has(std::string_view instant) const {
        return instants.contains(instant) || (instant < archived_before && !excluded.contains(instant));
    }
    [[nodiscard]] std::string newest() const { return instants.empty() ? "" : *instants.rbegin(); }
};

/// The active timeline, as one listing saw it.
struct Timeline {
    Timeline(const Storage& storage, int layout);

    /// Every commit up to and including that one, or all.
    [[nodiscard]] Snapshot snapshot(const std::string& until = {}) const;
    /// The snapshot that had these instants when the timeline began at `archived_before`.
    [[nodiscard]] Snapshot earlier(const std::vector<std::string>& instants, const std::string& archived_before) const;

    std::map<std::string, Commit> commits;
    std::set<std::string> pending;
    /// For each clean, the file that lists what it deleted, or is to delete.
    std::map<std::string, std::string> cleans;
    std::string start;  ///< Empty if nothing has been written.
};

}  // namespace headrace::hudi
