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
        database.migrate("headrace-hudi", {privileges + format_1, format_2});
    } catch (const headrace::Error& error) {
        if (error.failure().sqlstate != "42501") throw;
        throw headrace::Error(error.code(), "the schema headrace cannot be set up: " + error.failure().message,
                              "Have an administrator run headrace-hudi install once.");
    }
}

}  // namespace hudi
