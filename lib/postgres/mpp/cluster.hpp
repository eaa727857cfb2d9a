#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/mpp/segment_listener.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace::pg {

/// Whether an MPP database's segments pull the rows, and from where. Any thread may use it.
class Cluster {
public:
    /// Throws if the options about clusters make no sense.
    explicit Cluster(const PostgresOptions& options);

    /// Starts to listen or announces a fallback, and drops what crashed loads have left. No transaction may be open.
    void open(Connection& connection);
    /// Null if rows go by COPY.
    [[nodiscard]] std::shared_ptr<SegmentListener> listener(Connection& connection);
    /// Gives the port up.
    void close();

private:
    [[nodiscard]] std::shared_ptr<SegmentListener> decide(Connection& connection) const;

    Route route_;
    std::string advertised_;
    PortRange ports_;
    std::mutex mutex_;
    std::optional<std::shared_ptr<SegmentListener>> listener_;
};

/// SQL that gives every process of the segments the settings by which values are read. Greenplum's reading processes
/// forget a SET LOCAL at once, so the settings are made for the session. Those not named go back to their defaults.
[[nodiscard]] std::string segment_settings_sql(bool keeps_zone, bool keeps_date_style);

/// Where slots can write to a table that Citus distributes: the empty host, and then the other nodes.
[[nodiscard]] std::vector<std::string> citus_hosts(Connection& connection, const Mapping& mapping);
/// Throws unless the server that answered at such a host has the table as a distributed one.
void check_citus_node(Connection& connection, const std::string& table);

}  // namespace headrace::pg
