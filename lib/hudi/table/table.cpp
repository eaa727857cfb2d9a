#include "hudi/table/table.hpp"

#include <algorithm>

#include "hudi/faults.hpp"

namespace headrace::hudi {

Table::Table(const std::string& location)
    : storage_(location), config_(properties_of(storage_)), timeline_(storage_, config_.layout) {}

const CommitFacts& Table::facts(const Commit& commit) {
    const auto known = facts_.find(commit.instant);
    return known != facts_.end() ? known->second : facts_[commit.instant] = read_commit(storage_, commit.path);
}

const Archive& Table::archive() {
    if (!archive_) archive_ = read_archive(storage_, config_);
    return *archive_;
}

std::optional<TableSchema> Table::schema(const Snapshot& snapshot) {
    const auto parsed = [&](const std::string& text) -> std::optional<TableSchema> {
        const AvroType::Pointer type = parse_avro_schema(text.empty() ? "\"null\"" : text);
        if (type->without_null().members.empty()) return std::nullopt;
        return TableSchema(type->without_null(), config_);
    };
    std::vector<const Commit*> commits;
    for (const auto& [instant, commit] : timeline_.commits) {
        if (snapshot.has(instant)) commits.push_back(&commit);
    }
    std::ranges::sort(commits, std::greater(), &Commit::completed);
    std::ranges::stable_partition(commits, [&](const Commit* commit) { return !facts(*commit).is_upkeep; });
    for (const Commit* commit : commits) {
        if (facts(*commit).tracks_columns_by_id) {
            refuse("the table tracks its columns by id (latest_schema, in the commit " + commit->instant +
                   "), so they may have been renamed or dropped: that is not supported");
        }
        if (auto schema = in_file(commit->path, [&] { return parsed(facts(*commit).schema); })) return schema;
    }
    return in_file("hoodie.table.create.schema", [&] { return parsed(config_.value("table.create.schema")); });
}

std::optional<Commit> Table::commit_after(const std::string& start, std::uint64_t n) {
    std::map<std::string, Commit> commits = timeline_.commits;
    if (start < timeline_.start) {
        for (const auto& [instant, completed] : archive().completions) commits.insert({instant, {.instant = instant}});
    }
    for (auto next = commits.upper_bound(start); next != commits.end(); ++next) {
        if (--n == 0) return next->second;
    }
    return newest_commit();
}

std::optional<Commit> Table::newest_commit() const {
    return timeline_.commits.empty() ? std::nullopt : std::optional(timeline_.commits.rbegin()->second);
}

}  // namespace headrace::hudi
