#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/database.hpp"
#include "headrace/log.hpp"
#include "postgres/client/server_error.hpp"
#include "postgres/client/watchdog.hpp"

struct pg_result;

namespace headrace::pg {

/// How to reach the server, and what to say about it.
struct Endpoint {
    std::string db{};
    std::string host{};  ///< In place of the one that `db` names.
    std::chrono::milliseconds timeout{0};
    int trace_level = 0;
    Log log{};
    std::stop_token stop{};
    bool is_replication = false;  ///< It takes replication commands, and SQL only by execute() and query_all().

    void trace(int level, std::string_view message) const {
        if (level <= trace_level && log) log(LogLevel::trace, message);
    }
};

using headrace::Record;

/// A session with the server. Every call throws ServerError for a refusal, and Error if the connection is lost,
/// the timeout passes or the run is stopped. Use it from one thread at a time.
class Connection {
public:
    /// A `limit` above 0 replaces the endpoint's timeout until clear_limit().
    explicit Connection(Endpoint endpoint, std::chrono::milliseconds limit = {});
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection();

    void set_limit(std::chrono::milliseconds limit) { limit_ = limit; }
    void clear_limit() { limit_ = {}; }
    [[nodiscard]] int server_version() const;
    /// The session's, as the server has last reported it.
    [[nodiscard]] std::string time_zone() const;
    /// The name of a table, with that of its database before it.
    [[nodiscard]] std::string in_database(const std::string& sql_name) const;
    /// The first piece of SQL from that version of the server on, and the second before it.
    [[nodiscard]] std::string_view since(int version, std::string_view sql, std::string_view otherwise) const {
        return server_version() >= version ? sql : otherwise;
    }
    /// Greenplum, Cloudberry or YMatrix.
    [[nodiscard]] bool is_mpp() const { return is_mpp_; }
    [[nodiscard]] bool must_be_encrypted() const;
    /// The shortest time in which the server has answered a query.
    [[nodiscard]] std::chrono::nanoseconds round_trip() const { return round_trip_; }
    /// The IP address of this end.
    [[nodiscard]] std::string own_address() const;
    /// Whether temporary tables should outlive their transaction. A crash may then leave them behind, so they do
    /// only in a session that would otherwise bloat the catalog.
    [[nodiscard]] bool keeps_tables() { return commits_ >= commits_before_keeping && has_own_session(); }
    /// Notes on the session's temporary tables, by their names. They are lost when a rollback may have undone them.
    [[nodiscard]] std::map<std::string, std::string>& kept() { return kept_; }
    /// The text, with \x escapes for whatever the server's encoding might not hold.
    [[nodiscard]] std::string storable_text(std::string_view text) const;
    [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
    /// A pooler makes up the process id that it tells its client. This is the one that serves the transaction.
    void set_backend(std::int64_t pid) { backend_ = pid; }
    [[nodiscard]] Watchdog& watchdog() const { return *watchdog_; }

    std::vector<Record> query(const std::string& sql, const std::vector<std::string>& parameters = {});
    /// At least one query, all in one round trip with what is deferred.
    std::vector<std::vector<Record>> query_all(std::span<const std::string> queries);
    /// For a query with one text parameter, $1, that comes again and again. It goes along with what is
    /// deferred, and the server plans it once, unless a pooler could give the next transaction another session.
    std::vector<Record> query_often(const std::string& sql, const std::string& parameter);
    /// Any number of statements.
    void execute(const std::string& sql);
    /// Sends this along with the next statement, and so saves a round trip.
    void defer(std::string_view sql) { deferred_.append(sql).append("; "); }
    /// Runs a statement with parameters in binary, and returns how many rows it affected.
    std::uint64_t execute_binary(const std::string& sql, std::span<const std::string_view> parameters);
    std::vector<Record> query_binary(const std::string& sql, std::span<const std::string_view> parameters);
    /// A stop does not interrupt it. Throws ErrorCode::in_doubt if the answer is lost.
    void commit();
    /// The same in two steps. What is deferred goes in one message with the COMMIT.
    void send_commit();
    void await_commit();
    /// Ends the transaction, if there is one. False if the connection is of no more use.
    [[nodiscard]] bool roll_back() noexcept;
    /// False if the server has spoken unasked, which it does to say that the session is over.
    [[nodiscard]] bool is_quiet() const;

    struct ResultColumn {
        std::string name;
        std::uint32_t type = 0;
        int modifier = -1;
    };
    /// The columns of one query, which is not run.
    [[nodiscard]] std::vector<ResultColumn> describe(const std::string& sql);

    /// Sends a statement whose end depends on what the caller does next.
    void start(const std::string& sql);
    /// Waits until one of the descriptors is ready. Returns false if that statement has ended instead.
    [[nodiscard]] bool wait_beside(std::vector<pollfd>& others);
    /// Waits for its end, and returns how many rows it affected.
    std::uint64_t finish();

    void start_copy_out(const std::string& sql);
    /// Hands over each message until `take` returns false, or the COPY has ended well.
    void read_copy(const std::function<bool(std::string_view)>& take);

    /// Starts a stream of replication, in which both ends send messages.
    void start_stream(const std::string& command);
    /// Hands over the next message. Returns false if none came in that time.
    bool receive(std::chrono::milliseconds wait, const std::function<void(std::string_view)>& take);
    void send_message(std::string_view bytes);

    void start_copy(const std::string& sql);
    void put(std::string_view bytes);
    /// Whether put() has found that the server has refused the COPY. libpq itself would go on taking data.
    [[nodiscard]] bool copy_has_failed() const { return copy_has_failed_; }
    /// Returns how many rows the server stored.
    std::uint64_t end_copy();

private:
    class Request;
    using Result = std::unique_ptr<pg_result, void (*)(pg_result*)>;

    static constexpr std::uint64_t commits_before_keeping = 50;

    /// False if a pooler could give the next transaction another session.
    [[nodiscard]] bool has_own_session();
    void send(const std::string& sql);
    Result last_result(bool may_copy_out = false, std::vector<Result>* earlier = nullptr);
    void wait_for_room();
    Result run_binary(const std::string& sql, std::span<const std::string_view> parameters);
    /// Without lengths, the values are text.
    Result run(const std::string& sql, std::span<const char* const> values, std::span<const int> binary_lengths = {});
    [[noreturn]] void lost() const;
    void check_replicated();

    Endpoint endpoint_;
    std::chrono::milliseconds limit_;
    std::unique_ptr<pg_conn, void (*)(pg_conn*)> owned_{nullptr, nullptr};
    pg_conn* raw_ = nullptr;
    std::atomic<std::int64_t> backend_ = 0;
    std::unique_ptr<Watchdog> watchdog_;
    std::string deferred_;
    bool is_mpp_ = false;
    bool copy_has_failed_ = false;
    bool commit_is_sent_ = false;
    bool is_unreplicated_ = false;
    std::map<std::string, std::string> kept_;
    std::optional<bool> has_own_session_;
    std::map<std::string, std::string> prepared_;  ///< Names by SQL.
    std::chrono::nanoseconds round_trip_ = std::chrono::nanoseconds::max();
    std::uint64_t preparations_ = 0;
    std::uint64_t commits_ = 0;
    std::uint64_t notices_ = 0;
    std::optional<ServerError> farewell_;
};

[[nodiscard]] std::string quote_name(std::string_view name);
/// Right whatever standard_conforming_strings says.
[[nodiscard]] std::string quote_literal(std::string_view text);
/// Puts the parameter, quoted, in place of each $1.
[[nodiscard]] std::string with_parameter(std::string sql, std::string_view parameter);
/// As a parameter of an array type.
[[nodiscard]] std::string array_parameter(std::span<const std::string> elements);

}  // namespace headrace::pg
