#pragma once

#include <cstdint>
#include <headrace/database.hpp>
#include <optional>
#include <string>
#include <vector>

#include "hudi/sync/plan.hpp"

namespace hudi {

/// Which snapshot a target holds.
struct Progress {
    std::string path{};
    int table_version = 0;
    std::vector<std::string> applied{};  ///< Those that were in the active timeline, in order.
    std::string archived_before{};
    std::string oldest_pending{};
    Mapping mapping{};
    Contested contested{};
    bool had_rows = false;
};

/// A target's row of headrace.hudi_syncs.
struct SyncState {
    std::int64_t version = 0;  ///< Rises with every change of the row.
    std::string start_from{};  ///< A commit that has been set by hand.
    std::optional<Progress> progress{};
};

[[nodiscard]] SyncState load_state(headrace::Database& database, const std::string& target_oid);
/// Locks the row, which is what keeps two runs apart. Throws ConcurrentChange if it is no longer that version.
void hold_state(headrace::Database& transaction, const std::string& target_oid, std::int64_t version);
/// `source` is what listings call it.
void store_state(headrace::Database& transaction, const std::string& target_oid, const SyncState& state,
                 const std::string& source, const Config& config);

/// Why the snapshot that the progress describes cannot be compared with. Empty if it can.
[[nodiscard]] std::string why_not_incremental(const Progress& progress, const Table& table, const Mapping& mapping);

}  // namespace hudi
