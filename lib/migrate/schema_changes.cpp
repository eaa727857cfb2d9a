#include "migrate/schema_changes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"

namespace headrace::migration {
namespace {

constexpr const char* cut_over_now =
    "Stop the source's writers and run headrace cutover, which copies that table again.";

bool has_column(const std::vector<SourceColumn>& columns, const std::string& name) {
    return std::ranges::find(columns, name, &SourceColumn::name) != columns.end();
}

Plan::Table& add_partition(Connection& source, Connection& target, Plan& plan, Oid oid, const std::string& name,
                           bool may_differ) {
    // A table's row type is written once, when the table is made.
    const std::vector<Record> found = source.query(R"(
        SELECT c.oid::regclass, pg_partition_root(c.oid), i.xmin = t.xmin, relfilenode
        FROM pg_class c JOIN pg_inherits i ON inhrelid = c.oid JOIN pg_type t ON t.oid = reltype
        WHERE c.oid = $1 AND relispartition)",
                                                   {std::to_string(oid)});
    // It has been dropped or detached since, and its changes are of no use.
    if (found.empty()) return plan.tables.emplace_back(Plan::Table{.oid = oid, .sql = name});
    const Record& row = found[0];
    if (!row.flag(2) && !may_differ) {
        throw Error(
            ErrorCode::input,
            fmt::format("the table {} was attached as a partition, and the rows that it had are not in the stream",
                        printable(row.text(0), 300)),
            cut_over_now);
    }
    const auto is_flat = [&](const Plan::Table& table) { return table.destination == row.text(1); };
    const bool is_own_table = !target.is_mpp() && std::ranges::none_of(plan.tables, is_flat);
    for (const Record& level : source.query(R"(
        SELECT format('CREATE TABLE IF NOT EXISTS %s PARTITION OF %s %s %s', id, inhparent::regclass, pg_get_expr(relpartbound, id),
                      'PARTITION BY ' || pg_get_partkeydef(id))
        FROM pg_partition_ancestors($1::oid) WITH ORDINALITY levels (id, height)
            JOIN pg_class c ON c.oid = id JOIN pg_inherits ON inhrelid = id ORDER BY height DESC)",
                                            {std::to_string(oid)})) {
        if (is_own_table) target.execute(level.text(0));
    }
    return plan.tables.emplace_back(Plan::Table{.oid = oid,
                                                .sql = row.text(0),
                                                .destination = row.text(is_own_table ? 0 : 1),
                                                .file = static_cast<Oid>(row.number(3)),
                                                .is_followed = true});
}

/// The table to alter, since a partition takes its columns from its root.
std::string owner_of_columns(Connection& target, const std::string& table) {
    if (target.is_mpp()) return table;
    return target.query("SELECT coalesce(pg_partition_root($1::regclass), $1::regclass)", {table}).at(0).text(0);
}

void add_column(Connection& source, Connection& target, Plan& plan, const Plan::Table& table, const std::string& column,
                bool may_differ) {
    // The server keeps the value that the older rows have, unless it has written that into each of them.
    const std::vector<Record> found = source.query(R"(
        SELECT format_type(atttypid, atttypmod), CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END,
            (atthasdef OR attidentity <> '') AND relfilenode <> $3::oid, t.oid < 10000,
            CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation END, typcategory = 'A' AND atthasmissing
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = $1 AND attname = $2 AND NOT attisdropped)",
                                                   {std::to_string(table.oid), column, std::to_string(table.file)});
    const std::string subject = fmt::format("the new column {} of {}", in_quotes(column), printable(table.sql, 300));
    if (found.empty())
        throw Error(ErrorCode::input, subject + " has been renamed or dropped again",
                    "Add a column of that name at the target, and run this again.");
    const Record& row = found[0];
    if (row.is_null(1) && row.flag(2) && !may_differ)
        throw Error(ErrorCode::input,
                    subject + " has older values that are not in the stream, since the table has been rewritten",
                    cut_over_now);
    const std::string owner = owner_of_columns(target, table.destination);
    const bool is_plain = target.is_mpp();
    target.execute(fmt::format("ALTER TABLE {} ADD {} {}{}{}", owner, pg::quote_name(column),
                               is_plain && !row.flag(3) ? "text" : row.text(0), is_plain ? "" : row.text(4),
                               row.is_null(1) ? "" : " DEFAULT " + pg::quote_literal(row.text(1))));
    plan.unfinished_columns[owner].push_back(column);
}

void add_columns(Connection& source, Connection& target, Plan& plan, const Plan::Table& table,
                 const pg::Relation& relation, bool may_differ) {
    const std::vector<SourceColumn> stored = columns_of(target, table.destination);
    const std::vector<SourceColumn> present = columns_of(source, std::to_string(table.oid));
    for (const auto& [name, is_key, type, modifier] : relation.columns) {
        if (has_column(stored, name)) continue;
        const auto is_gone = [&](const SourceColumn& column) { return !has_column(present, column.name); };
        if (const auto gone = std::ranges::find_if(stored, is_gone); gone != stored.end()) {
            throw Error(ErrorCode::input,
                        fmt::format("{} has gained the column {} and lost {}, which may be the same one",
                                    printable(table.sql, 300), in_quotes(name), in_quotes(gone->name)),
                        "Rename or drop that column at the target too, and run this again.");
        }
        add_column(source, target, plan, table, name, may_differ);
        if (const Log& log = target.endpoint().log)
            log(LogLevel::info,
                fmt::format("{}: added the column {}", printable(table.destination, 300), in_quotes(name)));
    }
}

}  // namespace

bool fits_target(Connection& target, const Plan& plan, const pg::Relation& relation) {
    const auto table = std::ranges::find(plan.tables, relation.oid, &Plan::Table::oid);
    if (table == plan.tables.end()) return false;
    if (table->destination.empty()) return true;
    const std::vector<SourceColumn> stored = columns_of(target, table->destination);
    return std::ranges::all_of(relation.columns, [&](const auto& column) { return has_column(stored, column.name); });
}

std::string retyped_column(Connection& source, Connection& target, const Plan& plan, const pg::Relation& relation) {
    const auto table = std::ranges::find(plan.tables, relation.oid, &Plan::Table::oid);
    if (table == plan.tables.end() || table->destination.empty()) return {};
    const std::vector<SourceColumn> stored = columns_of(target, table->destination);
    const std::vector<SourceColumn> present = columns_of(source, std::to_string(relation.oid));
    for (const auto& [name, is_key, type, modifier] : relation.columns) {
        const auto twin = std::ranges::find(stored, name, &SourceColumn::name);
        const auto now = std::ranges::find(present, name, &SourceColumn::name);
        if (twin == stored.end() || now == present.end() || holds_all_of(*twin, *now)) continue;
        // Changes from before the ALTER still have the old type.
        if (source.query("SELECT format_type($1, $2)", {std::to_string(type), std::to_string(modifier)})
                .at(0)
                .text(0) == now->type)
            return fmt::format("the source has changed the column {} of {} to {}", in_quotes(name),
                               printable(table->sql, 300), printable(now->type, 200));
    }
    return {};
}

void adapt_target(Connection& source, Connection& target, Plan& plan, const pg::Relation& relation, bool may_differ) {
    if (const std::string change = retyped_column(source, target, plan, relation); !change.empty())
        throw Error(ErrorCode::input, change, "Make the same change at the target, and run this again.");
    Plan next = plan;
    target.execute("BEGIN");
    try {
        const auto known = std::ranges::find(next.tables, relation.oid, &Plan::Table::oid);
        const Plan::Table table = known != next.tables.end()
                                      ? *known
                                      : add_partition(source, target, next, relation.oid, relation.name, may_differ);
        if (!table.destination.empty()) add_columns(source, target, next, table, relation, may_differ);
        save_plan(target, next);
        target.execute("COMMIT");
    } catch (...) {
        (void)target.roll_back();
        throw;
    }
    plan = std::move(next);
    relax_target(target, plan, true);
}

void relax_target(Connection& target, Plan& plan, bool for_changes) {
    if (target.is_mpp()) return;
    std::vector<std::string> names;
    for (const Plan::Table& table : plan.tables) {
        if (!table.destination.empty()) names.push_back(table.destination);
    }
    const std::vector<Record> changes = target.query(R"(
        WITH given (id) AS (SELECT to_regclass(name) FROM unnest($1::text[]) name),
        leaves (id) AS (TABLE given UNION SELECT relid FROM given, pg_partition_tree(id) WHERE isleaf),
        acting (id, kind, name, mode) AS (
            SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger
            UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite)
        SELECT format('ALTER TABLE ONLY %s DISABLE %s %I', id::regclass, kind, name),
            format('ALTER TABLE ONLY %s ENABLE %s %s %I', id::regclass, CASE mode WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, kind, name)
        FROM acting WHERE mode IN ('A', 'R') AND id IN (TABLE leaves)
        UNION ALL SELECT format('ALTER TABLE %s ALTER %I SET GENERATED BY DEFAULT', attrelid::regclass, attname),
            format('ALTER TABLE %s ALTER %I SET GENERATED ALWAYS', attrelid::regclass, attname)
        FROM pg_attribute WHERE $2 AND attidentity = 'a' AND NOT attisdropped
            AND attrelid IN (SELECT coalesce(pg_partition_root(id), id) FROM given))",
                                                     {pg::array_parameter(names), for_changes ? "t" : "f"});
    if (changes.empty()) return;
    target.defer("BEGIN");
    for (const Record& change : changes) {
        target.defer(change.text(0));
        plan.restoring_sql.push_back(change.text(1));
    }
    save_plan(target, plan);
    target.execute("COMMIT");
}

void restore_target(Connection& target, const Plan& plan) {
    for (const std::string& sql : plan.restoring_sql) {
        try {
            target.execute(sql);
        } catch (const pg::ServerError& error) {
            // Someone has dropped or renamed it meanwhile.
            if (error.sqlstate != "42P01" && error.sqlstate != "42703" && error.sqlstate != "42704") throw;
        }
    }
}

void finish_columns(Connection& source, Connection& target, const Plan& plan) {
    for (const auto& [table, columns] : plan.unfinished_columns) {
        for (const Record& row : source.query(R"(
            SELECT attname, pg_get_expr(adbin, adrelid), attnotnull FROM pg_attribute
                LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = to_regclass($1) AND attname = ANY ($2::name[]))",
                                              {table, pg::array_parameter(columns)})) {
            const std::string alter = fmt::format("ALTER TABLE {} ALTER {} ", table, pg::quote_name(row.text(0)));
            target.execute(alter + (row.is_null(1) || target.is_mpp() ? "DROP DEFAULT" : "SET DEFAULT " + row.text(1)));
            if (row.flag(2)) target.execute(alter + "SET NOT NULL");
        }
    }
}

std::vector<std::string> catch_up_definitions(Connection& source, Connection& target, Plan& plan) {
    std::vector<std::string> missed;
    const auto note = [&](const std::string& table, std::string_view what) {
        missed.push_back(fmt::format("{}: {}", printable(table, 300), what));
    };
    const SourceTables tables(source, plan.filter);
    const std::vector<Record> published = source.query(
        "SELECT format('%I.%I', schemaname, tablename)::regclass::oid FROM pg_publication_tables WHERE pubname = $1",
        {plan.slot});
    for (const SourceTable* table : tables.with_rows()) {
        const auto is_it = [&](const Record& row) { return row.number(0) == table->oid; };
        const bool is_known = std::ranges::find(plan.tables, table->oid, &Plan::Table::oid) != plan.tables.end();
        if (!is_known && std::ranges::none_of(published, is_it)) {
            if (std::ranges::find(plan.left_out, table->oid) == plan.left_out.end())
                note(table->sql, "it is new, and was not copied");
            continue;
        }
        const std::vector<SourceColumn> columns = columns_of(source, table->sql);
        pg::Relation relation{.oid = table->oid, .name = table->sql};
        for (const SourceColumn& column : columns) {
            if (!column.is_generated) relation.columns.push_back({.name = column.name});
        }
        if (!fits_target(target, plan, relation)) adapt_target(source, target, plan, relation, true);
        const Plan::Table& planned = *std::ranges::find(plan.tables, table->oid, &Plan::Table::oid);
        if (planned.sql != table->sql) note(planned.sql, "the source now calls it " + printable(table->sql, 300));
        if (!plan.makes_tables || target.is_mpp()) continue;
        const std::vector<SourceColumn> stored = columns_of(target, planned.destination);
        for (const SourceColumn& column : columns) {
            const auto twin = std::ranges::find(stored, column.name, &SourceColumn::name);
            if (twin == stored.end()) {
                note(table->sql, "the target lacks the new column " + in_quotes(column.name));
            } else if (twin->type != column.type) {
                note(table->sql, fmt::format("the source's column {} is now {}", in_quotes(column.name),
                                             printable(column.type, 200)));
            }
        }
        for (const SourceColumn& column : stored) {
            if (!has_column(columns, column.name))
                note(table->sql, "the source has dropped the column " + in_quotes(column.name));
        }
    }
    for (const SourceTable& each : tables.all()) {
        const bool is_known =
            std::ranges::count(plan.sequences, each.sql) + std::ranges::count(plan.left_out, each.oid) > 0;
        if (each.kind == 'S' && each.is_selected && !is_known && !target.is_mpp())
            note(each.sql, "it is new, and was not copied");
    }
    for (const Plan::Table& table : plan.tables) {
        if (!table.destination.empty() && tables.find(table.oid) == nullptr)
            note(table.sql, "the source has dropped it");
    }
    return missed;
}

}  // namespace headrace::migration
