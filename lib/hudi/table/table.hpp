#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "hudi/table/metadata.hpp"
#include "hudi/table/table_schema.hpp"
#include "hudi/table/timeline.hpp"

namespace headrace::hudi {

/// A Hudi table, as it was when this was made. Use it from one thread at a time.
class Table {
public:
    explicit Table(const std::string& location);

    [[nodiscard]] const Storage& storage() const { return storage_; }
    [[nodiscard]] const Config& config() const { return config_; }
    [[nodiscard]] const Timeline& timeline() const { return timeline_; }

    // These two read their files at the first call.
    [[nodiscard]] const CommitFacts& facts(const Commit& commit);
    [[nodiscard]] const Archive& archive();

    /// That of the snapshot's last commit that has one. Nothing if the table has never been given any.
    [[nodiscard]] std::optional<TableSchema> schema(const Snapshot& snapshot);
    /// The n-th commit after `start`, or the newest if there are too few. An archived one has only its instant.
    [[nodiscard]] std::optional<Commit> commit_after(const std::string& start, std::uint64_t n);
    [[nodiscard]] std::optional<Commit> newest_commit() const;

private:
    Storage storage_;
    Config config_;
    Timeline timeline_;
    std::map<std::string, CommitFacts> facts_;
    std::optional<Archive> archive_;
};

}  // namespace headrace::hudi
