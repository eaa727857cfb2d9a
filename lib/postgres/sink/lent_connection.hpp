#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/load/sink_state.hpp"
#include "postgres/mpp/cluster.hpp"
#include "postgres/schema/table.hpp"

namespace headrace {

/// A connection from a pool that several sinks share, which a Transaction brings along in its hooks.
struct detail::LentConnection {
    pg::Connection* connection = nullptr;
    /// If set, the table's lock is first tried without waiting. This is called, with no transaction open, if that
    /// fails.
    std::function<void()> before_waiting{};

    struct LockedTable {
        pg::TargetState target;
        std::shared_ptr<const pg::Table> table;
    };
    /// If set, the slot locks no table of its own. `after_begin` locks those that the batches name as their targets,
    /// and this finds each.
    std::function<LockedTable(const std::string&)> find_table{};

    // The slot fills these in before `after_begin`. The table is locked by then, and stays as it is until the end.
    std::shared_ptr<const pg::Table> table{};
    std::int64_t backend = 0;
};

namespace pg {

/// A sink with no connection of its own, for transactions that each bring one. Its table need not exist until they do.
[[nodiscard]] std::shared_ptr<Sink> sink_for_lent_connections(PostgresOptions options, const std::string& sql_name,
                                                              std::shared_ptr<Cluster> cluster);

}  // namespace pg
}  // namespace headrace
