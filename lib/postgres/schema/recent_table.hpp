#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "postgres/schema/system_catalog.hpp"

namespace headrace::pg {

/// A table's definition, for many short transactions. It is read again when its stamp has changed, and at least once a
/// second for what the stamp does not cover. Any thread may use it.
class RecentTable {
public:
    /// The connection holds the table's lock, under which table_stamp_sql gave the stamp.
    [[nodiscard]] std::shared_ptr<const Table> get(Connection& connection, const std::string& sql_name, bool upserting,
                                                   const std::string& stamp) {
        if (const std::scoped_lock lock(mutex_);
            table_ && stamp_ == stamp && Clock::now() - read_ < std::chrono::seconds(1)) {
            return table_;
        }
        std::shared_ptr<const Table> table = describe_table(connection, sql_name, upserting);
        const std::scoped_lock lock(mutex_);
        stamp_ = stamp;
        read_ = Clock::now();
        return table_ = std::move(table);
    }

    void forget() {
        const std::scoped_lock lock(mutex_);
        table_.reset();
    }

private:
    std::mutex mutex_;
    std::shared_ptr<const Table> table_;
    std::string stamp_;
    Clock::time_point read_;
};

}  // namespace headrace::pg
