#pragma once

#include <cstdint>
#include <functional>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/refresh/delete_effects.hpp"
#include "postgres/refresh/reconcile_sql.hpp"

namespace headrace::pg {

/// Whether a stored row stays if its new version is rejected. A replace deletes it, unless others would go with it.
[[nodiscard]] inline bool keeps_rejected(const Target& target, const DeleteEffects& effects) {
    return target.mode == LoadMode::sync || !effects.cascades.empty();
}

struct Reconciliation {
    StagedRows rows{};
    const Target* target = nullptr;
    DeleteEffects effects{};
    std::uint64_t numbers = 0;  ///< The staged rows' numbers are below this.
    bool deletes = true;
    bool rejects_allowed = false;
    /// Sets a staged row aside, or throws. Without numbers, a refusal comes out as it is.
    std::function<void(std::uint64_t number, const ServerError&)> reject{};
};

struct Reconciled {
    RowCounts counts{};
    std::uint64_t skipped = 0;
};

/// Makes the table's rows those of the stage, in the open transaction, which must hold other writers off.
[[nodiscard]] Reconciled reconcile(Connection& connection, const Reconciliation& task);

}  // namespace headrace::pg
