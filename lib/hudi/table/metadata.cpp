#include "hudi/table/metadata.hpp"

#include "base/strings.hpp"
#include "formats/avro/avro_schema.hpp"
#include "formats/avro/json.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/log_blocks.hpp"
#include "hudi/table/parquet_rows.hpp"

namespace headrace::hudi {
namespace {

std::string name_of(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

std::vector<GroupId> replaced_by(const Json& commit) {
    std::vector<GroupId> groups;
    for (const auto& [partition, ids] : member(commit, "partitionToReplaceFileIds").items()) {
        for (const std::string& id : texts_of(ids)) groups.emplace_back(partition, id);
    }
    return groups;
}

void add_commit(Archive& archive, const std::string& instant, const std::string& completed, const Json& metadata) {
    archive.completions[instant] = completed.empty() ? instant : completed;
    for (GroupId& group : replaced_by(metadata)) archive.replaced.insert(std::move(group));
}

bool is_write(std::string_view action) {
    return action == "commit" || action == "deltacommit" || action == "replacecommit";
}

void add_archive_log(Archive& archive, const std::string& bytes) {
    for (const LogBlock& block : read_log_blocks(bytes)) {
        if (block.type != LogBlock::avro) continue;
        const AvroType::Pointer type = parse_avro_schema(block.schema);
        each_avro_record(block, [&](std::string_view datum) {
            const Json entry = read_avro_datum(*type, datum);
            const std::string state = text_of(member(entry, "actionState"));
            if (!is_write(text_of(member(entry, "actionType"))) || (!state.empty() && state != "COMPLETED")) return;
            add_commit(archive, text_of(member(entry, "commitTime")), "", member(entry, "hoodieReplaceCommitMetadata"));
        });
    }
}

void add_archive_table(Archive& archive, const Storage& storage, const std::string& path) {
    ParquetRows rows(storage, path, {"instantTime", "completionTime", "action", "metadata"});
    while (const std::optional<Batch> batch = rows.next()) {
        const auto cell = [&](std::string_view field, std::size_t row) {
            const Value value = batch->column(field).value(row);
            return value.is_null() ? "" : value.as<std::string>();
        };
        for (std::size_t row = 0; row < batch->size(); ++row) {
            const std::string action = cell("action", row);
            if (!is_write(action)) continue;
            add_commit(archive, cell("instantTime", row), cell("completionTime", row),
                       action == "replacecommit" ? read_metadata(cell("metadata", row)) : Json());
        }
    }
}

}  // namespace

CommitFacts read_commit(const Storage& storage, const std::string& path) {
    const Json commit = in_file(path, [&] { return read_metadata(storage.read(path)); });
    CommitFacts facts;
    facts.is_blank = commit.is_null();
    for (const auto& [partition, stats] : member(commit, "partitionToWriteStats").items()) {
        for (const Json& stat : stats) {
            const std::int64_t rows = number_of(member(stat, "numWrites")) + number_of(member(stat, "numDeletes"));
            const std::string previous = text_of(member(stat, "prevCommit"));
            facts.writes.push_back({.group = {partition, text_of(member(stat, "fileId"))},
                                    .name = name_of(text_of(member(stat, "path"))),
                                    .previous = is_digits(previous) ? previous : "",
                                    .has_rows = rows > 0 || !stat.contains("numWrites")});
        }
    }
    const std::string operation = text_of(member(commit, "operationType"));
    facts.is_upkeep =
        operation == "COMPACT" || operation == "CLUSTER" || operation == "LOG_COMPACT" || operation == "INDEX";
    facts.replaced = replaced_by(commit);
    const Json& extra = member(commit, "extraMetadata");
    facts.schema = text_of(member(extra, "schema"));
    facts.tracks_columns_by_id = !text_of(member(extra, "latest_schema")).empty();
    return facts;
}

std::multimap<std::string, std::string> read_clean(const Storage& storage, const std::string& path) {
    const Json clean = in_file(path, [&] { return read_metadata(storage.read(path)); });
    std::multimap<std::string, std::string> files;
    for (const auto& [partition, done] : member(clean, "partitionMetadata").items()) {
        for (const char* list : {"deletePathPatterns", "successDeleteFiles"}) {
            for (const std::string& file : texts_of(member(done, list))) files.emplace(partition, name_of(file));
        }
    }
    for (const auto& [partition, planned] : member(clean, "filePathsToBeDeletedPerPartition").items()) {
        for (const Json& file : planned) files.emplace(partition, name_of(text_of(member(file, "filePath"))));
    }
    return files;
}

Archive read_archive(const Storage& storage, const Config& config) {
    Archive archive;
    if (config.layout == 1) {
        const std::string named = config.value("archivelog.folder");
        const std::string folder = ".hoodie/" + (named.empty() ? "archived" : named);
        for (const Storage::Entry& entry : storage.list(folder)) {
            if (entry.is_folder || entry.name.ends_with(".crc")) continue;
            const std::string path = path_in(folder, entry.name);
            in_file(path, [&] { add_archive_log(archive, storage.read(path)); });
        }
        return archive;
    }
    const std::string folder = ".hoodie/timeline/history/";
    if (!storage.has(folder + "_version_")) return archive;
    const std::string manifest = folder + "manifest_" + std::string(trim(storage.read(folder + "_version_")));
    const Json list = in_file(manifest, [&] { return parse_json(storage.read(manifest)); });
    for (const Json& file : member(list, "files")) {
        const std::string path = folder + text_of(file.is_string() ? file : member(file, "fileName"));
        in_file(path, [&] { add_archive_table(archive, storage, path); });
    }
    return archive;
}

}  // namespace headrace::hudi
