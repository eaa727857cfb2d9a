#include "postgres/write/staged_upsert.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/batch/cells.hpp"
#include "postgres/write/insert_sql.hpp"
#include "postgres/write/text_rows.hpp"
#include "postgres/write/upsert_rules.hpp"

namespace headrace::pg {
namespace {

constexpr const char* stage_name = "pg_temp.headrace_stage";
/// Up to this many, rows are worth neither statistics nor a new file, both of which write to the catalog.
constexpr std::size_t few_staged_rows = 2000;

/// The columns of the key that the rows lack, and whose defaults may make them equal to a stored row's.
std::vector<TableColumn> defaulted_keys(const Mapping& mapping, const ColumnList& columns, const Target& target) {
    std::vector<TableColumn> keys;
    for (const TableColumn& column : mapping.table->columns) {
        const auto names_it = [&](const std::string& key) { return mapping.table->find(key) == &column; };
        const auto binds_it = [&](std::size_t i) { return mapping.bindings[i].column == &column; };
        if (std::ranges::none_of(target.upsert_key, names_it) || std::ranges::any_of(columns, binds_it)) continue;
        if (column.generated)
            throw Error(ErrorCode::destination, "on an MPP database, the `upsert_key` cannot have a generated column");
        if (column.has_default && !column.from_sequence()) keys.push_back(column);
    }
    return keys;
}

/// The folded rows as text, bound for a table with just these columns and then the `defaulted` ones.
Piece staged_rows(const UpsertBatch& fold, const Mapping& mapping, const ColumnList& columns,
                  const std::vector<TableColumn>& defaulted) {
    const auto table = std::make_shared<Table>(
        Table{.sql_name = stage_name, .bare_name = "headrace_stage", .traits = {.sharding = Sharding::mpp}});
    table->columns.reserve(columns.size() + defaulted.size());
    const auto staging = std::make_shared<Mapping>(Mapping{.table = table});
    std::vector<Field> fields;
    std::vector<Column> texts;
    for (std::size_t position = 0; position < columns.size(); ++position) {
        TableColumn& column = table->columns.emplace_back(*mapping.bindings[columns[position]].column);
        column.default_sql.clear();
        staging->bindings.push_back({.field = position, .column = &column});
        fields.push_back({.name = column.name});
        ColumnBuilder text(Kind::text);
        for (std::size_t index = 0; index < fold.size(); ++index) {
            const Cell cell = fold.source(index, position).cell(columns[position]);
            if (cell.is_null()) {
                text.append_null();
            } else {
                text.append_text(text_of(cell));
            }
        }
        texts.push_back(text.finish());
    }
    table->columns.insert(table->columns.end(), defaulted.begin(), defaulted.end());
    const Batch batch(Schema(std::move(fields)), texts);
    return {
        .rows = std::make_shared<const Converted>(Converted{.mapping = staging,
                                                            .batch = batch,
                                                            .columns = std::move(texts),
                                                            .cells = std::vector<std::optional<Cells>>(columns.size()),
                                                            .refused = {},
                                                            .bytes = approximate_bytes(batch)}),
        .end = fold.size()};
}

void declare_stage(Connection& connection, const Table& stage) {
    std::vector<std::string> definitions;
    for (const TableColumn& column : stage.columns)
        definitions.push_back(quote_name(column.name) + ' ' + column.type_name +
                              (column.default_sql.empty() ? "" : " DEFAULT " + column.default_sql));
    const std::string sql =
        fmt::format("CREATE TEMP TABLE headrace_stage ({}) ON COMMIT DELETE ROWS DISTRIBUTED RANDOMLY",
                    fmt::join(definitions, ", "));
    if (connection.kept()[stage_name] == sql) return;
    connection.execute(fmt::format("DROP TABLE IF EXISTS {}; {}", stage_name, sql));
    if (connection.keeps_tables()) connection.kept()[stage_name] = sql;
}

void check_twins(Connection& connection, const std::vector<std::string>& keys) {
    if (connection
            .query(fmt::format("SELECT true FROM {0} WHERE ({1}) IS NOT NULL GROUP BY {1} HAVING count(*) > 1 LIMIT 1",
                               stage_name, fmt::join(keys, ", ")))
            .empty()) {
        return;
    }
    connection.kept().clear();
    refuse_twins();
}

}  // namespace

void staged_upsert(Connection& connection, Statement& carrier, const UpsertBatch& fold, const Mapping& mapping,
                   const ColumnList& columns, const Target& target, UpsertOutcome& outcome) {
    const Piece rows = staged_rows(fold, mapping, columns, defaulted_keys(mapping, columns, target));
    const Table& stage = *rows.rows->mapping->table;
    declare_stage(connection, stage);
    carrier.add(rows);
    carrier.finish();

    std::vector<std::string> names;
    std::vector<std::string> keys;
    std::vector<std::string> matches;
    std::vector<const TableColumn*> given;
    for (const TableColumn& column : stage.columns) {
        const std::string& name = names.emplace_back(quote_name(column.name));
        const auto names_it = [&](const std::string& key) { return mapping.table->find(key)->name == column.name; };
        if (std::ranges::any_of(target.upsert_key, names_it)) {
            keys.push_back(name);
            matches.push_back(fmt::format("present.{0} = fresh.{0}", name));
        }
        given.push_back(mapping.table->find(column.name));
    }
    // A key with a NULL, or with a sequence's next value, equals no other.
    const bool is_keyed = std::ranges::all_of(target.upsert_key, [&](const std::string& key) {
        return std::ranges::find(keys, quote_name(mapping.table->find(key)->name)) != keys.end();
    });
    const bool few = rows.size() <= few_staged_rows;
    // An MPP database's planner avoids nested loops, and so would read the whole table for a few rows.
    connection.defer(few ? "SET LOCAL enable_nestloop = on"
                         : fmt::format("SET LOCAL enable_nestloop TO DEFAULT; ANALYZE {}", stage_name));
    const std::string match = is_keyed ? fmt::format("{}", fmt::join(matches, " AND ")) : "false";
    const std::string& table = mapping.table->sql_name;
    if (is_keyed && rows.size() > 1) check_twins(connection, keys);
    const UpsertRules rules(*mapping.table, target, given);
    const UpsertRules::Values fresh = UpsertRules::values_in("fresh");
    const UpsertRules::Values present = UpsertRules::values_in("present");
    const bool updates = is_keyed && !rules.assigned().empty();
    std::uint64_t older = 0;
    if (updates && !target.newest_by.empty()) {
        const std::string sql =
            fmt::format("SELECT count(*) FROM {} fresh WHERE EXISTS (SELECT 1 FROM {} present WHERE {} AND {})",
                        stage_name, table, match, rules.is_older(fresh, present));
        older = static_cast<std::uint64_t>(connection.query(sql).at(0).number(0));
    }
    std::uint64_t updated = 0;
    if (updates) {
        updated = connection.execute_binary(
            fmt::format("UPDATE {} present SET {} FROM {} fresh WHERE {} AND {}", table,
                        rules.assignments(fresh, present), stage_name, match, rules.must_write(fresh, present)),
            {});
    }
    const std::uint64_t inserted = connection.execute_binary(
        fmt::format(
            "INSERT INTO {0} ({1}){4} SELECT * FROM {2} fresh WHERE NOT EXISTS (SELECT 1 FROM {0} present WHERE {3})",
            table, fmt::join(names, ", "), stage_name, match, overriding(*mapping.table)),
        {});
    const char* emptying = few ? "DELETE FROM" : "TRUNCATE";
    connection.defer(fmt::format("{} {}", connection.keeps_tables() ? emptying : "DROP TABLE", stage_name));
    // Without a unique index, one new row may update several.
    const std::uint64_t matched = rows.size() - std::min<std::uint64_t>(rows.size(), inserted + older);
    updated = std::min(updated, matched);
    outcome.counts.updated += updated;
    outcome.skipped += older;
    (updates && rules.spares_identical_rows() ? outcome.counts.unchanged : outcome.skipped) += matched - updated;
}

}  // namespace headrace::pg
