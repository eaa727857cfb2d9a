#pragma once

#include <headrace/database.hpp>
#include <string>
#include <vector>

namespace cli {

enum class Layout { table, vertical, json };

void print_table(const std::vector<std::string>& names, const std::vector<std::vector<std::string>>& rows);

/// Runs a query, and prints its answer with the names of its columns.
void print_query(headrace::Database& database, const std::string& query, const std::vector<std::string>& parameters,
                 Layout layout);

}  // namespace cli
