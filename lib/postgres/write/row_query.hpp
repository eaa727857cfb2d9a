#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "postgres/client/connection.hpp"
#include "postgres/write/arrays.hpp"

namespace headrace::pg {

/// Asks the server about rows that have not been sent, whose values go as arrays. It changes nothing there.
class RowQuery {
public:
    /// Adds an array of values, each of which is NULL or is_certain_cell(). Returns SQL for a select list, which gives
    /// them one by one as the column would store them.
    [[nodiscard]] std::string values(const TableColumn& column, std::size_t size,
                                     const std::function<Cell(std::size_t)>& cell);
    /// SQL for the same list, which counts the values of the latest array from 0.
    [[nodiscard]] std::string numbers() const;

    /// Nothing if the server refuses the query. The transaction goes on either way.
    [[nodiscard]] std::optional<std::vector<Record>> run(Connection& connection, const std::string& sql) const;

private:
    Arrays arrays_;
    std::size_t parameters_ = 0;
};

}  // namespace headrace::pg
