#include "hudi/table/file_groups.hpp"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "base/strings.hpp"
#include "hudi/faults.hpp"

namespace headrace::hudi {
namespace {

constexpr int most_folder_depth = 64;

/// Gives the file id too, unless the name is no data file's.
std::optional<std::string> parse_name(DataFile& file) {
    const std::string& name = file.name;
    if (name.ends_with(".crc") || name.ends_with("cdc")) return std::nullopt;
    file.is_log = name.starts_with('.');
    const std::size_t end = file.is_log ? name.rfind(".log.") : name.rfind('.');
    const std::size_t start = end == std::string::npos ? end : name.rfind('_', end);
    if (start == std::string::npos || start < 2) return std::nullopt;
    file.instant = name.substr(start + 1, end - start - 1);
    if (!is_digits(file.instant)) return std::nullopt;
    if (file.is_log) {
        std::from_chars(name.data() + end + std::string_view(".log.").size(), name.data() + name.size(), file.version);
        return name.substr(1, start - 1);
    }
    const std::string extension = name.substr(end);
    const bool is_base =
        extension == ".parquet" || extension == ".orc" || extension == ".hfile" || extension == ".lance";
    return is_base ? std::optional(name.substr(0, name.rfind('_', start - 1))) : std::nullopt;
}

[[noreturn]] void gone(const GroupId& id, const std::string& what) {
    throw Cleaned("the cleaner, or something else, has removed " + what + " of the file group " +
                  path_in(id.partition, id.file_id));
}

}  // namespace

std::uint64_t Slice::bytes() const {
    std::uint64_t sum = base ? base->size : 0;
    for (const DataFile& log : logs) sum += log.size;
    return sum;
}

FileGroups::FileGroups(Table& table) : table_(&table) {
    for (const auto& [instant, commit] : table.timeline().commits) {
        const CommitFacts& facts = table.facts(commit);
        for (const GroupId& id : facts.replaced) groups_[id].replaced_by.insert(instant);
        for (const CommitFacts::Write& write : facts.writes) {
            DataFile named{.name = write.name};
            const GroupId id{write.group.partition, parse_name(named).value_or(write.group.file_id)};
            groups_[id].writes.emplace(instant, write.previous);
            if (DataFile* file = add_file(id.partition, write.name)) {
                file->is_in_stats = true;
                if (write.has_rows) file->written_by.insert(instant);
            }
        }
    }
}

DataFile* FileGroups::add_file(const std::string& partition, const std::string& name) {
    DataFile file{.name = name};
    const std::optional<std::string> id = parse_name(file);
    return id ? &groups_[{partition, *id}].files.try_emplace(name, std::move(file)).first->second : nullptr;
}

void FileGroups::list(const std::string& folder, bool and_below, int depth) {
    if (!and_below && listed_.contains(folder)) return;
    if (depth > most_folder_depth) refuse("the table's folders are nested more than 64 deep");
    const std::vector<Storage::Entry> entries = table_->storage().list(folder);
    const auto has = [&](std::string_view start) {
        return std::ranges::any_of(entries, [&](const Storage::Entry& entry) { return entry.name.starts_with(start); });
    };
    if (depth > 0 && std::ranges::find(entries, ".hoodie", &Storage::Entry::name) != entries.end()) return;
    const bool takes_files = (!and_below || has(".hoodie_partition_metadata")) && listed_.insert(folder).second;
    for (const Storage::Entry& entry : entries) {
        if (entry.is_folder) {
            if (and_below && entry.name != ".hoodie") list(path_in(folder, entry.name), true, depth + 1);
        } else if (DataFile* file = takes_files ? add_file(folder, entry.name) : nullptr) {
            file->exists = true;
            file->size = entry.size;
        }
    }
}

std::set<GroupId> FileGroups::changed(const Snapshot& before, const Snapshot& after) const {
    const auto differs = [&](const std::string& instant) { return before.has(instant) != after.has(instant); };
    std::set<GroupId> ids;
    for (const auto& [id, group] : groups_) {
        if (std::ranges::any_of(group.replaced_by, differs) ||
            std::ranges::any_of(group.writes, [&](const auto& write) { return differs(write.first); }))
            ids.insert(id);
    }
    return ids;
}

std::set<GroupId> FileGroups::all() {
    list("", true);
    std::set<GroupId> ids;
    for (const auto& [id, group] : groups_) {
        // What an archived commit replaced may lie there still, if the cleaner is off or a savepoint holds it.
        const bool is_recent = !group.writes.empty() && group.writes.rbegin()->first >= table_->timeline().start;
        if (is_recent || !table_->archive().replaced.contains(id)) ids.insert(id);
    }
    return ids;
}

void FileGroups::add_cleaned(const std::string& since) {
    const std::map<std::string, std::string>& cleans = table_->timeline().cleans;
    for (auto clean = cleans.lower_bound(since); clean != cleans.end(); ++clean) {
        if (!cleans_read_.insert(clean->first).second) continue;
        for (const auto& [partition, name] : read_clean(table_->storage(), clean->second)) add_file(partition, name);
    }
}

bool FileGroups::follows_base(const DataFile& log, const std::string& base, const Snapshot& snapshot) {
    if (table_->config().version < first_of_hudi_1) return log.instant >= base;
    if (!snapshot.has(log.instant)) return false;
    if (log.instant >= base) return true;
    const std::map<std::string, Commit>& active = table_->timeline().commits;
    if (const auto commit = active.find(log.instant); commit != active.end()) return commit->second.completed >= base;
    const auto archived = table_->archive().completions.find(log.instant);
    return archived != table_->archive().completions.end() && archived->second >= base;
}

Slice FileGroups::choose_files(const GroupId& id, const Snapshot& snapshot, bool with_cleaned) {
    const auto counts = [&](const DataFile& file) { return file.exists || file.is_in_stats || with_cleaned; };
    const auto rank = [](const DataFile& file) { return std::tie(file.instant, file.is_in_stats, file.exists); };
    Slice slice{.partition = id.partition};
    for (const auto& [name, file] : groups_[id].files) {
        if (!file.is_log && counts(file) && snapshot.has(file.instant) &&
            (!slice.base || rank(*slice.base) < rank(file)))
            slice.base = file;
    }
    for (const auto& [name, file] : groups_[id].files) {
        if (!file.is_log || !counts(file) || !follows_base(file, slice.base ? slice.base->instant : "", snapshot))
            continue;
        const auto is_in = [&](const std::string& instant) { return snapshot.has(instant); };
        const bool is_needed = file.is_in_stats ? std::ranges::any_of(file.written_by, is_in) : is_in(file.instant);
        if (file.exists || is_needed) slice.logs.push_back(file);
    }
    std::ranges::sort(slice.logs, {}, [](const DataFile& log) { return std::tie(log.instant, log.version, log.name); });
    return slice;
}

Slice FileGroups::slice(const GroupId& id, const Snapshot& snapshot) {
    const Group& group = groups_[id];
    const auto is_in = [&](const std::string& instant) { return snapshot.has(instant); };
    if (std::ranges::any_of(group.replaced_by, is_in)) return {};
    list(id.partition, false);

    // Only what a later commit has outdated can have been cleaned.
    std::set<std::string> later = group.replaced_by;
    for (const auto& [instant, previous] : group.writes) {
        if (!is_in(instant)) later.insert(instant);
    }
    if (!later.empty()) add_cleaned(*later.begin());
    Slice slice = choose_files(id, snapshot, !later.empty());

    if (slice.base && !slice.base->exists) gone(id, "the file " + slice.base->name);
    if (slice.base && !slice.base->name.ends_with(".parquet"))
        refuse("the base file " + path_in(id.partition, slice.base->name) + " is not Parquet: that is not supported");
    std::string newest = slice.base ? slice.base->instant : "";
    for (const DataFile& log : slice.logs) {
        if (!log.exists) gone(id, "the file " + log.name);
        if (!slice.base) newest = std::max(newest, log.instant);
    }
    for (const auto& [instant, previous] : group.writes) {
        const bool is_log_of_slice = std::ranges::find(slice.logs, previous, &DataFile::instant) != slice.logs.end();
        if (!is_in(instant) && previous > newest && is_in(previous) && !is_log_of_slice)
            gone(id, "the slice " + previous);
    }
    if (slice.empty() && !group.replaced_by.empty() && group.writes.empty()) gone(id, "every file");
    return slice;
}

}  // namespace headrace::hudi
