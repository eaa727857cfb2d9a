#include "hudi/sync/progress.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "hudi/json.hpp"
#include "hudi/library.hpp"

namespace hudi {
namespace {

Progress progress_of(const Json& stored, std::string path) {
    Progress progress{.path = std::move(path),
                      .table_version = member<int>(stored, "table_version"),
                      .applied = member<std::vector<std::string>>(stored, "applied"),
                      .archived_before = member<std::string>(stored, "archived_before"),
                      .oldest_pending = member<std::string>(stored, "oldest_pending")};
    for (const Json& feed : stored.value("mapping", Json()))
        progress.mapping.emplace_back(member<std::string>(feed, "target"), member<std::string>(feed, "source"),
                                      member<bool>(feed, "in_key"));
    if (const auto contested = stored.value("contested", Json()); contested.is_array())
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
    SyncState state{.version = row.number(0), .start_from = row.text(1), .had_rows = row.flag(4)};
    if (!row.is_null(2)) state.progress = progress_of(Json::parse(row.text(2)), row.text(3));
    return state;
}

void hold_state(headrace::Database& transaction, const std::string& target_oid, std::int64_t version) {
    // There an UPDATE would lock the progress of all targets until the commit, so it is left to store_state().
    if (transaction.is_mpp()) {
        transaction.query("SELECT pg_catalog.pg_advisory_xact_lock(1752523882, $1::oid::int)", {target_oid});
        if (load_state(transaction, target_oid).version != version)
            throw ConcurrentChange("another run has changed the target");
        return;
    }
    const headrace::Record row = transaction
                                     .query(R"(
        INSERT INTO headrace.hudi_syncs AS sync (target) VALUES ($1::regclass)
        ON CONFLICT (target) DO UPDATE SET version = sync.version + 1 RETURNING version)",
                                            {target_oid})
                                     .at(0);
    if (row.number(0) != version + 1) throw ConcurrentChange("another run has changed the target");
}

void store_state(headrace::Database& transaction, const std::string& target_oid, const SyncState& state,
                 const std::string& source, const TableFacts& table) {
    if (transaction.is_mpp()) {
        transaction.query("DELETE FROM headrace.hudi_syncs WHERE target = $1::regclass", {target_oid});
        transaction.query("INSERT INTO headrace.hudi_syncs (target, version) VALUES ($1::regclass, $2)",
                          {target_oid, std::to_string(state.version + 1)});
    }
    const Progress& progress = *state.progress;
    const std::string latest = progress.applied.empty() ? "" : progress.applied.back();
    transaction.query(
        R"(
        UPDATE headrace.hudi_syncs SET path = $2, source = $3, payload_type = nullif($4, ''),
            precombine_key = nullif($5, ''), latest_commit = nullif($6, ''), start_from = nullif($7, ''),
            progress = $8, had_rows = $9
        WHERE target = $1::regclass)",
        {target_oid, progress.path, source,
         table.payload_class.empty() ? table.legacy_payload_class : table.payload_class,
         fmt::format("{}", fmt::join(table.ordering_fields, ",")), state.start_from.empty() ? latest : state.start_from,
         state.start_from, json_text(stored_form(progress)), state.had_rows ? "true" : "false"});
}

}  // namespace hudi
