#include "postgres/source/snapshot.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/strings.hpp"
#include "postgres/client/citus_settings.hpp"

namespace headrace::pg {
namespace {

/// A pooler with no free connection makes its client wait, and says nothing.
constexpr std::chrono::seconds joining_limit{3};

/// Anything but a scan of just its range would read the whole table for each.
constexpr const char* by_ranges_sql =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_tidscan = on; SET LOCAL jit = off; "
    "SET LOCAL max_parallel_workers_per_gather = 0";

}  // namespace

void begin_reading(Connection& connection) {
    connection.defer(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = "
        "postgres; "
        "SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex");
    if (connection.server_version() >= 90600) connection.defer("SET LOCAL idle_in_transaction_session_timeout = 0");
    // A role's limits are meant for its queries, and `timeout` is there for this one.
    connection.defer("SET LOCAL statement_timeout = 0");
    if (connection.server_version() >= 170000) connection.defer("SET LOCAL transaction_timeout = 0");
}

Snapshot::Snapshot(std::unique_ptr<Connection> first, std::string table, const std::string& given)
    : endpoint_(first->endpoint()), table_(std::move(table)), free_{first.get()} {
    begin_reading(*first);
    if (!given.empty()) first->defer("SET TRANSACTION SNAPSHOT " + quote_literal(given));
    if (!table_.empty()) first->defer(fmt::format("LOCK TABLE {} IN ACCESS SHARE MODE", table_));
    if (!first->query("SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus'").empty()) {
        has_citus_ = true;
        share_settings_with_workers(*first);
    }
    connections_.push_back(std::move(first));
}

void Snapshot::check_sight(const std::string& select_sql) {
    // Planning locks the tables. pg_class then shows their files as of the snapshot, and the function as they are.
    first().query(select_sql + " LIMIT 0");
    const std::vector<Record> changed = first().query(R"(
        SELECT relation::regclass FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class c ON c.oid = relation
        WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation'
            AND (c.oid IS NULL OR (relfilenode <> 0 AND relfilenode <> pg_catalog.pg_relation_filenode(relation))))");
    if (!changed.empty())
        throw Error(ErrorCode::transient, printable(changed[0].text(0), 300) + " was replaced just as reading began");
}

void Snapshot::share() {
    first().defer(by_ranges_sql);
    name_ = first().query("SELECT pg_catalog.pg_export_snapshot()").at(0).text(0);
}

std::unique_ptr<Connection> Snapshot::join() const {
    auto connection = std::make_unique<Connection>(endpoint_, joining_limit);
    begin_reading(*connection);
    connection->defer("SET TRANSACTION SNAPSHOT " + quote_literal(name_));
    // Behind DDL that waits for the first connection, this one would wait for ever.
    if (!table_.empty()) connection->defer(fmt::format("LOCK TABLE {} IN ACCESS SHARE MODE NOWAIT", table_));
    if (has_citus_) share_settings_with_workers(*connection);
    connection->execute(by_ranges_sql);
    connection->clear_limit();
    return connection;
}

Connection* Snapshot::borrow(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (free_.empty() && !name_.empty()) {
        std::string refusal;
        try {
            return connections_.emplace_back(join()).get();
        } catch (const ServerError& error) {
            refusal = error.to_error().failure().message;
        } catch (const Error& error) {
            if (error.code() == ErrorCode::cancelled) throw;
            refusal = error.failure().message;
        }
        name_.clear();
        if (endpoint_.log)
            endpoint_.log(LogLevel::warning,
                          fmt::format("the source is read on {} connection{}: {}", connections_.size(),
                                      connections_.size() == 1 ? "" : "s", refusal));
    }
    if (!returned_.wait(lock, stop, [&] { return !free_.empty(); })) return nullptr;
    Connection* connection = free_.back();
    free_.pop_back();
    return connection;
}

void Snapshot::give_back(Connection* connection) {
    const std::scoped_lock lock(mutex_);
    free_.push_back(connection);
    if (has_ended_) close_free();
    returned_.notify_one();
}

void Snapshot::end() {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    close_free();
}

void Snapshot::close_free() {
    for (const Connection* connection : std::exchange(free_, {}))
        std::erase_if(connections_, [&](const auto& each) { return each.get() == connection; });
}

}  // namespace headrace::pg
