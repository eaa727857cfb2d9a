#include "migrate/servers.hpp"

#include <algorithm>
#include <future>
#include <thread>

#include "base/require.hpp"
#include "postgres/client/connect.hpp"
#include "postgres/replication/replication_source.hpp"

namespace headrace::migration {

ConnectionPtr connect(const pg::Endpoint& endpoint) {
    pg::check_conninfo(endpoint.db, "an address");
    auto connection = std::make_unique<Connection>(endpoint);
    connection->defer("SET statement_timeout = 0; SET lock_timeout = 0; SET client_min_messages = warning");
    // A policy then fails a statement, and hides no row from it.
    if (connection->server_version() >= 90600)
        connection->defer("SET idle_in_transaction_session_timeout = 0; SET row_security = off");
    if (connection->server_version() >= 140000) connection->defer("SET idle_session_timeout = 0");
    if (connection->server_version() >= 170000) connection->defer("SET transaction_timeout = 0");
    connection->defer("SET xmloption = content; SET array_nulls = on; SET standard_conforming_strings = on");
    connection->execute(pg::portable_text_sql);
    return connection;
}

bool act_as_replica(Connection& connection) {
    try {
        connection.execute("SET session_replication_role = replica");
        return true;
    } catch (const pg::ServerError& error) {
        if (error.sqlstate != "42501") throw;
        return false;
    }
}

std::string identity_of(Connection& connection) {
    const std::string server(connection.since(90600, "(SELECT system_identifier FROM pg_control_system())", "0"));
    return connection.query("SELECT " + server + " || '/' || oid FROM pg_database WHERE datname = current_database()")
        .at(0)
        .text(0);
}

std::size_t workers_for(std::size_t parallel) {
    require(parallel <= 256, "`parallel` is at most 256");
    return parallel > 0 ? parallel : std::clamp<std::size_t>(std::thread::hardware_concurrency(), 2, 8);
}

void run_workers(std::size_t count, const std::stop_token& stop,
                 const std::function<void(const std::stop_token&)>& work, const std::function<void()>& meanwhile) {
    std::stop_source failed;
    const std::stop_callback forward(stop, [&] { failed.request_stop(); });
    std::exception_ptr first;
    const auto guarded = [&](const auto& call) {
        try {
            pg::with_errors(call);
        } catch (...) {
            if (failed.request_stop()) first = std::current_exception();
        }
    };
    std::vector<std::future<void>> workers;
    while (workers.size() < count)
        workers.push_back(std::async(std::launch::async, [&] { guarded([&] { work(failed.get_token()); }); }));
    for (const std::future<void>& worker : workers) {
        while (worker.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
            if (meanwhile) guarded(meanwhile);
        }
    }
    if (first) std::rethrow_exception(first);
    if (stop.stop_requested()) throw_cancelled();
}

}  // namespace headrace::migration
