#include "hudi/sync/new_key.hpp"

#include <algorithm>

#include "hudi/format/json.hpp"
#include "hudi/sync/plan.hpp"
#include "hudi/sync/target.hpp"

namespace hudi {
namespace {

/// The partition's own columns if they can be part of a primary key, and otherwise its folder.
std::vector<std::string> partition_key(const Config& config, const TableSchema& schema,
                                       const std::vector<Part>& parts) {
    const bool has_nulls = std::ranges::any_of(parts, [](const Part& part) {
        return part.slice.partition.find("__HIVE_DEFAULT_PARTITION__") != std::string::npos;
    });
    const std::vector<std::string>& fields = config.partition_fields;
    if (!has_nulls && !fields.empty() &&
        std::ranges::all_of(fields, [&](const std::string& name) { return schema.has(name); }))
        return fields;
    if (config.has_meta_fields) return {meta::partition_path};
    return {};
}

}  // namespace

std::string facts_for_new_target(const std::string& location, const std::stop_token& stop) {
    Table table(location);
    const Snapshot snapshot = table.timeline().snapshot();
    const std::optional<TableSchema> schema = table.schema(snapshot);
    std::string facts = facts_of(table.config(), schema);
    if (!schema) return facts;

    FileGroups groups(table);
    std::vector<Part> parts;
    std::set<std::string> partitions;
    for (const GroupId& id : groups.all()) {
        Slice slice = groups.slice(id, snapshot);
        if (slice.empty()) continue;
        partitions.insert(slice.partition);
        parts.push_back({std::move(slice), &snapshot});
    }
    if (partitions.size() < 2) return facts;

    Json wider = parse_json(facts);
    std::vector<std::string> key = wider["key"];
    const auto duplicates = [&](const std::vector<std::string>& names) {
        Mapping mapping;
        for (const std::string& name : names) mapping.emplace_back(name, name, true);
        return compare(parts, {&table, &*schema, &mapping, stop}, {}).value().dropped;
    };
    std::vector<std::string> with_partition = key;
    for (const std::string& name : partition_key(table.config(), *schema, parts)) {
        if (std::ranges::find(key, name) == key.end()) with_partition.push_back(name);
    }
    if (with_partition == key) return facts;
    const std::uint64_t lost = duplicates(key);
    if (lost == 0 || duplicates(with_partition) == lost) return facts;
    wider["key"] = with_partition;
    return json_text(wider);
}

}  // namespace hudi
