#include "headrace/hudi/table_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "hudi/faults.hpp"
#include "hudi/plan/reader_state.hpp"

namespace headrace::hudi {

TableReader::State::State(const std::string& location, std::string last_instant, std::stop_token stop_token)
    : table(location),
      until(std::move(last_instant)),
      snapshot(table.timeline().snapshot(until)),
      stop(std::move(stop_token)) {
    if (until.empty() || until >= table.timeline().start) return;
    refuse("the table cannot be read up to " + until + ": its active timeline starts at " + table.timeline().start +
           ", and earlier commits may have been archived and cleaned");
}

const std::optional<TableSchema>& TableReader::State::schema() {
    if (!has_read_schema_) schema_ = table.schema(snapshot);
    has_read_schema_ = true;
    return schema_;
}

FileGroups& TableReader::State::groups() {
    return groups_ ? *groups_ : groups_.emplace(table);
}

Reading TableReader::State::reading(const Mapping& mapping) {
    const std::optional<TableSchema>& known = schema();
    if (!known) refuse("neither a commit nor hoodie.properties gives the table's schema");
    return {&table, &*known, &mapping, stop};
}

std::vector<Part> TableReader::State::all_parts() {
    std::vector<Part> parts;
    for (const GroupId& id : groups().all()) {
        if (Slice slice = groups().slice(id, snapshot); !slice.empty()) parts.push_back({std::move(slice), &snapshot});
    }
    return parts;
}

TableReader::TableReader(const std::string& location, const std::string& until, std::stop_token stop)
    : state_(std::make_unique<State>(location, until, std::move(stop))) {}

TableReader::~TableReader() = default;

const std::string& TableReader::location() const {
    return state_->table.storage().location();
}

std::string TableReader::instant() const {
    return state_->snapshot.newest();
}

std::optional<Commit> TableReader::newest_commit() const {
    return state_->table.newest_commit();
}

std::optional<Commit> TableReader::commit_after(const std::string& start, std::uint64_t n) {
    return state_->table.commit_after(start, n);
}

TableFacts TableReader::facts() {
    const Config& config = state_->table.config();
    TableFacts facts{.key = config.key_fields,
                     .partition_fields = config.partition_fields,
                     .ordering_fields = config.ordering_fields,
                     .payload_class = config.payload_class,
                     .legacy_payload_class = config.value("table.legacy.payload.class"),
                     .has_meta_fields = config.has_meta_fields};
    const std::optional<TableSchema>& schema = state_->schema();
    if (!schema) return facts;
    for (const Field& field : schema->columns().fields())
        facts.columns.push_back({field.name, schema->sql_type(field.name), is_meta_field(field.name)});
    for (const std::string& path : config.ordering_fields) {
        if (schema->field_at(path) != nullptr) facts.ordering_columns.push_back(schema->column_of(path));
    }
    if (facts.key.empty() ||
        !std::ranges::all_of(facts.key, [&](const std::string& name) { return schema->has(name); }))
        facts.key = {meta::record_key};
    return facts;
}

std::vector<std::string> key_with_partition(const TableFacts& facts, const std::vector<Part>& parts, bool may_be_null) {
    const bool has_nulls = std::ranges::any_of(parts, [](const Part& part) {
        return part.slice.partition.find("__HIVE_DEFAULT_PARTITION__") != std::string::npos;
    });
    const auto is_column = [&](const std::string& name) {
        return std::ranges::find(facts.columns, name, &TableFacts::Column::name) != facts.columns.end();
    };
    std::vector<std::string> partition = facts.partition_fields;
    const bool is_in_folders =
        std::ranges::any_of(parts, [](const Part& part) { return !part.slice.partition.empty(); });
    if ((has_nulls && !may_be_null) || (partition.empty() && is_in_folders) ||
        !std::ranges::all_of(partition, is_column))
        partition.assign(facts.has_meta_fields ? 1 : 0, meta::partition_path);
    std::vector<std::string> key = facts.key;
    for (const std::string& name : partition) {
        if (std::ranges::find(key, name) == key.end()) key.push_back(name);
    }
    return key;
}

std::vector<std::string> TableReader::key_for_new_table() {
    const TableFacts table = facts();
    if (table.columns.empty()) return table.key;
    const std::vector<Part> parts = state_->all_parts();
    const auto is_elsewhere = [&](const Part& part) { return part.slice.partition != parts.front().slice.partition; };
    const std::vector<std::string> wider = key_with_partition(table, parts, false);
    if (std::ranges::none_of(parts, is_elsewhere) || wider == table.key) return table.key;
    const auto duplicates = [&](const std::vector<std::string>& names) {
        Mapping mapping;
        for (const std::string& name : names) mapping.emplace_back(name, name, true);
        return compare(parts, state_->reading(mapping), {}).value().dropped;
    };
    const std::uint64_t lost = duplicates(table.key);
    return lost == 0 || duplicates(wider) == lost ? table.key : wider;
}

std::string normal_location(const std::string& location) {
    return Storage(location).location();
}

std::map<std::string, std::string> read_properties(const std::string& location) {
    const Properties properties = properties_of(Storage(location));
    return {properties.begin(), properties.end()};
}

void check_instant(const std::string& text) {
    require(is_digits(text) && (text.size() == 14 || text.size() == 17),
            fmt::format("{:?} is not a commit, which has 17 digits, as 20230511114021573, or 14", text));
}

}  // namespace headrace::hudi
