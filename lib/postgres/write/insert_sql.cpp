#include "postgres/write/insert_sql.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "postgres/client/connection.hpp"
#include "postgres/write/arrays.hpp"

namespace headrace::pg {
namespace {

/// Writes the INSERT or upsert that takes a chunk's columns as arrays.
class Builder {
public:
    Builder(const Mapping& mapping, const ColumnList& columns, const Target& target)
        : table_(mapping.table.get()), target_(&target) {
        const auto checked = [](const TableColumn& column) {
            return column.generated && (column.not_null || column.type.domain);
        };
        checks_whole_row_ =
            table_->traits.has_checks || table_->traits.needs_insert || std::ranges::any_of(table_->columns, checked);
        for (const std::size_t i : columns) given_.push_back(mapping.bindings[i].column);
        for (const std::string& key : target.upsert_key) keys_.push_back(table_->find(key));
    }

    [[nodiscard]] InsertSql build(const std::vector<bool>& binary) const {
        std::vector<std::string> inputs;
        std::vector<std::string> names;
        std::vector<std::string> values;
        const bool look_up = needs_old_row();
        for (std::size_t i = 0; i < given_.size(); ++i) {
            inputs.push_back(fmt::format("{} AS c{}", unnested(given_[i]->type, i + 1, binary[i]), i));
            names.push_back(quote_name(given_[i]->name));
            const std::string fresh = fmt::format("fresh.c{}", i);
            // A trigger would be applied to the stored value a second time.
            const bool completed = look_up && !is_key(given_[i]) && !table_->traits.has_triggers;
            values.push_back(completed ? combined(target_->on_conflict, fresh, old_value(*given_[i])) : fresh);
        }
        for (const TableColumn& column : table_->columns) {
            if (!look_up || !must_carry_over(column)) continue;
            names.push_back(quote_name(column.name));
            values.push_back(column.has_default
                                 ? fmt::format("CASE WHEN stored.ctid IS NULL THEN {} ELSE stored.{} END",
                                               column.default_sql, names.back())
                                 : "stored." + names.back());
        }
        // Greenplum 6 knows no alias.
        InsertSql insert{
            .sql = fmt::format("INSERT INTO {}{} ({}){} SELECT {} FROM (SELECT {}) fresh", table_->sql_name,
                               keys_.empty() ? "" : " AS present", fmt::join(names, ", "), overriding(*table_),
                               fmt::join(values, ", "), fmt::join(inputs, ", ")),
            .reads_table = look_up};
        if (look_up) insert.sql += old_row_join(binary);
        const bool searches_heirs = table_->traits.has_heirs && !keys_.empty() &&
                                    std::ranges::all_of(keys_, [&](const TableColumn* key) { return is_given(key); });
        if (searches_heirs)
            insert.sql +=
                fmt::format(" WHERE NOT EXISTS (SELECT FROM {} heir WHERE {})", table_->sql_name, is_in_heir());
        if (!keys_.empty()) add_conflict_clause(insert);
        if (searches_heirs) add_update_of_heirs(insert, fmt::format("(SELECT {}) fresh", fmt::join(inputs, ", ")));
        return insert;
    }

private:
    [[nodiscard]] bool is_key(const TableColumn* column) const {
        return std::ranges::find(keys_, column) != keys_.end();
    }
    [[nodiscard]] std::size_t position(const TableColumn* column) const {
        return static_cast<std::size_t>(std::ranges::find(given_, column) - given_.begin());
    }
    [[nodiscard]] bool is_given(const TableColumn* column) const { return position(column) < given_.size(); }

    [[nodiscard]] static std::string old_value(const TableColumn& column) {
        return fmt::format("stored.{}::{}", quote_name(column.name), column.type.base_name);
    }

    [[nodiscard]] bool must_carry_over(const TableColumn& column) const {
        if (is_given(&column) || column.generated || column.from_sequence()) return false;
        return column.required() || (column.type.domain && !column.has_default) || checks_whole_row_;
    }

    /// ON CONFLICT checks the row that would be inserted, even when it goes on to update. A row that is only a
    /// part of what will be stored must therefore be completed from the old one first.
    [[nodiscard]] bool needs_old_row() const {
        if (keys_.empty() || table_->traits.opaque ||
            !std::ranges::all_of(keys_, [&](const TableColumn* key) { return is_given(key); }))
            return false;
        const auto may_be_partial = [&](const TableColumn* column) {
            return !is_key(column) && (column->not_null || column->type.domain || checks_whole_row_);
        };
        return (target_->on_conflict != OnConflict::replace && std::ranges::any_of(given_, may_be_partial)) ||
               std::ranges::any_of(table_->columns, [&](const TableColumn& column) { return must_carry_over(column); });
    }

    [[nodiscard]] std::string old_row_join(const std::vector<bool>& binary) const {
        std::vector<std::string> equal;
        std::vector<std::string> among;
        const bool nulls_are_equal =
            std::ranges::any_of(table_->traits.conflict_indexes, [&](const ConflictIndex& index) {
                const auto in_key = [&](const std::string& name) { return is_key(table_->find(name)); };
                return index.nulls_are_equal && index.columns.size() == keys_.size() &&
                       std::ranges::all_of(index.columns, in_key);
            });
        for (const TableColumn* key : keys_) {
            const std::size_t at = position(key);
            const std::string value = fmt::format("{}::{}", quote_name(key->name), key->type.base_name);
            const bool nulls_too = nulls_are_equal && !key->not_null;
            equal.push_back(key->type.equal("stored." + value, fmt::format("fresh.c{}", at), nulls_too));
            among.push_back(fmt::format("({} {} ANY (SELECT {}){})", value, key->type.equals,
                                        unnested(key->type, at + 1, binary[at]),
                                        nulls_too ? " OR " + value + " IS NULL" : ""));
        }
        // Citus cannot look rows up one by one, so it fetches all that may match.
        if (table_->traits.sharding == Sharding::citus) {
            return fmt::format(" LEFT JOIN (SELECT true AS ctid, * FROM {} WHERE {} OFFSET 0) stored ON {}",
                               table_->sql_name, fmt::join(among, " AND "), fmt::join(equal, " AND "));
        }
        return fmt::format(" LEFT JOIN LATERAL (SELECT ctid, * FROM {} stored WHERE {} LIMIT 1) stored ON true",
                           table_->sql_name, fmt::join(equal, " AND "));
    }

    /// Whether the row `heir` has the fresh row's key, and is stored in a table that inherits from this one.
    [[nodiscard]] std::string is_in_heir() const {
        std::string sql = fmt::format("heir.tableoid <> {}::regclass", quote_literal(table_->sql_name));
        for (const TableColumn* key : keys_) {
            sql += " AND " + key->type.equal(fmt::format("heir.{}::{}", quote_name(key->name), key->type.base_name),
                                             fmt::format("fresh.c{}", position(key)), false);
        }
        return sql;
    }

    /// ON CONFLICT sees only the parent's own rows.
    void add_update_of_heirs(InsertSql& insert, const std::string& fresh) const {
        insert.reads_table = true;
        if (!insert.updates) return;
        std::vector<std::string> assignments;
        for (const TableColumn* column : given_) {
            if (is_key(column) || column->always_identity) continue;
            const std::string name = quote_name(column->name);
            assignments.push_back(name + " = " +
                                  combined(target_->on_conflict, fmt::format("fresh.c{}", position(column)),
                                           fmt::format("heir.{}::{}", name, column->type.base_name)));
        }
        insert.sql = fmt::format(
            "WITH heirs AS (UPDATE {} heir SET {} FROM {} WHERE {} RETURNING 1), own AS ({} RETURNING 1) "
            "SELECT FROM heirs UNION ALL SELECT FROM own",
            table_->sql_name, fmt::join(assignments, ", "), fresh, is_in_heir(), insert.sql);
    }

    void add_conflict_clause(InsertSql& insert) const {
        std::vector<std::string> keys;
        keys.reserve(keys_.size());
        for (const TableColumn* key : keys_) keys.push_back(quote_name(key->name));
        std::vector<std::string> assignments;
        for (const TableColumn* column : given_) {
            if (is_key(column) || column->always_identity) continue;
            const std::string name = quote_name(column->name);
            assignments.push_back(name + " = " + combined(target_->on_conflict, "excluded." + name, "present." + name));
        }
        insert.updates = !assignments.empty();
        insert.sql += fmt::format(" ON CONFLICT ({}) DO {}{}", fmt::join(keys, ", "),
                                  insert.updates ? "UPDATE SET " : "NOTHING", fmt::join(assignments, ", "));
    }

    const Table* table_;
    const Target* target_;
    bool checks_whole_row_;
    std::vector<const TableColumn*> given_;
    std::vector<const TableColumn*> keys_;
};

}  // namespace

std::string combined(OnConflict policy, const std::string& fresh, const std::string& old) {
    if (policy == OnConflict::replace) return fresh;
    return policy == OnConflict::merge ? fmt::format("coalesce({}, {})", fresh, old)
                                       : fmt::format("coalesce({}, {})", old, fresh);
}

std::string_view overriding(const Table& table) {
    // A view's columns do not show the identities behind them.
    const bool may_matter =
        table.traits.sharding != Sharding::mpp || std::ranges::any_of(table.columns, &TableColumn::always_identity);
    return may_matter ? " OVERRIDING SYSTEM VALUE" : "";
}

InsertSql insert_sql(const Mapping& mapping, const ColumnList& columns, const std::vector<bool>& binary,
                     const Target& target) {
    return Builder(mapping, columns, target).build(binary);
}

}  // namespace headrace::pg
