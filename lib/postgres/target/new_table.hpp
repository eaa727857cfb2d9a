#pragma once

// The table that `create` makes: the names of its columns, and their types.

#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// The names, with _2, _3 and so on after each that equals an earlier one once the server has cut them to length.
[[nodiscard]] std::vector<std::string> distinct_names(std::vector<std::string> names);

/// The SQL type of a new column for such values.
[[nodiscard]] std::string sql_type_of(Type type);

/// Guesses kinds by the spellings that the options allow. Says in a warning why a field of numbers or dates is text.
[[nodiscard]] KindGuesser kind_guesser(const Target& target, const PostgresOptions& options, Log log);

/// The types of a new table that the target has not given.
[[nodiscard]] std::vector<Decision> type_decisions(const Table& table, const Target& target);

/// Has the server check the types that the target gives.
[[nodiscard]] std::string create_table_sql(Connection& connection, const std::string& sql_name, const Schema& schema,
                                           const Target& target);

}  // namespace headrace::pg
