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
    /// For steps that move their rows to keys that are free.
    void move(Steps steps);
    void remove(Steps steps, By by);
    /// For a table without a key. Deletes one row with the values of each step, and returns how many it found.
    std::uint64_t remove_equal(Steps steps);
    void truncate();

private:
    [[nodiscard]] ChangeQuery query_for(Steps steps) const { return {*connection_, *arrays_, *table_, steps.size()}; }
    [[nodiscard]] std::vector<std::size_t> given_columns(Steps steps) const;
    [[nodiscard]] bool is_assigned(std::size_t column, By by) const;
    /// SQL for each column's value: the step's where it gives one, and otherwise the stored one.
    [[nodiscard]] std::vector<std::string> new_values(ChangeQuery& query, Steps steps,
                                                      const std::vector<std::size_t>& columns) const;
    std::uint64_t copy(Steps steps);
    std::uint64_t insert_from_arrays(Steps steps);

    Connection* connection_;
    Arrays* arrays_;
    const ChangeTable* table_;
};

/// SQL that has the planner find each row by its index, or that lets it choose again. To the planner a table may look
/// tiny while it grows, and then be scanned whole for each statement.
[[nodiscard]] std::string planner_settings(const Connection& connection, bool by_index);

}  // namespace headrace::pg
