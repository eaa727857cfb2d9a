#pragma once

// What deleting a table's rows would set off, and the key by which needless deletes are avoided.

#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

struct DeleteEffects {
    /// A foreign key of another table, which deletes or changes the rows that refer to a deleted one.
    struct Cascade {
        std::string table;
        std::vector<std::string> columns;  ///< That it refers to.
    };
    std::vector<Cascade> cascades{};
    bool is_referenced = false;
    bool is_noticed = false;  ///< By a trigger, a rule, or a foreign key that does not wait for the statement's end.
    bool may_be_ignored = false;  ///< A trigger or a rule may keep the row.
    bool cascades_to_itself = false;
    bool may_update = false;
};
[[nodiscard]] DeleteEffects delete_effects(Connection& connection, const Table& table);

/// The key by which a target's stored rows are matched with rows that have these columns. It is empty if a replace
/// does better without one. Throws if the rows could then not be replaced without harm to others.
[[nodiscard]] std::vector<const TableColumn*> choose_key(const Table& table, const Target& target,
                                                         const std::vector<const TableColumn*>& given,
                                                         const DeleteEffects& effects);

}  // namespace headrace::pg
