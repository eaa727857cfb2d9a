#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "headrace/gateway.hpp"
#include "postgres/client/connection.hpp"

namespace headrace {

/// The columns that a row's fields go to, by position, at one time.
struct ColumnOrder {
    struct Entry {
        std::int64_t number = 0;
        std::string name;
        bool operator==(const Entry&) const = default;
    };

    std::int64_t relation = 0;
    std::vector<Entry> fields;
    bool operator==(const ColumnOrder&) const = default;

    /// What its columns are called now: the same column after a rename, or else the one with its name.
    /// Empty for one that has gone.
    [[nodiscard]] std::vector<std::string> names_in(const ColumnOrder& now) const;
};

/// It waits for no lock, and sees what is committed. Null if there is no such table.
[[nodiscard]] std::shared_ptr<const ColumnOrder> read_layout(pg::Connection& connection, const std::string& sql_name,
                                                             const GatewayTable& options);

/// Every column, with its name, number and why rows leave it out.
[[nodiscard]] std::vector<TableInfo::Column> read_columns(pg::Connection& connection, const std::string& sql_name,
                                                          const GatewayTable& options);

}  // namespace headrace
