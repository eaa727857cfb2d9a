#pragma once

// A database's tables, and which of them a filter means.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "headrace/migrate.hpp"
#include "migrate/servers.hpp"

namespace headrace::migration {

using Oid = std::uint32_t;

struct SourceTable {
    Oid oid = 0;
    std::string schema{};
    std::string name{};
    std::string sql{};  ///< Qualified, and quoted where need be.
    char kind = 'r';    ///< As pg_class has it: a table, a partitioned or foreign one, a view, a sequence and so on.
    Oid parent = 0;     ///< Of a partition; or the table that owns a sequence.
    std::uint64_t bytes = 0;
    std::uint64_t pages = 0;  ///< 0 if it cannot be read in ranges.
    Oid file = 0;             ///< It changes when the table is emptied or rewritten.
    bool is_logged = true;
    bool is_extensions = false;
    std::string condition{};  ///< For an extension's table: the WHERE clause that gives its users' rows.
    bool is_selected = true;

    [[nodiscard]] bool has_rows() const { return kind == 'r'; }
};

/// All that are not the system's or temporary, less those parts of extensions that hold no data of their users.
class SourceTables {
public:
    /// Throws if a pattern of the filter matches nothing.
    SourceTables(Connection& connection, const TableFilter& filter);

    [[nodiscard]] std::vector<SourceTable>& all() { return tables_; }
    [[nodiscard]] const std::vector<SourceTable>& all() const { return tables_; }
    /// Those that are selected and hold rows, the largest first.
    [[nodiscard]] std::vector<const SourceTable*> with_rows() const;
    [[nodiscard]] const SourceTable* find(Oid oid) const;
    /// The table itself, unless it is a partition.
    [[nodiscard]] const SourceTable& root_of(const SourceTable& table) const;

private:
    void select(const TableFilter& filter);

    std::vector<SourceTable> tables_;  ///< By oid.
};

[[nodiscard]] bool is_schema_selected(const std::string& schema, const TableFilter& filter);

struct SourceColumn {
    std::string name{};
    std::string type{};  ///< As SQL.
    bool is_generated = false;
    bool is_portable = false;  ///< Its binary form means the same on any server that is at least as new.
    bool is_built_in = false;
    bool in_key = false;  ///< In the primary key or else in the replica identity's index.
};

/// In their order, for a name or an oid. Nothing if there is no such table.
[[nodiscard]] std::vector<SourceColumn> columns_of(Connection& connection, const std::string& sql_name);

/// Other pairs of columns could round a value, cut it short or replace it, without an error.
[[nodiscard]] bool holds_all_of(const SourceColumn& target, const SourceColumn& source);

/// By oid, a text that changes when a table is altered in a way that could change its rows without a word in the
/// stream.
[[nodiscard]] std::map<Oid, std::string> table_signatures(Connection& connection);

/// Those of the names that the database has a relation of.
[[nodiscard]] std::vector<std::string> existing(Connection& connection, const std::vector<std::string>& sql_names);

}  // namespace headrace::migration
