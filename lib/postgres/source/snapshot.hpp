#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Begins a read-only transaction in which a value's text reads the same on any server. It goes with the next
/// statement.
void begin_reading(Connection& connection);

/// Connections that all see the database as it was at one moment. Any thread may use it.
class Snapshot {
public:
    /// With a `table`, that is locked first, since a snapshot does not hide a TRUNCATE. `given` names an exported one.
    Snapshot(std::unique_ptr<Connection> first, std::string table, const std::string& given = {});

    /// The first connection, for use before any is lent.
    [[nodiscard]] Connection& first() { return *connections_.front(); }
    /// Throws if `select_sql` reads a table that was emptied, rewritten or made after the snapshot, while no lock held
    /// that back. It would seem to have no rows.
    void check_sight(const std::string& select_sql);
    /// Lets further connections join.
    void share();

    /// Opens a connection if none is free, or waits for one if no more can be had. Null if stopped.
    [[nodiscard]] Connection* borrow(const std::stop_token& stop);
    void give_back(Connection* connection);
    /// Closes each connection as soon as it is free, since the load's finalize SQL may wait for them.
    void end();

private:
    void close_free();
    [[nodiscard]] std::unique_ptr<Connection> join() const;

    Endpoint endpoint_;
    std::string table_;
    bool has_citus_ = false;
    std::string name_;  ///< Empty if no more may join.
    bool has_ended_ = false;
    std::mutex mutex_;
    std::condition_variable_any returned_;
    std::vector<std::unique_ptr<Connection>> connections_;
    std::vector<Connection*> free_;
};

}  // namespace headrace::pg
