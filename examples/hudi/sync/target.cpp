#include "hudi/sync/target.hpp"

#include "hudi/faults.hpp"
#include "hudi/format/json.hpp"

namespace hudi {

std::string facts_of(const Config& config, const std::optional<TableSchema>& schema) {
    Json facts = {{"key", config.key_fields},
                  {"partition", config.partition_fields},
                  {"ordering", Json::array()},
                  {"payload_class", config.payload_class},
                  {"has_meta_fields", config.has_meta_fields},
                  {"columns", Json::array()}};
    if (!schema) return json_text(facts);
    for (const headrace::Field& field : schema->columns().fields()) {
        facts["columns"].push_back(
            {{"name", field.name}, {"type", schema->sql_type(field.name)}, {"is_meta", is_meta_field(field.name)}});
    }
    for (const std::string& path : config.ordering_fields) {
        if (schema->field_at(path) != nullptr) facts["ordering"].push_back(schema->column_of(path));
    }
    // A generated key, or one inside a record, is no column.
    if (config.key_fields.empty() ||
        !std::ranges::all_of(config.key_fields, [&](const std::string& name) { return schema->has(name); }))
        facts["key"] = {meta::record_key};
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
        database.execute(database.query(sql, {name, facts, map}).at(0).text(0));
        (void)map_columns(database, find_target(database, name), facts, map);
    });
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
