#include "postgres/load/writer_lock.hpp"

#include <fmt/format.h>

#include <utility>

namespace headrace::pg {

void hold_writers_off(Connection& connection, const std::string& sql_name) {
    // A session that locks a row and then waits to update it would be in a deadlock with the load, so such locks wait
    // too. But not where a foreign key takes them, since all writers of the other table would then wait.
    // An MPP database would take the stronger lock anyway, for its first UPDATE.
    const bool is_referenced = !connection.is_mpp() && !connection
                                                            .query(R"(
        SELECT FROM pg_catalog.pg_constraint WHERE contype = 'f' AND conrelid <> confrelid AND confrelid IN (
            SELECT $1::regclass UNION SELECT relid FROM pg_catalog.pg_partition_tree($1::regclass)) LIMIT 1)",
                                                                   {sql_name})
                                                            .empty();
    connection.defer(
        fmt::format("LOCK TABLE {} IN {} MODE", sql_name, is_referenced ? "SHARE ROW EXCLUSIVE" : "EXCLUSIVE"));
}

std::string sync_condition(const Target& target) {
    // The line ends any comment in it.
    return target.sync_where.empty() ? "true" : '(' + target.sync_where + "\n)";
}

void WriterLock::take(Connection& connection, const std::string& sql_name, const Target& target, bool can_restart) {
    hold_writers_off(connection, sql_name);
    const Record now =
        connection
            .query(fmt::format(R"(
        SELECT pg_catalog.txid_current(), (pg_catalog.txid_current() - coalesce(max(pg_catalog.age(backend_xid)), 0)) & 4294967295,
            (SELECT relkind IN ('r', 'p') FROM pg_catalog.pg_class WHERE oid = {}::regclass)
            AND NOT EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname IN ('citus', 'timescaledb'))
        FROM {} WHERE datname = pg_catalog.current_database())",
                               quote_literal(sql_name),
                               connection.is_mpp() ? "(SELECT NULL::xid, NULL::name) none (backend_xid, datname)"
                                                   : "pg_catalog.pg_stat_activity"))
            .at(0);
    const std::string earlier = std::exchange(holder_, now.text(0));
    if (earlier == holder_) return;
    const std::string from = fmt::format("FROM {} WHERE {}", sql_name, sync_condition(target));
    const auto count = [&] {
        return static_cast<std::uint64_t>(connection.query("SELECT pg_catalog.count(*) " + from).at(0).number(0));
    };
    if (earlier.empty()) {
        horizon_ = now.text(1);
        // Counting all partitions could take far longer than replacing one.
        if (can_restart && now.flag(2) && !connection.is_mpp() && target.mode != LoadMode::replace_partitions)
            rows_ = count();
        return;
    }
    const std::string any_newer =
        fmt::format("SELECT FROM {} WHERE pg_catalog.age(xmin) BETWEEN 0 AND pg_catalog.age('{}'::xid) LIMIT 1",
                    sql_name, horizon_);
    if (rows_ && count() == *rows_ && connection.query(any_newer).empty()) return;
    throw Error(ErrorCode::destination,
                fmt::format("the load lost the lock that held other writers off, and {}",
                            rows_ ? "one of them has changed the table since"
                                  : "cannot tell whether they have changed the table since"),
                "Running it again will overwrite their changes.");
}

std::stop_token WriterLock::new_stop_token() {
    following_.reset();
    stop_ = std::stop_source();
    return stop_.get_token();
}

void WriterLock::follow(const std::stop_token& stop) {
    following_.reset();
    following_.emplace(stop, [source = stop_]() mutable { source.request_stop(); });
}

}  // namespace headrace::pg
