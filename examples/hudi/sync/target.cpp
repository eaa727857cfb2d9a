#include "hudi/sync/target.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "hudi/json.hpp"
#include "hudi/library.hpp"

namespace hudi {
namespace {

/// Tells the tables whose key is ours to change from those whose key a user has chosen.
constexpr std::string_view own_key_comment = "headrace-hudi has made this table, and keeps its key fit for the source.";

}  // namespace

std::string facts_of(const TableFacts& table) {
    Json facts = {{"key", table.key},
                  {"partition", table.partition_fields},
                  {"ordering", table.ordering_columns},
                  {"payload_class", table.payload_class},
                  {"has_meta_fields", table.has_meta_fields},
                  {"columns", Json::array()}};
    for (const TableFacts::Column& column : table.columns)
        facts["columns"].push_back({{"name", column.name}, {"type", column.sql_type}, {"is_meta", column.is_meta}});
    return json_text(facts);
}

TargetTable find_target(headrace::Database& database, const std::string& name) {
    const std::optional<headrace::TableDefinition> found = database.describe(name);
    if (!found) {
        throw headrace::Error(headrace::ErrorCode::destination, "the table " + name + " does not exist",
                              "`create` makes it in a sync.");
    }
    return {.oid = database.query("SELECT $1::regclass::oid", {found->name}).at(0).text(0), .name = found->name};
}

void create_target(headrace::Database& database, const std::string& name, const std::string& facts,
                   const std::string& map) {
    database.transaction([&] {
        database.query("SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('headrace-hudi ' || $1))", {name});
        if (database.describe(name)) return;
        const std::string sql = "SELECT headrace.hudi_create_sql($1, $2, nullif($3, '')::jsonb)";
        database.execute(database.query(sql, {database.qualified_name(name), facts, map}).at(0).text(0));
        const TargetTable target = find_target(database, name);
        database.execute(fmt::format("COMMENT ON TABLE {} IS '{}'", target.name, own_key_comment));
        (void)map_columns(database, target, facts, map);
    });
}

bool add_partition_to_key(headrace::Database& database, const TargetTable& target, const TableFacts& table,
                          const Mapping& mapping) {
    const std::vector<headrace::Record> own_key = database.query(
        "SELECT pg_catalog.quote_ident(conname) FROM pg_catalog.pg_constraint "
        "WHERE conrelid = $1 AND contype = 'p' AND pg_catalog.obj_description(conrelid, 'pg_class') = $2",
        {target.oid, std::string(own_key_comment)});
    std::vector<std::string> missing = table.partition_fields;
    std::vector<std::string> key;
    for (const auto& [column, source, is_key] : mapping) {
        if (is_key && source == "_hoodie_partition_path") return false;
        if (!is_key) continue;
        std::erase(missing, source);
        key.push_back(column);
    }
    if (own_key.empty() || missing.empty()) return false;
    const auto cannot = [&](const std::string& why) {
        refuse(fmt::format("the same record key now occurs in two Hudi partitions, and the partition cannot be added "
                           "to the key of {}: {}",
                           target.name, why),
               "Drop the table and sync with --create, or remove its comment to keep only the newest of such rows.");
    };
    for (const std::string& field : missing) {
        const auto fed = std::ranges::find(mapping, field, &Mapping::value_type::source);
        if (fed == mapping.end()) cannot("it has no column for " + field);
        key.push_back(fed->target);
    }
    const std::string columns = database
                                    .query(
                                        "SELECT pg_catalog.string_agg(pg_catalog.quote_ident(name), ', ') FROM "
                                        "pg_catalog.unnest($1::text[]) name",
                                        {headrace::Database::array(key)})
                                    .at(0)
                                    .text(0);
    try {
        database.execute(fmt::format("ALTER TABLE {0} DROP CONSTRAINT {1}, ADD CONSTRAINT {1} PRIMARY KEY ({2})",
                                     target.name, own_key[0].text(0), columns));
    } catch (const headrace::Error& error) {
        if (error.code() != headrace::ErrorCode::destination) throw;
        cannot(error.failure().message);
    }
    return true;
}

Mapping map_columns(headrace::Database& database, const TargetTable& target, const std::string& facts,
                    const std::string& map) {
    Mapping mapping;
    for (const headrace::Record& row : database.query(
             "SELECT * FROM headrace.hudi_check($1::regclass, $2, nullif($3, '')::jsonb)", {target.oid, facts, map}))
        mapping.emplace_back(row.text(0), row.text(1), row.flag(2));
    return mapping;
}

bool has_rows(headrace::Database& database, const TargetTable& target) {
    return !database.query("SELECT FROM " + target.name + " LIMIT 1").empty();
}

}  // namespace hudi
