#pragma once

#include <headrace/database.hpp>
#include <string>

namespace hudi {

/// Makes this program's tables and functions in the schema headrace, or brings them up to date.
void migrate(headrace::Database& database);

/// The same for all but a sync from a path. It throws for an MPP database, since the rest rests on row-level security.
void migrate_for_tasks(headrace::Database& database);

/// Gives a complaint about the current role's privileges on the table $1, or NULL. It needs nothing to be installed.
inline constexpr const char* lacking_privileges_sql = R"(
    SELECT 'permission denied: the role ' || current_user || ' lacks ' || pg_catalog.string_agg(privilege, ', ')
        || ' on the target ' || $1::regclass
    FROM pg_catalog.unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) privilege
    WHERE NOT pg_catalog.has_table_privilege($1::regclass, privilege))";

}  // namespace hudi
