#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// Takes the lock that holds other writers off a table, and lets readers go on. It goes with the next statement.
void hold_writers_off(Connection& connection, const std::string& sql_name);

/// The user's `sync_where` in parentheses, or "true".
[[nodiscard]] std::string sync_condition(const Target& target);

/// That lock, for a replace or a sync, over all attempts of a run. A write that got in between two attempts would be
/// overwritten by the second, so the lock is either kept, or the table is shown to be as it was.
/// One thread at a time may use it.
class WriterLock {
public:
    /// Takes it in the open transaction. Throws if another one had it before, and the table may have changed since.
    void take(Connection& connection, const std::string& sql_name, const Target& target, bool can_restart);
    /// How many rows the table had then, if they were counted.
    [[nodiscard]] std::optional<std::uint64_t> rows() const { return rows_; }

    /// For a connection that is to outlast the failure of an attempt. It is stopped only through follow().
    [[nodiscard]] std::stop_token new_stop_token();
    /// Passes a stop on to that connection, until the next call.
    void follow(const std::stop_token& stop);
    /// Keeps such a connection, with its transaction open, for the next attempt.
    void keep(std::unique_ptr<Connection> holder) { kept_ = std::move(holder); }
    [[nodiscard]] bool is_kept() const { return kept_ != nullptr; }
    [[nodiscard]] std::unique_ptr<Connection> take_kept() { return std::move(kept_); }

private:
    std::string holder_;   ///< The number of the transaction that took it last.
    std::string horizon_;  ///< No later write has a smaller one.
    std::optional<std::uint64_t> rows_;
    std::stop_source stop_;
    std::optional<std::stop_callback<std::function<void()>>> following_;
    std::unique_ptr<Connection> kept_;
};

}  // namespace headrace::pg
