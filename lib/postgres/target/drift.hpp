#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "headrace/batch.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace::pg {

/// The columns that one run adds or widens under NewFields::add.
///
/// The changes are made in the transaction that holds the rows, so that no failure can leave them behind. They are
/// remembered for the whole run, since each further attempt must make them again. Any thread may use it.
class Drift {
public:
    /// Notes the columns that the mapping's new fields need. Returns whether there are any.
    bool note_fields(const Mapping& mapping, const std::string& sql_name, const Target& target);
    /// Notes the columns that would refuse a value of the batch, and could be widened with no loss.
    /// Returns whether there are any.
    bool note_values(const Batch& batch, const Mapping& mapping, const std::string& sql_name, const Target& target,
                     const PostgresOptions& options);

    [[nodiscard]] bool is_empty() const;
    /// The columns that this run adds to a table.
    [[nodiscard]] std::set<std::string> added_to(const std::string& sql_name) const;

    /// Whether the table lacks any of the changes.
    [[nodiscard]] bool is_due(Connection& connection, const std::string& sql_name) const {
        return !due(connection, sql_name).empty();
    }
    /// Makes those changes to the table that it does not have yet, in the open transaction. Returns their SQL.
    std::string apply(Connection& connection, const std::string& sql_name, const Target& target,
                      const DecisionLog& decided);

private:
    struct Change {
        std::string table{};
        std::string column{};
        std::optional<Field> field{};  ///< For a new column.
        /// For a wider one. Another load may have widened it further, so it is changed only from the type that was
        /// seen.
        std::string from{};
        std::string to{};
        std::string reason{};
    };

    [[nodiscard]] std::vector<Change> due(Connection& connection, const std::string& sql_name) const;
    [[nodiscard]] bool widen(Connection& connection, const Change& change, const std::string& sql);
    void say_once(const Connection& connection, const std::string& message);

    mutable std::mutex mutex_;
    std::vector<Change> changes_;
    std::set<std::pair<std::string, std::string>> fixed_;  ///< Tables and columns that the server will not widen.
    std::set<std::string> said_;
};

}  // namespace headrace::pg
