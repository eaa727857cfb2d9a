#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "headrace/catalog.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::pg {

inline constexpr std::chrono::seconds heartbeat_period{3};

/// What one process writes to the schema matrixgate_internal. Any thread may use it.
///
/// It never fails a load: where the server refuses it, it warns once, and stays off until a later beat succeeds.
/// Only a lost connection comes out, as an Error.
class AuditLog {
public:
    /// `settings` is a JSON object.
    AuditLog(CatalogOptions options, std::string settings, Log log)
        : options_(std::move(options)), settings_(std::move(settings)), log_(std::move(log)) {}

    // These need a connection with no transaction open.

    /// Makes the schema and this process's row if need be, renews the row, and removes what has expired.
    void beat(Connection& connection);
    /// Records a clean exit.
    void end(Connection& connection);
    struct Rate {
        std::string table;
        std::uint64_t rows = 0;
        std::uint64_t bytes = 0;
        double waiting_row_seconds = 0;
    };
    void add_rates(Connection& connection, std::span<const Rate> rates);

    /// One row of insert_catalog.
    struct Entry {
        std::int64_t id = 0;  ///< 0 until its rejects need one.
        std::uint64_t sequence = 0;
        std::size_t slot = 0;
        std::int64_t backend = 0;
        std::size_t flows = 0;
        std::uint64_t lines = 0;
        std::uint64_t bytes = 0;
        std::uint64_t rejected = 0;
        std::uint64_t skipped = 0;
        std::string table{};
        std::size_t job = 1;
        std::optional<std::string> failure{};
    };
    void write_failures(Connection& connection, std::vector<Entry> entries);

    // These go into the transaction that holds the rows.

    struct BadRow {
        std::uint64_t line = 0;
        std::string reason;
        std::string raw;
        Clock::time_point received;
    };
    [[nodiscard]] static BadRow bad_row(const Reject& reject, std::uint64_t line, Clock::time_point received);
    void write_rejects(Connection& connection, Entry& entry, std::span<const BadRow> rows);
    void write(Connection& connection, const Entry& entry);
    /// Saves a round trip, but a refusal or a lock then fails the commit. After such a failure, stop_deferring()
    /// has write() used for a while, which deals with both.
    void defer(Connection& connection, const Entry& entry) const;
    void stop_deferring();
    [[nodiscard]] bool may_defer() const { return Clock::now() >= careful_until_.load(); }

    [[nodiscard]] bool is_on() const { return on_; }
    void set_port(std::uint16_t port) { port_ = port; }

private:
    void enrol(Connection& connection);
    void tidy(Connection& connection);
    [[nodiscard]] std::string insert_sql(std::span<const Entry> entries) const;
    void turn_off(std::string_view why);
    template <class Work>
    void attempt(Connection& connection, bool in_transaction, Work work);

    CatalogOptions options_;
    std::string settings_;
    Log log_;
    std::atomic<bool> on_ = false;
    std::atomic<std::int64_t> id_ = 0;
    std::atomic<std::uint16_t> port_ = 0;
    std::atomic<Clock::time_point> careful_until_;
    std::atomic_flag warned_;

    std::mutex beating_;  ///< Guards what follows.
    std::string scratch_schema_;
    Clock::time_point next_try_;
    Clock::time_point next_thinning_;
    bool warned_of_tidying_ = false;
    bool ended_ = false;
};

}  // namespace headrace::pg
