#pragma once

#include <chrono>
#include <functional>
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

/// A table's name as a message gives it. The schema may be empty.
struct SourceTable {
    std::string schema{};
    std::string name{};
    std::string topic{};  ///< Set if the name is only that of the topic.

    auto operator<=>(const SourceTable&) const = default;
};

/// Finds the tables that messages name, and makes or alters them. Any thread may use it.
class TableCache {
public:
    explicit TableCache(const DatabaseOptions& database) : options_(database), database_(database) {}

    /// As it was at the time `since`, or later. Null if there is none. Throws BadMessage, and Error.
    /// All calls must have the same settings, but for their format.
    [[nodiscard]] std::shared_ptr<const Table> table(const SourceTable& source, const Settings& settings,
                                                     Clock::time_point since);
    /// Runs `use` with the cache's own session.
    void with_database(const std::function<void(Database&)>& use);

    /// Keeps statements that would wait for the load's own transaction.
    void alter_later(std::vector<std::string> statements);
    /// Runs those, once that transaction has ended. Returns whether there were any. Throws Error.
    bool alter_tables();

private:
    struct Known {
        std::shared_ptr<const Table> table;
        Clock::time_point read;
    };

    [[nodiscard]] std::shared_ptr<const Table> read(const SourceTable& source, const Settings& settings);
    [[nodiscard]] std::string name_in_database(const std::string& schema, const std::string& name);

    DatabaseOptions options_;
    std::mutex mutex_;
    Database database_;
    std::map<std::pair<SourceTable, Format>, Known> known_;
    std::vector<std::string> alterations_;
};

/// What the settings put in place of that name, or nothing.
[[nodiscard]] std::string target_for(const SourceTable& source, const Settings& settings);

/// A qualified and quoted name, without its quotes.
[[nodiscard]] std::string unquoted(std::string name);

}  // namespace headrace::kafka
