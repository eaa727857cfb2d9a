#include "postgres/changes/change_statements.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <sstream>

#include "postgres/write/copy_statement.hpp"
#include "postgres/write/insert_sql.hpp"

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

std::string planner_settings(const Connection& connection, bool by_index) {
    // There a table need have no index, and the planner would by itself avoid one that it has.
    if (connection.is_mpp()) return fmt::format("SET LOCAL enable_nestloop TO {}", by_index ? "on" : "DEFAULT");
    return fmt::format(
        "SET LOCAL enable_seqscan TO {0}; SET LOCAL enable_hashjoin TO {0}; "
        "SET LOCAL enable_mergejoin TO {0}; SET LOCAL jit TO {0}",
        by_index ? "off" : "DEFAULT");
}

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
    if (table_->is_sharded()) {
        // A subquery for each row would bring the whole table to one server.
        std::istringstream places(
            query.select(fmt::format("SELECT pg_catalog.string_agg(fresh.place::text, ' ') FROM {} JOIN {} ON {}",
                                     query.fresh(), query.stored(), found)));
        std::string marks(steps.size(), '0');
        for (std::size_t place = 0; places >> place;) marks.at(place - 1) = '1';
        return marks;
    }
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
                      : fmt::format("INSERT INTO {} ({}){} SELECT {} FROM {}", table, fmt::join(names, ", "),
                                    overriding(*table_->table), fmt::join(values, ", "), query.fresh()));
    return steps.size() - std::min<std::uint64_t>(steps.size(), stored);
}

// A key that stays equal may still be spelt anew, as 1.0 for 1.00.
bool ChangeStatements::is_assigned(std::size_t column, By by) const {
    if (table_->is_key(column) && by == By::old_key) return true;
    const TableColumn& declared = table_->column(column);
    return !declared.always_identity && !declared.generated &&
           !(table_->is_key(column) && (table_->plain_key || table_->is_sharded()));
}

std::vector<std::string> ChangeStatements::new_values(ChangeQuery& query, Steps steps,
                                                      const std::vector<std::size_t>& columns) const {
    const auto givers_of = [&](std::size_t column) {
        return static_cast<std::size_t>(
            std::ranges::count_if(steps, [&](const Step* step) { return step->source(column) != nullptr; }));
    };
    std::vector<std::size_t> partial;
    std::vector<bool> is_given;
    for (const std::size_t column : columns) {
        const std::size_t givers = givers_of(column);
        is_given.push_back(givers > 0);
        if (givers > 0 && givers < steps.size()) partial.push_back(column);
    }
    std::string marks;
    for (const Step* step : steps) {
        for (const std::size_t column : partial) marks += step->source(column) != nullptr ? '\1' : '\0';
    }
    const std::string given = partial.empty() ? "" : query.add_bytes(marks, partial.size());
    std::vector<std::string> values;
    for (const std::size_t column : columns) {
        std::string value =
            is_given[values.size()] ? add_values(query, steps, column) : query.value_in("stored", column);
        if (const auto mark = std::ranges::find(partial, column); mark != partial.end()) {
            value = fmt::format("CASE pg_catalog.get_byte({}, {}) WHEN 1 THEN {} ELSE {} END", given,
                                mark - partial.begin(), value, query.value_in("stored", column));
        }
        values.push_back(std::move(value));
    }
    return values;
}

std::uint64_t ChangeStatements::update(Steps steps, By by) {
    std::vector<std::size_t> columns = given_columns(steps);
    std::erase_if(columns, [&](std::size_t column) { return !is_assigned(column, by); });
    if (columns.empty()) return 0;
    ChangeQuery query = query_for(steps);
    std::vector<std::string> assignments = new_values(query, steps, columns);
    for (std::size_t i = 0; i < columns.size(); ++i)
        assignments[i].insert(0, quote_name(table_->column(columns[i]).name) + " = ");
    const std::string found = find_row(query, steps, by);
    return query.execute(fmt::format("UPDATE {} SET {} FROM {} WHERE {}", query.stored(), fmt::join(assignments, ", "),
                                     query.fresh(), found));
}

/// An UPDATE cannot take a row to another of Citus's shards, or of Greenplum 6's partitions.
void ChangeStatements::move(Steps steps) {
    if (!table_->is_sharded()) return void(update(steps, By::old_key));
    std::vector<std::size_t> columns;
    std::vector<std::string> names;
    for (std::size_t column = 0; column < table_->table->columns.size(); ++column) {
        if (table_->column(column).generated) continue;
        columns.push_back(column);
        names.push_back(quote_name(table_->column(column).name));
    }
    ChangeQuery query = query_for(steps);
    const std::vector<std::string> values = new_values(query, steps, columns);
    const std::string found = find_row(query, steps, By::old_key);
    query.execute(fmt::format("INSERT INTO {} ({}){} SELECT {} FROM {} JOIN {} ON {}", table_->table->sql_name,
                              fmt::join(names, ", "), overriding(*table_->table), fmt::join(values, ", "),
                              query.fresh(), query.stored(), found));
    remove(steps, By::old_key);
}

void ChangeStatements::move_onto(const Step& step) {
    const Step* const only = &step;
    const Steps steps(&only, 1);
    if (table_->is_sharded()) {
        remove(steps, By::key);
        return move(steps);
    }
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

/// Rows are compared as text, since some types have no equality, and 1.0 is not the row with 1.00.
std::uint64_t ChangeStatements::remove_equal(Steps steps) {
    if (table_->table->traits.sharding == Sharding::citus || table_->table->traits.opaque) {
        throw Error(ErrorCode::destination,
                    table_->table->sql_name +
                        " is distributed or is not a plain table, so it needs a key for a delete or an update");
    }
    std::map<std::vector<std::size_t>, std::vector<const Step*>> by_columns;
    for (const Step* const& step : steps) by_columns[given_columns({&step, 1})].push_back(step);
    const bool has_segments = connection_->is_mpp();
    connection_->defer(planner_settings(*connection_, false) + "; SET LOCAL enable_nestloop TO off");
    std::uint64_t removed = 0;
    for (const auto& [columns, alike] : by_columns) {
        if (columns.empty()) continue;
        ChangeQuery query = query_for(alike);
        std::vector<std::string> given;
        std::vector<std::string> stored;
        for (const std::size_t column : columns) {
            given.push_back(add_values(query, alike, column) + "::" + table_->column(column).type_name);
            stored.push_back("stored." + quote_name(table_->column(column).name));
        }
        removed += query.execute(fmt::format(R"(
            DELETE FROM {0} USING (
                SELECT stored.tableoid AS part, stored.ctid AS tuple, {4} AS segment, wanted.copies,
                    pg_catalog.row_number() OVER (PARTITION BY wanted.image) AS number
                FROM {0} JOIN (SELECT ROW({1})::text AS image, count(*) AS copies FROM {2} GROUP BY 1) wanted
                    ON wanted.image = ROW({3})::text) gone
            WHERE gone.number <= gone.copies AND (stored.tableoid, stored.ctid, {4}) = (gone.part, gone.tuple, gone.segment))",
                                             query.stored(), fmt::join(given, ", "), query.fresh(),
                                             fmt::join(stored, ", "), has_segments ? "stored.gp_segment_id" : "0"));
    }
    connection_->defer("SET LOCAL enable_nestloop TO DEFAULT; " + planner_settings(*connection_, true));
    return removed;
}

void ChangeStatements::truncate() {
    // The tables that refer to it are emptied by changes of their own, and TRUNCATE would have to name them all.
    if (table_->referenced) return connection_->execute("DELETE FROM " + table_->relation());
    // The server truncates no table that has checks still to run.
    connection_->execute(
        fmt::format("SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE {}; SET CONSTRAINTS ALL DEFERRED", table_->relation()));
}

}  // namespace headrace::pg
