#include "postgres/write/row_query.hpp"

#include <fmt/format.h>

#include "base/sqlstate.hpp"

namespace headrace::pg {

std::string RowQuery::values(const TableColumn& column, std::size_t size,
                             const std::function<Cell(std::size_t)>& cell) {
    parameters_ = arrays_.add(column.type, true, size, cell);
    return fmt::format("{}::{}", unnested(column.type, parameters_, true), column.type_name);
}

std::string RowQuery::numbers() const {
    return fmt::format("pg_catalog.generate_subscripts(${}, 1) - 1", parameters_);
}

std::optional<std::vector<Record>> RowQuery::run(Connection& connection, const std::string& sql) const {
    // A table may have looked tiny to the planner, and be growing under a scan for each row.
    connection.defer("SAVEPOINT headrace_query; SET LOCAL enable_seqscan = off; SET LOCAL jit = off");
    std::optional<std::vector<Record>> answer;
    try {
        answer = connection.query_binary(sql, arrays_.parameters());
    } catch (const ServerError& error) {
        if (error.fatal || cause_of(error.sqlstate) != Cause::request) throw;
    }
    connection.defer("ROLLBACK TO headrace_query; RELEASE headrace_query");
    return answer;
}

}  // namespace headrace::pg
