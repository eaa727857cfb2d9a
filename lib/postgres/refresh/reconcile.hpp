#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/refresh/reconcile_sql.hpp"

namespace headrace::pg {

/// What a row's deletion sets off.
struct DeleteEffects {
    std::string cascading_table{};  ///< One whose foreign key deletes or changes its rows.
    bool is_referenced = false;
    bool is_noticed = false;  ///< By a trigger, a rule, or a foreign key that does not wait for the statement's end.
    bool cascades_to_itself = false;
    bool may_update = false;
};
[[nodiscard]] DeleteEffects delete_effects(Connection& connection, const Table& table);

/// The key by which a target's stored rows are matched with rows that have these columns. It is empty if a replace
/// does better without one. Throws if the rows could then not be replaced without harm to others.
[[nodiscard]] std::vector<const TableColumn*> choose_key(const Table& table, const Target& target,
                                                         const std::vector<const TableColumn*>& given,
                                                         const DeleteEffects& effects);

struct Reconciliation {
    StagedRows rows{};
    const Target* target = nullptr;
    DeleteEffects effects{};
    std::uint64_t numbers = 0;  ///< The staged rows' numbers are below this.
    bool deletes = true;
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
