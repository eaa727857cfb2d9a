#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "postgres/changes/change_plan.hpp"
#include "postgres/changes/change_query.hpp"

namespace headrace::pg {

/// The statements that change one table. No key stands twice among their steps. They throw ServerError.
class ChangeStatements {
public:
    ChangeStatements(Connection& connection, Arrays& arrays, const ChangeTable& table)
        : connection_(&connection), arrays_(&arrays), table_(&table) {}

    /// Which key finds a step's row.
    enum class By { old_key, key };

    /// For each step, '1' if the table has its row, and otherwise '0'.
    [[nodiscard]] std::string look_up(Steps steps, By by);
    /// Returns how many rows the server dropped.
    std::uint64_t insert(Steps steps);
    /// Returns how many rows it changed, which is none if the steps have nothing to set.
    std::uint64_t update(Steps steps, By by);
    /// For a step that moves its row to where another is. That one stays, with the first one's values, so that what
    /// refers to it stays too.
    void move_onto(const Step& step);
    void remove(Steps steps, By by);
    void truncate();

private:
    [[nodiscard]] ChangeQuery query_for(Steps steps) const { return {*connection_, *arrays_, *table_, steps.size()}; }
    [[nodiscard]] std::vector<std::size_t> given_columns(Steps steps) const;
    [[nodiscard]] bool is_assigned(std::size_t column, By by) const;
    std::uint64_t copy(Steps steps);
    std::uint64_t insert_from_arrays(Steps steps);

    Connection* connection_;
    Arrays* arrays_;
    const ChangeTable* table_;
};

}  // namespace headrace::pg
