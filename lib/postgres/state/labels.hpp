#pragma once

#include <span>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "headrace/source.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace::pg {

/// The options that decide what becomes of a row. Labels store this text, so its form must not change.
/// Those of release 0.1 have the shorter form, for Doubts::accepted, and go on mapping their fields that way.
[[nodiscard]] std::string reading_of(const PostgresOptions& options, Doubts doubts);

/// One run's hold on a label, in the schema `headrace`.
///
/// A run raises the label's epoch, and every transaction shares a lock on its row while it checks that epoch.
/// So a new run waits until the earlier one's transactions have ended, and that one can begin no more.
class Label {
public:
    /// Makes the schema if it is missing. The connection must have no transaction open.
    Label(Connection& connection, const std::string& name, const std::string& table);

    // As they were when the label was taken.
    [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
    [[nodiscard]] const std::string& reading() const { return reading_; }
    [[nodiscard]] bool initialized() const { return initialized_; }
    [[nodiscard]] bool created() const { return created_; }
    [[nodiscard]] bool complete() const { return complete_; }
    [[nodiscard]] bool finalized() const { return finalized_; }
    /// Finalize SQL has run, and may well have renamed the table or dropped it.
    [[nodiscard]] bool has_let_table_go() const { return finalized_ && !outlived_finalize_; }
    [[nodiscard]] std::vector<Checkpoint> positions(Connection& connection) const;

    /// Throws if a later run has taken the label. Inside a transaction, it keeps any from doing so.
    void hold(Connection& connection) const;
    /// Says which table and which input the rows to come are of.
    void bind(Connection& connection, const std::string& table, const std::string& fingerprint,
              const std::string& reading) const;
    /// For a missing table that has been made in another schema than was expected, where later runs will find it.
    void move_to(Connection& connection, const std::string& table);
    /// False if the table that bind() named has been dropped, replaced, or emptied by a crash.
    [[nodiscard]] bool belongs_to(Connection& connection, const std::string& table) const;
    void start_afresh(Connection& connection);
    void store(Connection& connection, std::span<const Checkpoint> checkpoints) const;
    [[nodiscard]] bool has(Connection& connection, const Checkpoint& checkpoint) const;
    /// Every row of the fingerprinted input is in, so its positions are no longer needed.
    void mark_complete(Connection& connection) const;

    enum class Step { initialized, created, finalized };
    void note(Connection& connection, Step step, bool done = true) const;
    /// Runs a user's SQL and notes that it has, in one transaction if the SQL allows.
    void run_once(Connection& connection, Step step, const std::string& sql) const;

private:
    /// Runs an UPDATE of the label, by $1 and $2, and deletes its positions if that found it.
    void update_and_forget(Connection& connection, const std::string& update) const;

    std::string name_;
    std::string target_;
    std::string id_;
    std::string epoch_;
    std::string fingerprint_;
    std::string reading_;
    bool initialized_ = false;
    bool created_ = false;
    bool complete_ = false;
    bool finalized_ = false;
    bool outlived_finalize_ = false;
};

/// A position that says how many rows the transaction that got as far as `reached` has rejected.
[[nodiscard]] Checkpoint reject_count(const Checkpoint& reached, std::uint64_t count);
/// Removes those positions, and adds them up.
[[nodiscard]] std::uint64_t take_reject_counts(std::vector<Checkpoint>& positions);

}  // namespace headrace::pg
