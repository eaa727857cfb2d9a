#pragma once

#include <optional>
#include <string>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// A row in headrace.request_keys that names a slot's latest transaction, and commits with it. After a crash the server
/// may hand a transaction's number out again, so only such a row can tell whether it committed.
class CommitMarks {
public:
    /// Nothing if this role can neither make the table nor use it. The connection has no transaction open.
    [[nodiscard]] static std::optional<CommitMarks> open(Connection& connection);

    /// It goes along with the next statement.
    void put(Connection& connection, std::size_t slot, const std::string& transaction) const;
    [[nodiscard]] bool has(Connection& connection, const std::string& transaction) const;
    /// Those of a process that was killed expire after a week.
    void remove(Connection& connection) const;

private:
    std::string owner_;
};

}  // namespace headrace::pg
