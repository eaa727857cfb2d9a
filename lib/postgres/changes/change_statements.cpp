#include "postgres/changes/change_statements.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "postgres/write/copy_statement.hpp"

namespace headrace::pg {
namespace {

using By = ChangeStatements::By;

/// COPY takes a round trip more.
constexpr std::size_t fewest_copied = 16;

std::string find_row(ChangeQuery& query, Steps steps, By by) {
    return query.find_by([&](std::size_t row, std::size_t column) {
        const Change& change = *steps[row]->change;
        return by == By::old_key ? change.old_cell(column) : change.cell(column);
    });
}

std::string add_values(ChangeQuery& query, Steps steps, std::size_t column) {
    return query.add(column, [&](std::size_t row) { return steps[row]->cell(column); });
}

}  // namespace

std::vector<std::size_t> ChangeStatements::given_columns(Steps steps) const {
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < table_->table->columns.size(); ++column) {
        if (std::ranges::any_of(steps, [&](const Step* step) { return step->source(column) != nullptr; }))
            columns.push_back(column);
    }
    return columns;
}

std::string ChangeStatements::look_up(Steps steps, By by) {
    ChangeQuery query = query_for(steps);
    const std::string found = find_row(query, steps, by);
    // EXISTS could be planned as one scan of the whole table.
    return query.select(fmt::format(
        "SELECT pg_catalog.string_agg(coalesce((SELECT '1'::text FROM {} WHERE {} LIMIT 1), '0'), '') FROM {}",
        query.stored(), found, query.fresh()));
}

std::uint64_t ChangeStatements::insert(Steps steps) {
    // One statement has one list of columns, and those left out of it take their defaults.
    std::vector<std::size_t> defaulted;
    for (const std::size_t column : given_columns(steps)) {
        if (table_->column(column).has_default) defaulted.push_back(column);
    }
    std::map<std::string, std::vector<const Step*>> by_form;
    std::string form(defaulted.size() + 1, '0');
    for (const Step* step : steps) {
        form[0] = step->sources != nullptr ? '1' : '0';
        for (std::size_t i = 0; i < defaulted.size(); ++i)
            form[i + 1] = step->source(defaulted[i]) != nullptr ? '1' : '0';
        by_form[form].push_back(step);
    }
    std::uint64_t dropped = 0;
    for (const auto& [shared, alike] : by_form) {
        const bool may_copy = shared[0] == '0' && !table_->table->traits.needs_insert && alike.size() >= fewest_copied;
        dropped += may_copy ? copy(alike) : insert_from_arrays(alike);
    }
    return dropped;
}

std::uint64_t ChangeStatements::copy(Steps steps) {
    CopyStatement statement(*connection_, CopyStatement::Order::kept);
    for (std::size_t first = 0, last = 0; first < steps.size(); first = last) {
        const Change& start = *steps[first]->change;
        const auto follows = [&](std::size_t i) {
            return steps[i]->change->batch == start.batch && steps[i]->change->row == start.row + (i - first);
        };
        while (last < steps.size() && follows(last)) ++last;
        statement.add({.rows = start.batch->values.rows(), .begin = start.row, .end = start.row + (last - first)});
    }
    return statement.finish();
}

std::uint64_t ChangeStatements::insert_from_arrays(Steps steps) {
    ChangeQuery query = query_for(steps);
    std::vector<std::string> names;
    std::vector<std::string> values;
    for (const std::size_t column : given_columns(steps)) {
        names.push_back(quote_name(table_->column(column).name));
        values.push_back(add_values(query, steps, column));
    }
    const std::string& table = table_->table->sql_name;
    const std::uint64_t stored = query.execute(
        names.empty() ? fmt::format("INSERT INTO {} SELECT FROM pg_catalog.generate_series(1, {})", table, steps.size())
                      : fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}", table,
                                    fmt::join(names, ", "), fmt::join(values, ", "), query.fresh()));
    return steps.size() - std::min<std::uint64_t>(steps.size(), stored);
}

// A key that stays equal may still be spelt anew, as 1.0 for 1.00.
bool ChangeStatements::is_assigned(std::size_t column, By by) const {
    if (table_->is_key(column) && by == By::old_key) return true;
    const TableColumn& declared = table_->column(column);
    return !declared.always_identity && !declared.generated && !(table_->is_key(column) && table_->plain_key);
}

std::uint64_t ChangeStatements::update(Steps steps, By by) {
    std::vector<std::size_t> columns = given_columns(steps);
    std::erase_if(columns, [&](std::size_t column) { return !is_assigned(column, by); });
    if (columns.empty()) return 0;
    std::vector<std::size_t> partial;
    std::ranges::copy_if(columns, std::back_inserter(partial), [&](std::size_t column) {
        return std::ranges::any_of(steps, [&](const Step* step) { return step->source(column) == nullptr; });
    });
    ChangeQuery query = query_for(steps);
    std::string marks;
    for (const Step* step : steps) {
        for (const std::size_t column : partial) marks += step->source(column) != nullptr ? '\1' : '\0';
    }
    const std::string given = partial.empty() ? "" : query.add_bytes(marks, partial.size());
    std::vector<std::string> assignments;
    for (const std::size_t column : columns) {
        std::string value = add_values(query, steps, column);
        if (const auto mark = std::ranges::find(partial, column); mark != partial.end()) {
            value = fmt::format("CASE pg_catalog.get_byte({}, {}) WHEN 1 THEN {} ELSE {} END", given,
                                mark - partial.begin(), value, query.value_in("stored", column));
        }
        assignments.push_back(quote_name(table_->column(column).name) + " = " + value);
    }
    const std::string found = find_row(query, steps, by);
    return query.execute(fmt::format("UPDATE {} SET {} FROM {} WHERE {}", query.stored(), fmt::join(assignments, ", "),
                                     query.fresh(), found));
}

void ChangeStatements::move_onto(const Step& step) {
    const Step* const only = &step;
    const Steps steps(&only, 1);
    ChangeQuery query = query_for(steps);
    std::vector<std::string> assignments;
    for (std::size_t column = 0; column < table_->table->columns.size(); ++column) {
        if (!is_assigned(column, By::key)) continue;
        const std::string name = quote_name(table_->column(column).name);
        assignments.push_back(name + " = " +
                              (step.source(column) != nullptr ? add_values(query, steps, column) : "gone." + name));
    }
    if (assignments.empty()) return remove(steps, By::old_key);
    const std::string old_row = find_row(query, steps, By::old_key);
    const std::string other_row = find_row(query, steps, By::key);
    query.execute(
        fmt::format("WITH gone AS (DELETE FROM {0} USING {1} WHERE {2} RETURNING stored.*) UPDATE {0} SET {3} FROM "
                    "{1}, gone WHERE {4}",
                    query.stored(), query.fresh(), old_row, fmt::join(assignments, ", "), other_row));
}

void ChangeStatements::remove(Steps steps, By by) {
    ChangeQuery query = query_for(steps);
    const std::string found = find_row(query, steps, by);
    query.execute(fmt::format("DELETE FROM {} USING {} WHERE {}", query.stored(), query.fresh(), found));
}

void ChangeStatements::truncate() {
    // The server truncates no table that has checks still to run.
    connection_->execute(fmt::format("SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE {}; SET CONSTRAINTS ALL DEFERRED",
                                     table_->table->sql_name));
}

}  // namespace headrace::pg
