#pragma once

// The statements that pg_restore gives, taken apart by object, so that they can be filtered and run side by side.

#include <string>
#include <vector>

#include "migrate/dump_programs.hpp"
#include "migrate/source_tables.hpp"

namespace headrace::migration {

/// What makes one object.
struct Definition {
    int id = 0;
    Oid catalog = 0;  ///< With `oid`, the object at the source. Both are 0 for such things as comments.
    Oid oid = 0;
    std::string type{};  ///< Such as TABLE or FK CONSTRAINT.
    std::string schema{};
    std::string name{};
    std::vector<int> needs{};
    bool is_late = false;  ///< It comes after the rows.
    std::string sql{};

    [[nodiscard]] bool is_relation() const { return catalog == 1259; }
    /// As in "view shop.totals".
    [[nodiscard]] std::string title() const;
};

/// Goes before any of them, in their transaction.
inline constexpr const char* definition_settings_sql =
    "SET LOCAL search_path = ''; SET LOCAL check_function_bodies = off";

/// In an order in which they can run. `flags` are for pg_restore.
[[nodiscard]] std::vector<Definition> read_definitions(const SchemaDump& dump, const std::vector<std::string>& flags);

/// Keeps those that the filter means, and what they need. What needs an excluded table goes with it, and is named in
/// `left_out`; if that is a table, it is no longer selected.
void filter_definitions(std::vector<Definition>& definitions, SourceTables& tables, const TableFilter& filter,
                        std::vector<std::string>& left_out);

}  // namespace headrace::migration
