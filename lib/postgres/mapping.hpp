#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/table.hpp"

namespace headrace::pg {

struct Binding {
    std::size_t field = 0;
    const TableColumn* column = nullptr;
};

/// Which field goes to which column.
struct Mapping {
    std::shared_ptr<const Table> table{};
    Schema schema{};
    std::vector<Binding> bindings{};
    std::vector<std::size_t> ignored{};  ///< Fields.
    bool by_position = false;
    std::vector<std::string> warnings{};

    /// The index of the column's binding.
    [[nodiscard]] std::optional<std::size_t> binding_of(std::string_view column) const;
};

/// `order` names the columns that positions refer to, which DDL during the run must not shift.
/// Throws if the rows could not load, or not without a loss that nobody asked for.
[[nodiscard]] Mapping map_fields(const Schema& schema, std::shared_ptr<const Table> table, const Target& target,
                                 const std::vector<std::string>& order);

/// The names of the columns that take values, in the table's order.
[[nodiscard]] std::vector<std::string> column_order(const Table& table);

/// The table's columns under the names that the input has for them.
[[nodiscard]] Schema expected_fields(const Table& table, const Target& target);

[[nodiscard]] std::string create_table_sql(const std::string& sql_name, const Schema& schema, const Target& target);

}  // namespace headrace::pg
