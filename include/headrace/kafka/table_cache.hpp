#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/kafka/settings.hpp"

#include "headrace/database.hpp"

namespace headrace::kafka {

using Clock = std::chrono::steady_clock;

/// A table that messages go to, as it was when they were decoded.
class TargetTable {
public:
    [[nodiscard]] const TableDefinition& definition() const { return definition_; }
    /// As schema.table, for people.
    [[nodiscard]] const std::string& name() const { return name_; }
    /// The columns by which changes find their rows.
    [[nodiscard]] const std::vector<std::string>& key_names() const { return key_names_; }

private:
    friend class Table;
    TableDefinition definition_;
    std::string name_;
    std::vector<std::string> key_names_;
};

/// The same, with all that the decoders know of its columns.
class Table;

/// Finds the tables that messages name. Any thread may use it.
class TableCache {
public:
    TableCache(DatabaseOptions database, const Settings& settings)
        : database_(std::move(database)), settings_(&settings) {}

    /// As it was at the time `since`, or later. Null if there is none. Throws BadMessage, and Error.
    [[nodiscard]] std::shared_ptr<const Table> table(std::string_view schema, std::string_view name,
                                                     Clock::time_point since);
    /// What the settings put in place of that name, or nothing.
    [[nodiscard]] std::string target_for(const std::string& schema, const std::string& name) const;

private:
    struct Known {
        std::shared_ptr<const Table> table;
        Clock::time_point read;
    };

    [[nodiscard]] std::shared_ptr<const Table> read(const std::string& schema, const std::string& name);
    [[nodiscard]] std::string name_in_database(const std::string& schema, const std::string& name);

    std::mutex mutex_;
    Database database_;
    const Settings* settings_;
    std::map<std::pair<std::string, std::string>, Known> known_;
};

/// A qualified and quoted name, without its quotes.
[[nodiscard]] std::string unquoted(std::string name);

}  // namespace headrace::kafka
