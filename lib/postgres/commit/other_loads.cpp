#include "postgres/commit/other_loads.hpp"

#include <fmt/format.h>

namespace headrace::pg {

void claim_several_connections(Connection& connection, const Table& table, std::int32_t load) {
    const std::string kind = fmt::format("pg_catalog.hashtext('headrace connections {}')", table.root);
    connection.defer(fmt::format("SELECT pg_catalog.pg_advisory_xact_lock_shared({}, {})", kind, load));
    const std::vector<Record> others = connection.query(fmt::format(R"(
        SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_database d ON d.oid = database
        WHERE locktype = 'advisory' AND classid = {}::oid AND objid <> {} AND objsubid = 2
            AND datname = pg_catalog.current_database())",
                                                                    kind, load));
    if (!others.empty()) throw Error(ErrorCode::busy, "another load is writing to the table on several connections");
}

void take_turn(Connection& connection, const Table& table, bool alone) {
    connection.defer(
        fmt::format("SELECT pg_catalog.pg_advisory_xact_lock{}(pg_catalog.hashtext('headrace turn'), {}::oid::int)",
                    alone ? "" : "_shared", table.root));
    if (alone) connection.execute({});
}

}  // namespace headrace::pg
