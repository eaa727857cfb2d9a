#pragma once

#include <cstddef>
#include <memory>

#include "headrace/sink.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/send/key_precheck.hpp"
#include "postgres/write/statement.hpp"

namespace headrace::pg {

/// Decides where statements end, and what happens when one is refused.
/// A refusal that it cannot deal with comes out as a ServerError, with the row if that is known.
class RowSender {
public:
    RowSender() = default;
    RowSender(const RowSender&) = delete;
    RowSender& operator=(const RowSender&) = delete;
    virtual ~RowSender() = default;

    virtual void add(const Piece& piece) = 0;
    /// Frees the connection for other statements.
    virtual void pause() = 0;
    /// Gets the server's verdict on every row so far.
    virtual void finish() { pause(); }
};

/// The fastest: long statements and no savepoints. The first refusal ends the transaction.
[[nodiscard]] std::unique_ptr<RowSender> streaming_sender(Statement& statement, const SlotContext& context,
                                                          bool unbroken);

/// Sends chunks under savepoints, finds the bad rows in one that is refused, and rejects just those.
/// With `keys`, it asks about the rows' keys beforehand while bad ones are frequent.
[[nodiscard]] std::unique_ptr<RowSender> savepoint_sender(Statement& statement, const SlotContext& context,
                                                          Connection& connection, std::size_t chunk_bytes,
                                                          std::unique_ptr<KeyPrecheck> keys = {});

/// The same for a table that refers to itself, where a row may come before its parent.
[[nodiscard]] std::unique_ptr<RowSender> parents_first_sender(Statement& statement, const SlotContext& context,
                                                              Connection& connection);

}  // namespace headrace::pg
