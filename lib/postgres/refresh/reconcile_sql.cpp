#include "postgres/refresh/reconcile_sql.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "postgres/client/connection.hpp"
#include "postgres/target/key.hpp"
#include "postgres/write/insert_sql.hpp"

namespace headrace::pg {
namespace {

constexpr const char* fresh_alias = "headrace_fresh";

std::string in_fresh(const TableColumn& column) {
    return fmt::format("{}.{}", fresh_alias, quote_name(column.name));
}

/// Citus relates a distributed table and a local one only through a subquery that it can run by itself first.
std::string fenced(const std::string& relation, const Table& table) {
    return table.traits.sharding == Sharding::citus ? "(SELECT * FROM " + relation + " OFFSET 0)" : relation;
}

}  // namespace

ReconcileSql::ReconcileSql(const StagedRows& rows, bool renews_identities)
    : rows_(&rows),
      alias_(quote_name(rows.table->bare_name)),
      stored_(rows.table->sql_name + " AS " + alias_),
      looked_up_(fenced(rows.table->sql_name, *rows.table) + " AS " + alias_),
      fresh_(fenced(rows.stage, *rows.table) + " AS " + fresh_alias) {
    if (rows.key.empty()) return;
    std::vector<std::string> key;
    for (const TableColumn* column : rows.key) key.push_back(column->name);
    const bool has_one_form = is_bytewise(*rows.table, key);
    index_ = index_on(*rows.table, key);
    match_ = same_key(alias_, fresh_alias);
    std::vector<std::string> same{"true"};
    for (const TableColumn* column : rows.columns) {
        const bool is_key = std::ranges::find(rows.key, column) != rows.key.end();
        // Citus lets no statement set the column that it distributes by.
        if (is_key && (has_one_form || rows.table->traits.sharding == Sharding::citus || column->always_identity))
            continue;
        if (column->always_identity) {
            identities_.push_back(column);
            same_identities_ += fmt::format(" AND coalesce({} = {}, true)", in_fresh(*column), in_stored(*column));
            continue;
        }
        assigned_.push_back(column);
        same.push_back(column->type.identical(new_value(*column), in_stored(*column)));
    }
    if (renews_identities) match_ += " AND " + same_identities_;
    same_ = fmt::format("({})", fmt::join(same, " AND "));
}

std::string ReconcileSql::in_stored(const TableColumn& column) const {
    return alias_ + '.' + quote_name(column.name);
}

std::string ReconcileSql::new_value(const TableColumn& column) const {
    if (!rows_->left_to_sequence.contains(&column)) return in_fresh(column);
    return fmt::format("coalesce({}, {})", in_fresh(column), in_stored(column));
}

std::string ReconcileSql::same_key(const std::string& one, const std::string& other) const {
    std::vector<std::string> equal;
    for (const TableColumn* column : rows_->key) {
        const std::string a =
            one + '.' + quote_name(column->name) + (index_ != nullptr ? index_->collate(column->name) : "");
        const std::string b = other + '.' + quote_name(column->name);
        const bool nulls_too = index_ != nullptr && index_->nulls_are_equal && !column->not_null;
        // In arrays NULL equals NULL, and the server can still join by hashing.
        equal.push_back(nulls_too && !column->type.array ? fmt::format("ARRAY[{}] = ARRAY[{}]", a, b)
                                                         : column->type.equal(a, b, nulls_too));
    }
    return fmt::format("{}", fmt::join(equal, " AND "));
}

std::string ReconcileSql::key_list() const {
    std::vector<std::string> names;
    for (const TableColumn* column : rows_->key)
        names.push_back(quote_name(column->name) + (index_ != nullptr ? index_->collate(column->name) : ""));
    return fmt::format("{}", fmt::join(names, ", "));
}

std::string ReconcileSql::has_key() const {
    return index_ != nullptr && index_->nulls_are_equal ? "true" : fmt::format("ROW({}) IS NOT NULL", key_list());
}

std::string ReconcileSql::null_keys() const {
    if (std::ranges::all_of(rows_->key, &TableColumn::not_null)) return {};
    return fmt::format("SELECT {0} FROM {1} WHERE {0} >= 0 AND NOT {2}", row_number_column, rows_->stage, has_key());
}

std::string ReconcileSql::other_identities() const {
    if (identities_.empty()) return {};
    return fmt::format("SELECT {0} FROM {1} WHERE {0} >= 0 AND EXISTS (SELECT 1 FROM {2} WHERE {3} AND NOT ({4}))",
                       row_number_column, fresh_, looked_up_, match_, same_identities_);
}

std::string ReconcileSql::twins(const std::string& scope) const {
    std::string sql = fmt::format(
        "SELECT {0} FROM (SELECT {0}, pg_catalog.row_number() OVER (PARTITION BY {1} ORDER BY {0}) headrace_place "
        "FROM {2} WHERE {0} >= 0 AND {3}) ranked WHERE headrace_place > 1",
        row_number_column, key_list(), rows_->stage, has_key());
    if (rows_->unmatched.empty()) return sql;
    return fmt::format(
        "{0} UNION SELECT {1} FROM {2} WHERE {1} >= 0 AND NOT EXISTS (SELECT FROM {3} headrace_old WHERE {4}) "
        "AND EXISTS (SELECT FROM {5} WHERE {6} AND {7})",
        sql, row_number_column, fresh_, rows_->unmatched, same_key("headrace_old", fresh_alias), stored_,
        same_key(alias_, fresh_alias), scope);
}

std::string ReconcileSql::missing(const std::string& scope) const {
    std::string sql = fmt::format("FROM {} WHERE {}", stored_, scope);
    if (rows_->key.empty()) return sql;
    if (rows_->unmatched.empty())
        return fmt::format("{} AND NOT EXISTS (SELECT 1 FROM {} WHERE {})", sql, fresh_, match_);
    return fmt::format("{} AND EXISTS (SELECT FROM {} headrace_old WHERE {}) AND NOT EXISTS (SELECT FROM {} WHERE {})",
                       sql, rows_->unmatched, same_key("headrace_old", alias_), fresh_, match_);
}

std::string ReconcileSql::remove(const std::string& scope) const {
    return "DELETE " + missing(scope);
}

std::string ReconcileSql::count_missing(const std::string& scope) const {
    return "SELECT count(*) " + missing(scope);
}

std::string ReconcileSql::goes_though_given(const std::string& scope, const std::vector<std::string>& columns) const {
    std::vector<const TableColumn*> named;
    std::vector<std::string> equal;
    for (const std::string& name : columns) {
        const TableColumn& column = *named.emplace_back(rows_->table->find(name));
        if (std::ranges::find(rows_->columns, &column) == rows_->columns.end()) return {};
        equal.push_back(column.type.equal(in_stored(column), in_fresh(column), false));
    }
    if (std::ranges::is_permutation(named, rows_->key)) return {};
    return fmt::format("SELECT true {} AND EXISTS (SELECT 1 FROM {} WHERE {}) LIMIT 1", missing(scope), fresh_,
                       fmt::join(equal, " AND "));
}

std::string ReconcileSql::update(const std::string& range) const {
    if (assigned_.empty()) return {};
    std::vector<std::string> assignments;
    for (const TableColumn* column : assigned_)
        assignments.push_back(quote_name(column->name) + " = " + new_value(*column));
    return fmt::format("UPDATE {} SET {} FROM {} WHERE {} AND {} AND NOT {}", stored_, fmt::join(assignments, ", "),
                       fresh_, range, match_, same_);
}

std::string ReconcileSql::reinsert(const std::string& range) const {
    std::vector<std::string> names;
    std::vector<std::string> values;
    for (const TableColumn& column : rows_->table->columns) {
        if (column.generated) continue;
        names.push_back(quote_name(column.name));
        values.push_back(std::ranges::find(assigned_, &column) != assigned_.end() ? new_value(column)
                                                                                  : in_stored(column));
    }
    // The count makes the server finish the DELETE before it inserts any row.
    return fmt::format(
        "WITH headrace_gone ({0}) AS (DELETE FROM {1} USING {2} WHERE {3} AND {4} AND NOT {5} RETURNING {6}) "
        "INSERT INTO {7} ({0}){8} SELECT * FROM headrace_gone WHERE (SELECT count(*) FROM headrace_gone) > 0",
        fmt::join(names, ", "), stored_, fresh_, range, match_, same_, fmt::join(values, ", "), rows_->table->sql_name,
        overriding(*rows_->table));
}

std::string ReconcileSql::remove_matched(const std::string& range) const {
    return fmt::format("DELETE FROM {} USING {} WHERE {} AND {}", stored_, fresh_, range, match_);
}

std::string ReconcileSql::insert(const std::string& range) const {
    std::vector<std::string> names;
    std::vector<std::string> values;
    for (const TableColumn* column : rows_->columns) {
        names.push_back(quote_name(column->name));
        const std::string next = column->identity
                                     ? fmt::format("pg_catalog.nextval(pg_catalog.pg_get_serial_sequence({}, {}))",
                                                   quote_literal(rows_->table->sql_name), quote_literal(column->name))
                                     : column->default_sql;
        values.push_back(rows_->left_to_sequence.contains(column)
                             ? fmt::format("coalesce({}, {})", in_fresh(*column), next)
                             : in_fresh(*column));
    }
    std::string sql = fmt::format("INSERT INTO {}{}{} SELECT {} FROM {} WHERE {}", rows_->table->sql_name,
                                  names.empty() ? "" : fmt::format(" ({})", fmt::join(names, ", ")),
                                  overriding(*rows_->table), fmt::join(values, ", "), fresh_, range);
    if (!rows_->key.empty()) sql += fmt::format(" AND NOT EXISTS (SELECT 1 FROM {} WHERE {})", looked_up_, match_);
    return rows_->is_numbered ? fmt::format("{} ORDER BY {}.{}", sql, fresh_alias, row_number_column) : sql;
}

std::string ReconcileSql::reset_unstaged(const std::vector<const TableColumn*>& columns,
                                         const std::string& scope) const {
    std::vector<std::string> assignments;
    std::vector<std::string> same;
    for (const TableColumn* column : columns) {
        assignments.push_back(quote_name(column->name) + " = DEFAULT");
        same.push_back(
            column->type.identical(in_stored(*column), column->default_sql.empty() ? "NULL" : column->default_sql));
    }
    return fmt::format("UPDATE {} SET {} WHERE {} AND NOT ({}) AND NOT EXISTS (SELECT FROM {} headrace_old WHERE {})",
                       stored_, fmt::join(assignments, ", "), scope, fmt::join(same, " AND "), rows_->unmatched,
                       same_key("headrace_old", alias_));
}

std::string ReconcileSql::count_same(const std::string& range) const {
    return fmt::format("SELECT count(*) FROM {} WHERE {} AND EXISTS (SELECT 1 FROM {} WHERE {} AND {})", fresh_, range,
                       looked_up_, match_, same_);
}

std::string ReconcileSql::count_matched(const std::string& range) const {
    return fmt::format("SELECT count(*) FROM {} WHERE {} AND EXISTS (SELECT 1 FROM {} WHERE {})", fresh_, range,
                       looked_up_, match_);
}

std::string ReconcileSql::twins_in(const std::string& table) const {
    return fmt::format("SELECT true FROM {0} WHERE {2} GROUP BY {1} HAVING count(*) > 1 LIMIT 1", table, key_list(),
                       has_key());
}

}  // namespace headrace::pg
