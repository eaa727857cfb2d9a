#include "postgres/write/insert_sql.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "postgres/client/connection.hpp"
#include "postgres/target/key.hpp"
#include "postgres/write/arrays.hpp"
#include "postgres/write/upsert_rules.hpp"

namespace headrace::pg {
namespace {

std::vector<const TableColumn*> columns_given(const Mapping& mapping, const ColumnList& columns) {
    std::vector<const TableColumn*> given;
    for (const std::size_t i : columns) given.push_back(mapping.bindings[i].column);
    return given;
}

/// Writes the INSERT or upsert that takes a chunk's columns as arrays.
class Builder {
public:
    Builder(const Mapping& mapping, const ColumnList& columns, const std::vector<bool>& binary, const Target& target)
        : table_(mapping.table.get()),
          target_(&target),
          binary_(&binary),
          given_(columns_given(mapping, columns)),
          rules_(*table_, target, given_),
          index_(index_on(*table_, target.upsert_key)) {
        const auto checked = [](const TableColumn& column) {
            return column.generated && (column.not_null || column.type.domain);
        };
        checks_whole_row_ =
            table_->traits.has_checks || table_->traits.needs_insert || std::ranges::any_of(table_->columns, checked);
        for (const std::string& key : target.upsert_key) keys_.push_back(table_->find(key));
        has_key_ = !keys_.empty() && std::ranges::all_of(keys_, [&](const TableColumn* key) { return is_given(key); });
        std::vector<std::string> inputs;
        for (std::size_t i = 0; i < given_.size(); ++i)
            inputs.push_back(fmt::format("{} AS c{}", unnested(given_[i]->type, i + 1, binary[i]), i));
        inputs_ = fmt::format("{}", fmt::join(inputs, ", "));
    }

    [[nodiscard]] InsertSql build() const {
        InsertSql insert{.sql = insert_clause(),
                         .updates = !rules_.assigned().empty(),
                         .reads_table = needs_old_row(),
                         .spares_identical_rows = rules_.spares_identical_rows()};
        if (keys_.empty()) return insert;
        if (has_key_ && insert.updates) insert.look_up_sql = look_up_sql();
        // ON CONFLICT sees only the parent's own rows, and cannot use a deferrable index at all.
        const bool is_deferrable = index_ != nullptr && index_->is_deferrable;
        insert.takes_twins = !insert.updates && !is_deferrable;
        insert.needs_look_up = is_deferrable || !target_->newest_by.empty();
        const bool searches = has_key_ && (is_deferrable || table_->traits.has_heirs);
        std::string is_other = is_same_key("other");
        if (!is_deferrable)
            is_other += fmt::format(" AND other.tableoid <> {}::regclass", quote_literal(table_->sql_name));
        if (searches)
            insert.sql += fmt::format(" WHERE NOT EXISTS (SELECT FROM {} other WHERE {})", table_->sql_name, is_other);
        if (!is_deferrable) insert.sql += conflict_clause();
        insert.reads_table |= searches;
        if (!searches || !insert.updates) return insert;
        const UpsertRules::Values old = stored_in("other");
        insert.sql = fmt::format(
            "WITH others AS (UPDATE {} other SET {} FROM (SELECT {}) fresh WHERE {} AND {} RETURNING 1), "
            "own AS ({} RETURNING 1) SELECT FROM others UNION ALL SELECT FROM own",
            table_->sql_name, rules_.assignments(fresh(), old), inputs_, is_other, rules_.must_write(fresh(), old),
            insert.sql);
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

    [[nodiscard]] UpsertRules::Values fresh() const {
        return [this](const TableColumn& column) { return fmt::format("fresh.c{}", position(&column)); };
    }
    [[nodiscard]] static UpsertRules::Values stored_in(const std::string& alias) {
        return [alias](const TableColumn& column) {
            return fmt::format("{}.{}::{}", alias, quote_name(column.name), column.type.base_name);
        };
    }

    [[nodiscard]] std::string insert_clause() const {
        std::vector<std::string> names;
        std::vector<std::string> values;
        const bool completes = needs_old_row();
        for (const TableColumn* column : given_) {
            names.push_back(quote_name(column->name));
            // A trigger would be applied to the stored value a second time.
            const bool completed = completes && !is_key(column) && !table_->traits.has_triggers;
            values.push_back(completed ? combined(target_->on_conflict, fresh()(*column), stored_in("stored")(*column))
                                       : fresh()(*column));
        }
        for (const TableColumn& column : table_->columns) {
            if (!completes || !must_carry_over(column)) continue;
            names.push_back(quote_name(column.name));
            values.push_back(column.has_default
                                 ? fmt::format("CASE WHEN stored.headrace_found THEN stored.{} ELSE {} END",
                                               names.back(), column.default_sql)
                                 : "stored." + names.back());
        }
        // Greenplum 6 knows no alias.
        return fmt::format("INSERT INTO {}{} ({}){} SELECT {} FROM (SELECT {}) fresh{}", table_->sql_name,
                           keys_.empty() ? "" : " AS present", fmt::join(names, ", "), overriding(*table_),
                           fmt::join(values, ", "), inputs_, completes ? " LEFT" + old_row_join("*") : "");
    }

    [[nodiscard]] bool must_carry_over(const TableColumn& column) const {
        if (is_given(&column) || column.generated || column.from_sequence()) return false;
        return column.required() || (column.type.domain && !column.has_default) || checks_whole_row_;
    }

    /// ON CONFLICT checks the row that would be inserted, even when it goes on to update. A row that is only a
    /// part of what will be stored must therefore be completed from the old one first.
    [[nodiscard]] bool needs_old_row() const {
        if (!has_key_ || table_->traits.opaque) return false;
        const auto may_be_partial = [&](const TableColumn* column) {
            return !is_key(column) && (column->not_null || column->type.domain || checks_whole_row_);
        };
        const bool fills_nulls =
            target_->on_conflict == OnConflict::merge || target_->on_conflict == OnConflict::deduplicate;
        return (fills_nulls && std::ranges::any_of(given_, may_be_partial)) ||
               std::ranges::any_of(table_->columns, [&](const TableColumn& column) { return must_carry_over(column); });
    }

    /// An expression of the index, as it is for the fresh row.
    [[nodiscard]] std::string for_fresh_row(const std::string& expression,
                                            const std::vector<std::string>& reads) const {
        std::vector<std::string> values;
        for (const std::string& name : reads) {
            const TableColumn& column = *table_->find(name);
            const bool has_constant = column.has_default && !column.from_sequence() && !column.generated;
            const std::string value =
                is_given(&column) ? fresh()(column) : (has_constant ? column.default_sql : "NULL");
            values.push_back(fmt::format("({})::{} AS {}", value, column.type.base_name, quote_name(name)));
        }
        return fmt::format("(SELECT {} FROM (SELECT {}) headrace_row)", expression, fmt::join(values, ", "));
    }

    /// Whether the row `alias`, which must be the nearest in scope, would conflict with the fresh one.
    [[nodiscard]] std::string is_same_key(const std::string& alias) const {
        std::vector<std::string> equal;
        for (const std::string& name : index_ != nullptr ? index_->columns : target_->upsert_key) {
            const TableColumn& key = *table_->find(name);
            const bool is_rounded =
                key.type.modifier >= 0 && !key.type.is(Codec::text) && (key.type.is_basic() || key.type.is_spatial());
            const std::string value = is_rounded ? fmt::format("{}::{}", fresh()(key), key.type_name) : fresh()(key);
            const bool nulls_too = index_ != nullptr && index_->nulls_are_equal && !key.not_null;
            equal.push_back(key.type.equal(stored_in(alias)(key) + (index_ != nullptr ? index_->collate(name) : ""),
                                           value, nulls_too));
        }
        for (const std::string& each : index_ != nullptr ? index_->expressions : std::vector<std::string>())
            equal.push_back(fmt::format("({}) = {}", each, for_fresh_row(each, index_->expression_columns)));
        if (index_ != nullptr && !index_->predicate.empty())
            equal.push_back(fmt::format("({}) AND {}", index_->predicate,
                                        for_fresh_row(index_->predicate, index_->predicate_columns)));
        return fmt::format("{}", fmt::join(equal, " AND "));
    }

    /// Joins these columns of the row with the fresh row's key, as `stored`.
    [[nodiscard]] std::string old_row_join(const std::string& columns) const {
        if (table_->traits.sharding != Sharding::citus) {
            return fmt::format(
                " JOIN LATERAL (SELECT true AS headrace_found, {} FROM {} stored WHERE {} LIMIT 1) stored ON true",
                columns, table_->sql_name, is_same_key("stored"));
        }
        // Citus cannot look rows up one by one, so it fetches all that may match.
        std::vector<std::string> among{"true"};
        for (const std::string& name : index_ != nullptr ? index_->columns : target_->upsert_key) {
            const TableColumn& key = *table_->find(name);
            const std::size_t at = position(&key);
            const std::string value = fmt::format("{}::{}", quote_name(key.name), key.type.base_name);
            among.push_back(fmt::format("({} {} ANY (SELECT {}){})", value, key.type.equals,
                                        unnested(key.type, at + 1, (*binary_)[at]),
                                        key.not_null ? "" : " OR " + value + " IS NULL"));
        }
        return fmt::format(" JOIN (SELECT true AS headrace_found, * FROM {} WHERE {} OFFSET 0) stored ON {}",
                           table_->sql_name, fmt::join(among, " AND "), is_same_key("stored"));
    }

    [[nodiscard]] std::string look_up_sql() const {
        std::set<std::string> columns;
        for (const TableColumn* column : given_) columns.insert(quote_name(column->name));
        if (!target_->newest_by.empty()) columns.insert(quote_name(table_->find(target_->newest_by)->name));
        std::vector<std::string> keys;
        for (const TableColumn* key : keys_) keys.push_back(stored_in("stored")(*key));
        const bool has_one_form =
            is_bytewise(*table_, target_->upsert_key) &&
            std::ranges::all_of(keys_, [&](const TableColumn* key) { return (*binary_)[position(key)]; });
        const UpsertRules::Values old = stored_in("stored");
        return fmt::format(
            "SELECT pg_catalog.string_agg(fresh.n::text || CASE WHEN {} THEN 'o' WHEN {} THEN 'r' ELSE 'u' END, ''), "
            "{} "
            "FROM (SELECT {}, pg_catalog.generate_subscripts($1, 1) AS n) fresh{}",
            rules_.is_older(fresh(), old), rules_.is_repeat(fresh(), old),
            has_one_form ? "true" : fmt::format("count(*) = count(DISTINCT ROW({}))", fmt::join(keys, ", ")), inputs_,
            old_row_join(fmt::format("{}", fmt::join(columns, ", "))));
    }

    [[nodiscard]] std::string conflict_clause() const {
        std::vector<std::string> elements;
        for (const std::string& name : index_ != nullptr ? index_->columns : target_->upsert_key)
            elements.push_back(quote_name(table_->find(name)->name));
        for (const std::string& each : index_ != nullptr ? index_->expressions : std::vector<std::string>())
            elements.push_back('(' + each + ')');
        const std::string clause =
            fmt::format(" ON CONFLICT ({}){}", fmt::join(elements, ", "),
                        index_ != nullptr && !index_->predicate.empty() ? " WHERE " + index_->predicate : "");
        if (rules_.assigned().empty()) return clause + " DO NOTHING";
        const UpsertRules::Values excluded = UpsertRules::values_in("excluded");
        const UpsertRules::Values present = UpsertRules::values_in("present");
        return fmt::format("{} DO UPDATE SET {} WHERE {}", clause, rules_.assignments(excluded, present),
                           rules_.must_write(excluded, present));
    }

    const Table* table_;
    const Target* target_;
    const std::vector<bool>* binary_;
    std::vector<const TableColumn*> given_;
    UpsertRules rules_;
    const ConflictIndex* index_;
    std::vector<const TableColumn*> keys_;
    bool has_key_ = false;  ///< There is one, and the rows have all of it.
    bool checks_whole_row_ = false;
    std::string inputs_;
};

}  // namespace

std::string_view overriding(const Table& table) {
    // A view's columns do not show the identities behind them.
    const bool may_matter =
        table.traits.sharding != Sharding::mpp || std::ranges::any_of(table.columns, &TableColumn::always_identity);
    return may_matter ? " OVERRIDING SYSTEM VALUE" : "";
}

InsertSql insert_sql(const Mapping& mapping, const ColumnList& columns, const std::vector<bool>& binary,
                     const Target& target) {
    return Builder(mapping, columns, binary, target).build();
}

}  // namespace headrace::pg
