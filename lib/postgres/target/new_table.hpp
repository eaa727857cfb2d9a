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

/// The same for a table that exists, and is `expected` to have some of the fields.
[[nodiscard]] KindGuesser new_field_guesser(const Schema& expected, const Target& target,
                                            const PostgresOptions& options, Log log);

/// The types of a new table that the target has not given.
[[nodiscard]] std::vector<Decision> type_decisions(const Table& table, const Target& target);

/// The SQL type of a new column of that name for the field. Has the server check a type that the target gives.
/// Throws if no column can have that name.
[[nodiscard]] std::string new_column_type(Connection& connection, const std::string& name, const Field& field,
                                          const Target& target);

/// The quoted name of the table's schema if that does not exist, and otherwise nothing.
[[nodiscard]] std::string missing_schema(Connection& connection, const std::string& sql_name);

/// Has the server check the types that the target gives.
[[nodiscard]] std::string create_table_sql(Connection& connection, const std::string& sql_name, const Schema& input,
                                           const Target& target);

/// Makes the table and its schema in a transaction of their own, unless another session does so first.
void create_missing_table(Connection& connection, const std::string& sql_name, const Schema& input,
                          const Target& target);

}  // namespace headrace::pg
