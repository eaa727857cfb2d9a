#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "gateway/context.hpp"
#include "gateway/table_job.hpp"

namespace headrace {

/// A gateway's tables, by the names that senders use. A job lives as long as it does. Any thread may use it.
class Directory {
public:
    /// Looks up and checks the tables that the options list.
    explicit Directory(GatewayContext& context);

    /// Null if only the database can tell. Throws Refused if there is none.
    [[nodiscard]] TableJob* find(const std::string& text);
    /// May ask the database, and start a job. Throws Refused.
    [[nodiscard]] TableJob& resolve(const std::string& text);
    /// Only among those that have a job.
    [[nodiscard]] TableJob* find_running(const std::string& text) const;
    [[nodiscard]] std::vector<TableJob*> all() const;

private:
    [[nodiscard]] std::size_t count_dropped() const;
    TableJob& add(const GatewayTable& options, const pg::TableName& name);
    void remember(const std::string& text, TableJob& table);

    GatewayContext* context_;
    mutable std::mutex mutex_;
    std::map<std::vector<std::string>, std::unique_ptr<TableJob>> tables_;  ///< By schema and name.
    std::map<std::string, TableJob*> spellings_;
};

}  // namespace headrace
