#pragma once

// The constraints of a table that a query can try on rows before they are sent.

#include <map>
#include <string>
#include <vector>

#include "postgres/client/connection.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// A unique index, or a foreign key to another table.
struct KeyConstraint {
    std::string name{};
    bool is_foreign = false;
    bool is_deferrable = false;
    bool is_validated = true;  ///< The stored rows are known to keep it.
    std::vector<std::string> columns{};
    /// Where a row's key is looked for: in the other table or, for a unique index, in its own.
    std::string in_table{};
    std::string in_sql_name{};
    std::vector<std::string> in_columns{};

    /// SQL that is true if some row there has the key whose values are `values`.
    [[nodiscard]] std::string is_found(const std::vector<std::string>& values) const;
};

struct CheckConstraint {
    std::string sql{};  ///< It names the columns without a table.
    std::vector<std::string> columns{};
    bool is_validated = true;
};

struct Constraints {
    std::vector<KeyConstraint> keys{};
    std::vector<CheckConstraint> checks{};
    /// The table and its partitions have no other check and no other foreign key.
    bool is_complete = true;
    std::map<std::string, std::string> collations{};  ///< As SQL, for the columns that have one of their own.
};

/// Whether the table is on one server, and stores each row as it is sent, with no code of the user's in between.
[[nodiscard]] bool stores_rows_as_sent(const Connection& server, const Table& table);

/// Only for such a table. It leaves out each constraint whose verdict a query might not
/// share: one on an expression, one that is switched off, or a foreign key to rows that this role cannot see.
[[nodiscard]] Constraints read_row_constraints(Connection& connection, const Table& table);

}  // namespace headrace::pg
