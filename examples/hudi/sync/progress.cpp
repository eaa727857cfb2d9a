#include "hudi/sync/progress.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "hudi/faults.hpp"
#include "hudi/format/json.hpp"

namespace hudi {
namespace {

Progress progress_of(const Json& stored, std::string path, bool had_rows) {
    Progress progress{.path = std::move(path),
                      .table_version = static_cast<int>(number_of(member(stored, "table_version"))),
                      .applied = texts_of(member(stored, "applied")),
                      .archived_before = text_of(member(stored, "archived_before")),
                      .oldest_pending = text_of(member(stored, "oldest_pending")),
                      .had_rows = had_rows};
    for (const Json& feed : member(stored, "mapping"))
        progress.mapping.emplace_back(text_of(member(feed, "target")), text_of(member(feed, "source")),
                                      member(feed, "in_key") == true);
    if (const Json& contested = member(stored, "contested"); contested.is_array())
        progress.contested = contested.get<std::set<std::uint64_t>>();
    return progress;
}

Json stored_form(const Progress& progress) {
    Json mapping = Json::array();
    for (const Feed& feed : progress.mapping)
        mapping.push_back({{"target", feed.target}, {"source", feed.source}, {"in_key", feed.in_key}});
    return {{"table_version", progress.table_version},
            {"applied", progress.applied},
            {"archived_before", progress.archived_before},
            {"oldest_pending", progress.oldest_pending},
            {"mapping", mapping},
            {"contested", progress.contested ? Json(*progress.contested) : Json()}};
}

}  // namespace

SyncState load_state(headrace::Database& database, const std::string& target_oid) {
    const std::vector<headrace::Record> rows = database.query(
        "SELECT version, start_from, progress, path, had_rows FROM headrace.hudi_syncs WHERE target = $1::regclass",
        {target_oid});
    if (rows.empty()) return {};
    const headrace::Record& row = rows[0];
    SyncState state{.version = row.number(0), .start_from = row.text(1)};
    if (!row.is_null(2)) state.progress = progress_of(parse_json(row.text(2)), row.text(3), row.flag(4));
    return state;
}

void hold_state(headrace::Database& transaction, const std::string& target_oid, std::int64_t version) {
    const headrace::Record row = transaction
                                     .query(R"(
        INSERT INTO headrace.hudi_syncs AS sync (target) VALUES ($1::regclass)
        ON CONFLICT (target) DO UPDATE SET version = sync.version + 1 RETURNING version)",
                                            {target_oid})
                                     .at(0);
    if (row.number(0) != version + 1) throw ConcurrentChange("another run has changed the target");
}

void store_state(headrace::Database& transaction, const std::string& target_oid, const SyncState& state,
                 const std::string& source, const Config& config) {
    const Progress& progress = *state.progress;
    const std::string latest = progress.applied.empty() ? "" : progress.applied.back();
    transaction.query(R"(
        UPDATE headrace.hudi_syncs SET path = $2, source = $3, payload_type = nullif($4, ''),
            precombine_key = nullif($5, ''), latest_commit = nullif($6, ''), start_from = nullif($7, ''),
            progress = $8, had_rows = $9
        WHERE target = $1::regclass)",
                      {target_oid, progress.path, source,
                       config.payload_class.empty() ? config.value("table.legacy.payload.class") : config.payload_class,
                       fmt::format("{}", fmt::join(config.ordering_fields, ",")),
                       state.start_from.empty() ? latest : state.start_from, state.start_from,
                       json_text(stored_form(progress)), progress.had_rows ? "true" : "false"});
}

std::string why_not_incremental(const Progress& progress, const Table& table, const Mapping& mapping) {
    const Timeline& timeline = table.timeline();
    if (progress.path != table.storage().location()) return "the target was last synced from " + progress.path;
    if (progress.table_version != table.config().version)
        return fmt::format("the table version has changed from {} to {}", progress.table_version,
                           table.config().version);
    if (progress.mapping != mapping) return "the columns that are synced have changed";
    if (progress.applied.empty()) return timeline.commits.empty() ? "" : "no commit has been synced yet";
    for (const std::string& instant : progress.applied) {
        if (instant >= timeline.start && !timeline.commits.contains(instant))
            return "the commit " + instant + " was synced, and has vanished in a rollback or restore";
    }
    if (timeline.start > progress.applied.back())
        return "the timeline has been archived past " + progress.applied.back() + ", the last commit synced";
    if (!progress.oldest_pending.empty() && timeline.start > progress.oldest_pending)
        return "the timeline has been archived past " + progress.oldest_pending +
               ", which was pending at the last sync";
    return "";
}

}  // namespace hudi
