#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "headrace/api.hpp"
#include "headrace/source.hpp"

namespace headrace {

/// Give either a table or a query.
struct PostgresSourceOptions {
    std::string db{};     ///< As PostgresOptions::db.
    std::string table{};  ///< As Target::table. It may be a view.
    std::string query{};
    /// The longest wait for any one answer. 0 is no limit, except 30 s for connecting.
    std::chrono::milliseconds timeout{0};
    /// From pg_export_snapshot(), in a transaction that stays open and has locked the tables. Empty is a new one.
    std::string snapshot{};
};

/// Reads rows as they were at one moment, in a read-only transaction: a large table in ranges, with a connection for
/// each lane. Values of types that have no exact Kind, numeric among them, come as text. It cannot take a label.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_postgres(PostgresSourceOptions options);

struct ReplicationOptions {
    std::string db{};           ///< As PostgresOptions::db. Its role needs REPLICATION.
    std::string slot{};         ///< A logical slot with the plugin pgoutput.
    std::string publication{};  ///< Its tables' changes are read.
    bool until_idle = false;    ///< Ends with the last transaction that had committed at the start.
};

/// Reads a server's changes by logical replication, in the order of their commits. Each batch names its table as its
/// target, and has the server's own text for each value. No commit splits a transaction of the source, and the slot is
/// advanced only afterwards. Under a label each change arrives exactly once, and otherwise at least once.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> read_replication(ReplicationOptions options);

}  // namespace headrace
