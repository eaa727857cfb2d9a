#include "postgres/client/citus_settings.hpp"

namespace headrace::pg {

void share_settings_with_workers(Connection& connection) {
    // Citus passes on the whole text of a query that has a SET LOCAL, so each must be a query of its own.
    connection.defer(R"(
        DO $$ DECLARE name text; BEGIN
            SET LOCAL citus.propagate_set_commands = local;
            FOREACH name IN ARRAY '{TimeZone, timezone_abbreviations, DateStyle, IntervalStyle, extra_float_digits}'::text[] LOOP
                EXECUTE pg_catalog.format('SET LOCAL %I = %L', name, pg_catalog.current_setting(name));
            END LOOP;
            SET LOCAL citus.propagate_set_commands = none;
        END $$)");
}

}  // namespace headrace::pg
