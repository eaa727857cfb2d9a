#pragma once

#include <string>
#include <vector>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Runs a query in the open transaction with only the system catalog on the search path. No user's function can then
/// stand in for a built-in one, and every other name is printed with its schema.
inline std::vector<Record> ask_catalog(Connection& connection, const std::string& sql) {
    connection.defer("SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off");
    std::vector<Record> answer = connection.query(sql);
    connection.defer("SET LOCAL search_path TO DEFAULT");
    return answer;
}

/// The first column of its answer.
inline std::vector<std::string> list_from_catalog(Connection& connection, const std::string& sql) {
    std::vector<std::string> texts;
    for (const Record& row : ask_catalog(connection, sql)) {
        if (!row.is_null(0)) texts.push_back(row.text(0));
    }
    return texts;
}

/// Runs the statements, if there are any, in one round trip.
inline void execute_all(Connection& connection, const std::vector<std::string>& statements) {
    for (const std::string& statement : statements) connection.defer(statement);
    if (!statements.empty()) connection.execute({});
}

}  // namespace headrace::pg
