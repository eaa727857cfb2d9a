#pragma once

#include <cstdint>
#include <headrace/database.hpp>
#include <optional>
#include <string>
#include <vector>

#include "hudi/library.hpp"

namespace hudi {

/// A target's row of headrace.hudi_syncs.
struct SyncState {
    std::int64_t version = 0;  ///< Rises with every change of the row.
    std::string start_from{};  ///< A commit that has been set by hand.
    std::optional<Progress> progress{};
    bool had_rows = false;  ///< When that progress was stored.
};

[[nodiscard]] SyncState load_state(headrace::Database& database, const std::string& target_oid);
/// Locks the row, which is what keeps two runs apart. Throws ConcurrentChange if it is no longer that version.
void hold_state(headrace::Database& transaction, const std::string& target_oid, std::int64_t version);
/// `source` is what listings call it.
void store_state(headrace::Database& transaction, const std::string& target_oid, const SyncState& state,
                 const std::string& source, const TableFacts& table);

}  // namespace hudi
