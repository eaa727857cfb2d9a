#include "postgres/write/fold_checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "postgres/write/row_query.hpp"
#include "postgres/write/upsert_batch.hpp"

namespace headrace::pg {
namespace {

/// Gathers the conditions under which a row might be refused.
class Faults {
public:
    Faults(const Mapping& mapping, const ColumnList& columns, OnConflict policy)
        : mapping_(&mapping), columns_(&columns), policy_(policy) {}

    /// Returns false if the constraint's verdict depends on both the new row and the stored one.
    bool add(const std::vector<std::string>& reads, bool is_validated, const std::string& fault) {
        std::map<std::string, std::size_t> given;
        for (const std::string& name : reads) {
            const std::optional<std::size_t> binding = mapping_->binding_of(name);
            if (binding && std::ranges::binary_search(*columns_, *binding)) given.emplace(name, *binding);
        }
        // All rows of a key then fare alike.
        if (given.empty()) return true;
        const auto is_assigned = [&](const auto& named) {
            const TableColumn& column = *mapping_->bindings[named.second].column;
            return fits_binary_array(column.type) && !column.always_identity;
        };
        const bool mixes = policy_ != OnConflict::replace;
        if (given.size() < reads.size() || !std::ranges::all_of(given, is_assigned) || (mixes && !is_validated) ||
            (mixes && policy_ != OnConflict::merge && reads.size() > 1))
            return false;
        conditions.push_back('(' + fault + ')');
        // A NULL would keep the stored value, which may not suit the row's others.
        for (std::size_t i = 0; mixes && reads.size() > 1 && i < reads.size(); ++i)
            conditions.push_back(quote_name(reads[i]) + " IS NULL");
        bindings.merge(given);
        return true;
    }

    std::vector<std::string> conditions;
    std::map<std::string, std::size_t> bindings;  ///< Of the columns that they read.

private:
    const Mapping* mapping_;
    const ColumnList* columns_;
    OnConflict policy_;
};

std::string missing_parent_sql(const KeyConstraint& key) {
    std::vector<std::string> values;
    values.reserve(key.columns.size());
    for (const std::string& column : key.columns) values.push_back("headrace_row." + quote_name(column));
    return fmt::format("pg_catalog.num_nulls({}) = 0 AND NOT {}", fmt::join(values, ", "), key.is_found(values));
}

}  // namespace

std::vector<bool> rows_that_pass(Connection& connection, const Constraints& constraints,
                                 std::span<const ColumnRun> runs, OnConflict policy) {
    const Mapping& mapping = *runs.front().piece.rows->mapping;
    Faults faults(mapping, runs.front().columns, policy);
    bool is_known = constraints.is_complete;
    for (const CheckConstraint& check : constraints.checks)
        is_known = is_known && faults.add(check.columns, check.is_validated, fmt::format("({}) IS FALSE", check.sql));
    for (const KeyConstraint& key : constraints.keys)
        is_known = is_known && (!key.is_foreign || faults.add(key.columns, key.is_validated, missing_parent_sql(key)));
    if (!is_known) return {};

    std::vector<RowRef> rows;
    for (const ColumnRun& run : runs) {
        for (std::size_t row = run.piece.begin; row < run.piece.end; ++row) rows.push_back({run.piece.rows.get(), row});
    }
    std::vector<bool> passes(rows.size(), true);
    if (faults.conditions.empty()) return passes;
    RowQuery query;
    std::vector<std::string> inputs;
    for (const auto& [name, binding] : faults.bindings) {
        const TableColumn& column = *mapping.bindings[binding].column;
        // A row with any other value is never folded, and that value could make the whole query fail.
        const auto certain_cell = [&, at = binding](std::size_t row) {
            return is_certain_cell(rows[row].cell(at), column) ? rows[row].cell(at) : Cell();
        };
        const auto collation = constraints.collations.find(name);
        inputs.push_back(fmt::format("{}{} AS {}", query.values(column, rows.size(), certain_cell),
                                     collation != constraints.collations.end() ? " COLLATE " + collation->second : "",
                                     quote_name(name)));
    }
    const auto failing = query.run(
        connection, fmt::format("SELECT headrace_number FROM (SELECT {}, {} AS headrace_number) headrace_row WHERE {}",
                                fmt::join(inputs, ", "), query.numbers(), fmt::join(faults.conditions, " OR ")));
    if (!failing) return {};
    for (const Record& row : *failing) passes.at(static_cast<std::size_t>(row.number(0))) = false;
    return passes;
}

}  // namespace headrace::pg
