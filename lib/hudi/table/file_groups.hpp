#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hudi/table/table.hpp"

namespace headrace::hudi {

struct DataFile {
    std::string name{};
    std::string instant{};
    bool is_log = false;
    std::uint64_t version = 0;
    std::uint64_t size = 0;
    bool exists = false;  ///< Otherwise only metadata tells of it.
    bool is_in_stats = false;
    std::set<std::string> written_by{};  ///< The commits that put rows into it.
};

/// The files that hold a group's rows in one snapshot.
struct Slice {
    std::string partition{};
    std::optional<DataFile> base{};
    std::vector<DataFile> logs{};  ///< In order.

    [[nodiscard]] bool empty() const { return !base && logs.empty(); }
    [[nodiscard]] std::uint64_t bytes() const;
};

/// The file groups of a table. Partitions are listed as they are needed.
class FileGroups {
public:
    explicit FileGroups(Table& table);

    /// The groups that a commit in just one of the snapshots wrote or replaced.
    [[nodiscard]] std::set<GroupId> changed(const Snapshot& before, const Snapshot& after) const;
    /// Lists the whole table.
    [[nodiscard]] std::set<GroupId> all();
    /// Throws Cleaned if a file of it is gone.
    [[nodiscard]] Slice slice(const GroupId& id, const Snapshot& snapshot);

private:
    struct Group {
        std::map<std::string, DataFile> files;
        std::multimap<std::string, std::string> writes;  ///< From each commit, to the instant that it built on.
        std::set<std::string> replaced_by;
    };

    DataFile* add_file(const std::string& partition, const std::string& name);
    void list(const std::string& folder, bool and_below, int depth = 0);
    void add_cleaned(const std::string& since);
    [[nodiscard]] bool follows_base(const DataFile& log, const std::string& base, const Snapshot& snapshot);
    [[nodiscard]] Slice choose_files(const GroupId& id, const Snapshot& snapshot, bool with_cleaned);

    Table* table_;
    std::map<GroupId, Group> groups_;
    std::set<std::string> listed_;
    std::set<std::string> cleans_read_;
};

}  // namespace headrace::hudi
