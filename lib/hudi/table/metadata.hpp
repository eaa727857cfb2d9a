#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "hudi/table/config.hpp"

namespace headrace::hudi {

struct GroupId {
    std::string partition;
    std::string file_id;
    auto operator<=>(const GroupId&) const = default;
};

/// What a commit's file says.
struct CommitFacts {
    struct Write {
        GroupId group;
        std::string name;      ///< Of the file. It may be empty.
        std::string previous;  ///< The instant of the slice that it built on, if that is known.
        bool has_rows = true;
    };

    bool is_blank = false;  ///< The file is empty, so what was written is not known.
    std::vector<Write> writes;
    std::vector<GroupId> replaced;
    std::string schema;
    bool is_upkeep = false;  ///< Such as a compaction, whose schema is the one that it began with.
    bool tracks_columns_by_id = false;
};

/// What the snapshot still needs of the archived timeline.
struct Archive {
    std::map<std::string, std::string> completions;  ///< By instant, of every commit.
    std::set<GroupId> replaced;
};

[[nodiscard]] CommitFacts read_commit(const Storage& storage, const std::string& path);
/// By partition, the names of the files that a clean, or its plan, deletes.
[[nodiscard]] std::multimap<std::string, std::string> read_clean(const Storage& storage, const std::string& path);
[[nodiscard]] Archive read_archive(const Storage& storage, const Config& config);

}  // namespace headrace::hudi
