#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "postgres/changes/change_table.hpp"
#include "postgres/write/arrays.hpp"

namespace headrace::pg {

/// One statement on a table, called `stored`, that takes its rows from arrays, called `fresh`.
/// A refusal comes out as a ServerError, which names the column if one parameter was at fault.
class ChangeQuery {
public:
    ChangeQuery(Connection& connection, Arrays& arrays, const ChangeTable& table, std::size_t rows);

    /// Sends `cell(row)` for each row as a value of the column, and returns how to refer to it.
    template <class CellOf>
    std::string add(std::size_t column, CellOf cell) {
        const ColumnType& type = table_->column(column).type;
        const auto sure = [&](std::size_t row) { return cell(row).is_null() || cell(row).binary(); };
        const bool binary = fits_binary_array(type) && std::ranges::all_of(all_rows(), sure);
        return name(unnested(type, arrays_->add(type, binary, rows_, cell), binary), column);
    }
    /// The same, rounded as the column would store it.
    template <class CellOf>
    std::string add_key(std::size_t column, CellOf cell) {
        return as_stored(add(column, cell), column);
    }
    std::string add_bytes(std::string_view elements, std::size_t width);

    /// Sends `cell(row, column)` for the key's columns, and returns the condition that finds the row.
    template <class CellOf>
    std::string find_by(CellOf cell) {
        std::string condition;
        for (const std::size_t column : table_->key) {
            const auto part = [&](std::size_t row) { return cell(row, column); };
            const bool nulls = std::ranges::any_of(all_rows(), [&](std::size_t row) { return part(row).is_null(); });
            condition += (condition.empty() ? "" : " AND ") + equal(column, add_key(column, part), nulls);
        }
        return condition;
    }

    /// These two are for FROM; call the second once all has been added.
    [[nodiscard]] std::string stored() const;
    [[nodiscard]] std::string fresh() const;
    /// The column's value in the row of that name.
    [[nodiscard]] std::string value_in(std::string_view row, std::size_t column) const;

    /// Returns how many rows it affected.
    std::uint64_t execute(const std::string& sql);
    /// Returns the one value that it selects.
    std::string select(const std::string& sql);

private:
    [[nodiscard]] std::ranges::iota_view<std::size_t, std::size_t> all_rows() const {
        return std::views::iota(std::size_t{0}, rows_);
    }
    std::string name(const std::string& expression, std::optional<std::size_t> column);
    [[nodiscard]] std::string as_stored(const std::string& value, std::size_t column) const;
    [[nodiscard]] std::string equal(std::size_t column, const std::string& value, bool nulls) const;
    void blame_column(ServerError& error) const;

    Connection* connection_;
    Arrays* arrays_;
    const ChangeTable* table_;
    std::size_t rows_;
    std::string inputs_;
    std::vector<std::optional<std::size_t>> columns_;  ///< By parameter.
};

}  // namespace headrace::pg
