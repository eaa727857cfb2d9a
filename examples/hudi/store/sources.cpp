#include "hudi/store/sources.hpp"

#include "hudi/library.hpp"
#include "hudi/store/schema.hpp"
#include "hudi/sync/target.hpp"

namespace hudi {
namespace {

using headrace::Database;
using headrace::Record;

constexpr const char* qualified_name = "(pg_catalog.pg_identify_object('pg_class'::regclass, relation, 0)).identity";

void require_owner(Database& database, const std::string& what) {
    if (database.query("SELECT pg_catalog.has_table_privilege('headrace.hudi_sources', 'INSERT')").at(0).flag(0))
        return;
    throw headrace::Error(headrace::ErrorCode::destination,
                          "permission denied: only the role that installed headrace-hudi may " + what);
}

}  // namespace

std::string read_facts(const std::string& location) {
    return facts_of(TableReader(location).facts());
}

void install(Database& database, const std::string& schema) {
    migrate_for_tasks(database);
    database.transaction([&] {
        // A period may also be an interval, and a map JSON.
        for (const Record& statement : database.query(R"sql(
            SELECT pg_catalog.format('CREATE OR REPLACE FUNCTION %I.%I(%s) RETURNS %s LANGUAGE sql AS %L',
                $1::text, proname,
                CASE WHEN other IS NULL THEN arguments ELSE pg_catalog.regexp_replace(
                    arguments, name || ' text( DEFAULT .*)?$', name || ' ' || other) END,
                pg_catalog.pg_get_function_result(oid),
                pg_catalog.format('SELECT * FROM headrace.%I(%s)', proname, (
                    SELECT pg_catalog.string_agg('$' || n || '::' || proargtypes[n - 1]::regtype, ', ' ORDER BY n)
                    FROM pg_catalog.generate_series(1, pronargs) n)))
            FROM pg_catalog.pg_proc, pg_catalog.pg_get_function_arguments(oid) arguments,
                (VALUES (NULL, NULL), ('period', 'interval'), ('map', 'json'), ('map', 'jsonb')) also (name, other)
            WHERE pronamespace = 'headrace'::regnamespace AND proname ~ '^(hudi_(get|set_sync|show|sync)|pg_(task|show)_)'
                AND (name IS NULL OR name = ANY (proargnames)))sql",
                                                      {schema}))
            database.execute(statement.text(0));
    });
}

std::string attach(Database& database, const std::string& name, const std::string& location) {
    const std::string facts = read_facts(location);
    migrate_for_tasks(database);
    require_owner(database, "attach a source");
    std::string view;
    database.transaction([&] {
        database.execute(
            "DELETE FROM headrace.hudi_sources WHERE relation NOT IN (SELECT oid FROM pg_catalog.pg_class)");
        if (!find_attached(database, name)) {
            const Record made = database
                                    .query(R"sql(
                SELECT pg_catalog.format('CREATE VIEW %s AS SELECT %s WHERE headrace.hudi_has_no_rows_here()',
                    headrace.hudi_quoted($1), pg_catalog.string_agg(
                        pg_catalog.format('NULL::%s AS %I', item ->> 'type', item ->> 'name'), ', '))
                FROM pg_catalog.jsonb_array_elements($2::jsonb -> 'columns') item WHERE item -> 'is_meta' = 'false')sql",
                                           {name, facts})
                                    .at(0);
            database.execute(made.text(0));
        }
        const std::string sql = R"(
            INSERT INTO headrace.hudi_sources (relation, path, facts) VALUES ($1::regclass, $2, $3)
            ON CONFLICT (relation) DO UPDATE SET path = $2, facts = $3 RETURNING )";
        const std::string relation = database.describe(name).value().name;
        view = database.query(sql + qualified_name, {relation, normal_location(location), facts}).at(0).text(0);
    });
    return view;
}

std::optional<Source> find_attached(Database& database, const std::string& name) {
    const std::optional<headrace::TableDefinition> view = database.describe(name);
    if (!view) return std::nullopt;
    migrate_for_tasks(database);
    const Record row =
        database
            .query(std::string("SELECT path, ") + qualified_name + " FROM headrace.hudi_source($1::regclass)",
                   {view->name})
            .at(0);
    return Source{.location = row.text(0), .name = row.text(1)};
}

std::string as_row(Database& database, const Source& source, bool keep) {
    const std::string location = normal_location(source.location);
    if (keep && source.name.empty()) {
        require_owner(database, "submit a task for a path; others name an attached source");
        database.query(R"(
            INSERT INTO headrace.hudi_sources (path, facts) SELECT $1, $2
            WHERE NOT EXISTS (SELECT FROM headrace.hudi_sources WHERE relation IS NULL AND path = $1))",
                       {location, read_facts(location)});
    }
    return database
        .query(R"(
        SELECT ROW((SELECT min(id) FROM headrace.hudi_sources WHERE path = $2 AND relation IS NOT DISTINCT FROM named),
                   named, $2::text, $3::jsonb)::headrace.hudi_sources
        FROM (SELECT nullif($1, '')::regclass) AS given (named))",
               {source.name, location, read_facts(location)})
        .at(0)
        .text(0);
}

Source source_for(Database& database, const std::string& id, const std::string& role) {
    const std::vector<Record> rows = database.query(std::string("SELECT path, ") + qualified_name + R"(,
            CASE WHEN relation IS NULL THEN pg_catalog.has_table_privilege($2::name, 'headrace.hudi_sources', 'INSERT')
                 ELSE pg_catalog.has_table_privilege($2::name, relation, 'SELECT') END
        FROM headrace.hudi_sources WHERE id = $1)",
                                                    {id, role});
    if (rows.empty() || rows[0].is_null(2)) refuse("the source has been dropped");
    if (!rows[0].flag(2)) {
        throw headrace::Error(headrace::Failure{
            .code = headrace::ErrorCode::destination,
            .message = "permission denied: the role " + role + " lacks SELECT on the source " + rows[0].text(1),
            .sqlstate = "42501"});
    }
    return {.location = rows[0].text(0), .name = rows[0].text(1)};
}

}  // namespace hudi
