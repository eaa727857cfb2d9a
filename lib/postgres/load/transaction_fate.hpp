#pragma once

#include <optional>
#include <string>

#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

/// What is known of one transaction, by which another connection can find out whether it has committed.
class TransactionFate {
public:
    /// A query, whose first columns are those of a Session.
    [[nodiscard]] static std::string session_sql();
    /// Two columns for a SELECT list.
    [[nodiscard]] static std::string transaction_sql();

    /// From the columns of session_sql().
    void note_session(Connection& connection, const Record& row);
    /// From those of transaction_sql().
    void note_transaction(const Record& row, std::size_t first);
    /// A position that the transaction has stored under the label.
    void note_witness(Checkpoint checkpoint) { witness_ = std::move(checkpoint); }

    /// Has the open transaction store a mark of its own, by which it can be found.
    void mark(const CommitMarks& marks, Connection& connection, std::size_t slot);

    [[nodiscard]] const OrphanTransaction& self() const { return self_; }
    [[nodiscard]] const std::string& number() const { return transaction_; }

    /// As Slot::resolve().
    [[nodiscard]] Outcome resolve(SinkState& sink) const;

private:
    [[nodiscard]] std::optional<Outcome> status(const SinkState& sink, Connection& connection) const;
    [[nodiscard]] Outcome by_witness(const SinkState& sink, Connection& connection) const;

    OrphanTransaction self_;
    std::string transaction_;
    std::string incarnation_;
    std::string mark_;
    std::optional<Checkpoint> witness_;
};

}  // namespace headrace::pg
