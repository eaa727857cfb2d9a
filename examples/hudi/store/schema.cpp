#include "hudi/store/schema.hpp"

#include <headrace/error.hpp>

#include "formats.hpp"

namespace hudi {

void migrate(headrace::Database& database) {
    const std::string privileges =
        std::string(
            "CREATE FUNCTION headrace.hudi_lacking_privileges(regclass) RETURNS text LANGUAGE sql STABLE AS $$") +
        lacking_privileges_sql + "$$;";
    try {
        database.migrate("headrace-hudi", {privileges + (database.is_mpp() ? mpp_format_1 : format_1), format_2});
    } catch (const headrace::Error& error) {
        if (error.failure().sqlstate != "42501") throw;
        throw headrace::Error(error.code(), "the schema headrace cannot be set up: " + error.failure().message,
                              "Have an administrator run headrace-hudi install once.");
    }
}

void migrate_for_tasks(headrace::Database& database) {
    if (database.is_mpp()) {
        throw headrace::Error(headrace::ErrorCode::destination,
                              "an MPP database has no attached sources, SQL functions or tasks of headrace-hudi",
                              "Run headrace-hudi sync with the table's path, from a scheduler.");
    }
    migrate(database);
}

}  // namespace hudi
