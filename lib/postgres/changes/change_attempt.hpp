#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "postgres/changes/change_statements.hpp"

namespace headrace::pg {

/// One try at applying some changes, all at once. If it throws ServerError, what it did must be rolled back.
class ChangeAttempt {
public:
    /// For each table, how many more times to look for the keys of inserts before trusting that they are new.
    using ConflictHistory = std::map<std::string, unsigned>;

    struct Result {
        std::uint64_t skipped = 0;
        std::uint64_t overwritten = 0;  ///< Rows that another was moved onto.
    };

    ChangeAttempt(Connection& connection, Arrays& arrays, ConflictHistory& conflicts, bool skip_missing_rows)
        : connection_(&connection), arrays_(&arrays), conflicts_(&conflicts), skip_missing_(skip_missing_rows) {}

    Result run(std::span<const Change> changes, bool utf8_server);
    /// Whether it failed by taking a key for new. Another try will look first.
    [[nodiscard]] bool was_too_hopeful() const { return too_hopeful_; }

private:
    void apply(Steps steps);
    void remove_equal(ChangeStatements& table, Steps steps);
    void move(ChangeStatements& table, Steps steps);
    void insert(ChangeStatements& table, Steps steps);
    void update(ChangeStatements& table, Steps steps);
    /// Updates the rows that are there and inserts the others. Returns whether any was there.
    bool put(ChangeStatements& table, Steps steps, bool already_updated);
    void insert_missing(ChangeStatements& table, Steps steps);

    Connection* connection_;
    Arrays* arrays_;
    ConflictHistory* conflicts_;
    bool skip_missing_;
    bool too_hopeful_ = false;
    Result result_;
};

}  // namespace headrace::pg
