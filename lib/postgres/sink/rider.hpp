#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "engine/job/transaction.hpp"
#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/mpp/cluster.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// An errand that brings its own connection, and has statements of its own in the transaction.
/// These may throw ServerError.
class Rider : public Transaction {
public:
    [[nodiscard]] virtual Connection& connection() = 0;
    /// Whether to try first for the table's lock without waiting.
    [[nodiscard]] virtual bool is_hasty() const = 0;
    /// The table's lock may have to be waited for. No transaction is open.
    virtual void before_waiting() = 0;
    /// The table is locked, and stays as it is until the end.
    virtual void locked(const std::shared_ptr<const Table>& table, std::int64_t backend) = 0;
    /// The server has judged every row.
    virtual void written() = 0;
    /// Only the commit is left. What this defers goes along with it.
    virtual void checked() = 0;
};

/// A sink for Riders into one table, which need not exist until they come.
[[nodiscard]] std::shared_ptr<TransactionSink> rider_sink(PostgresOptions options, const std::string& sql_name,
                                                          std::shared_ptr<Cluster> cluster);

}  // namespace headrace::pg
