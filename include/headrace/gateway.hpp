#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/catalog.hpp"
#include "headrace/files.hpp"
#include "headrace/job.hpp"
#include "headrace/log.hpp"
#include "headrace/operator.hpp"
#include "headrace/postgres.hpp"

namespace headrace {

/// What only mxgate's clients expect of a table.
struct MxgateOptions {
    /// The unit of a row's first field alone, if that goes by position to a timestamp or date column.
    TimeFormat first_field_time = TimeFormat::raw;
};

/// How one table of a Gateway takes rows.
struct GatewayTable {
    /// `create` and NewFields::add act on rows with names, just before their transaction, and go with no `operators`.
    Target target{};
    /// Format::automatic is CSV. A delimiter of NUL means none, for a table of one column. The limits are not used.
    FileOptions file{};

    // These two apply where fields follow the table's columns.
    std::vector<std::string> exclude_columns{};
    bool exclude_serial = false;  ///< Leaves serial and identity columns out too.

    /// Rows pass these, in order, inside their transaction. Fields are named like their columns.
    std::vector<OperatorFactory> operators{};

    MxgateOptions mxgate{};
};

/// One transaction of a Gateway that has committed.
struct GatewayCommit {
    std::string table;
    std::size_t requests = 0;
    std::uint64_t rows = 0;
    std::int64_t backend = 0;    ///< The process id of its session.
    std::size_t slot = 0;        ///< From 0.
    std::uint64_t sequence = 0;  ///< How many transactions the slot has run.
    Timing timing{};
};

struct GatewayOptions {
    /// Without a target, a catalog, or init or finalize SQL. `max_connections` covers all tables; 0 is 32.
    /// A statement that outlasts `timeout` is cancelled, and its rows are sent again.
    PostgresOptions postgres{};
    /// Without any, or `other_tables`, it takes no rows, and only keeps its entry in the catalog alive.
    std::vector<GatewayTable> tables{};
    /// With this, any other table takes rows too, up to 1000 of them, except in the system's schemas and our own.
    std::optional<GatewayTable> other_tables{};
    /// With this, the constructor does not throw if the database is down. See Gateway::connect().
    bool start_without_database = false;

    /// The most transactions at once for each table. 0 is 10, or one for a table with triggers.
    std::size_t slots = 0;
    /// How long a request may wait to be batched with others. With no transaction under way, it does not wait at all.
    std::chrono::milliseconds interval{100};
    std::size_t batch_bytes = std::size_t{4} << 20;  ///< No further request joins a transaction of this size.

    std::size_t max_body_bytes = std::size_t{16} << 20;   ///< Also once unpacked. At most 1 GiB.
    std::size_t max_queue_bytes = std::size_t{96} << 20;  ///< For all requests that have no answer yet.
    std::uint64_t max_errors = 50'000;                    ///< A request with more bad rows loads nothing.
    /// A request whose commit has not begun by then loads nothing. 0 is no limit.
    std::chrono::milliseconds request_timeout{0};
    std::chrono::milliseconds key_lifetime = std::chrono::hours(24);

    /// With this, the process and each insert are recorded in the schema matrixgate_internal.
    std::optional<CatalogOptions> catalog{};

    Log log{};
    /// Called for each table's job before it takes rows, to set its controls. It must not call the gateway.
    std::function<void(const Job&)> on_job{};
    /// Called from the gateway's threads, several at once. Must not throw.
    std::function<void(const GatewayCommit&)> on_commit{};
};

/// A share of a Gateway's `max_queue_bytes`.
class Reservation;

/// Rows from one sender, which commit together.
struct Request {
    enum class Form {
        table,  ///< As the table's options say: usually with no header, and in the order of its columns.
        csv,    ///< With a header.
        jsonl,  ///< Or a JSON array of objects.
        named,  ///< Whichever of those two it is, or Parquet, Arrow or Avro.
        /// InfluxDB's. Each line names its own table, so `table` is not used.
        line_protocol,
    };
    enum class Compression { none, gzip, zstd };

    /// Empty if the body's first line names it. A name without a schema is a target's, or else in `public`.
    std::string table{};
    std::string body{};
    Form form = Form::table;
    Compression compression = Compression::none;
    bool base64 = false;     ///< The body was so encoded, after any compression.
    std::string encoding{};  ///< Empty is the table's.
    /// While a key lives, a second request with it loads nothing, and gets the first one's receipt.
    /// Up to 255 bytes. Each table has its own keys.
    std::string idempotency_key{};
    std::shared_ptr<Reservation> reservation{};  ///< From Gateway::reserve(), if any.
    /// Requested once the sender has gone. Unless its commit has begun, the request then ends as `timed_out`.
    std::stop_token abandoned{};
    /// If one of the table's FileOptions::formats has this media type, it reads the body, whatever `form` says.
    std::string media_type{};
    /// If there are any, it is `forbidden` for other tables. Each is spelt as a target is, or else as in SQL, where no
    /// schema means `public`. With schema.* it is all of a schema's.
    std::vector<std::string> allowed_tables{};
    std::chrono::nanoseconds precision{1};  ///< The unit of the line protocol's times.
};

/// What became of a request. Unless it is `committed` or `unknown`, no row of it was loaded.
struct Receipt {
    enum class Status {
        committed,  ///< Every row is settled: loaded, rejected or skipped.
        malformed,
        no_table,
        forbidden,
        too_large,
        key_reused,  ///< Its key came with other rows before.
        busy,        ///< There is no room, or the gateway is closing. Send it again later.
        timed_out,
        failed,
        unknown,  ///< The database was lost during the commit, and could not tell afterwards.
    };

    Status status = Status::committed;
    std::string message{};  ///< Why not, on one line.
    std::string table{};
    std::uint64_t rows_loaded = 0;
    /// Dropped by a trigger or an operator. Where fields have no names, such rows may count as loaded.
    std::uint64_t rows_skipped = 0;
    /// In order. `line` counts from 1 after any table line: records where fields have no names, and else lines.
    std::vector<Reject> rejects{};
    std::vector<std::string> warnings{};
    bool replayed = false;  ///< This is the receipt of an earlier request with the same key.
};

/// What a sender needs to know about a table.
struct TableInfo {
    struct Column {
        std::string name;
        std::string sql_name;  ///< Quoted, if SQL needs that.
        std::string type;
        int number = 0;
        bool not_null = false;
        /// A field with this text gives the column its default. Empty if it has none.
        std::string default_field{};
        bool serial = false;    ///< A sequence fills it, and rows leave it out.
        bool excluded = false;  ///< Rows leave it out for another reason.
        bool key = false;       ///< It is in the target's `upsert_key`.
    };
    std::string schema;
    std::string name;
    std::string format = Format::csv;
    char delimiter = ',';
    OnConflict on_conflict = OnConflict::replace;
    std::vector<Column> columns{};
};

/// For Gateway::load().
struct GatewayInput {
    std::filesystem::path path{};  ///< "-" is standard input. It has no header.
    std::string table{};
    std::function<void(const Reject&)> on_reject{};
    std::stop_token stop{};  ///< After it, no more is read.
};

namespace detail {
class GatewayCore;
}

/// Pools the requests of many senders into few transactions, and answers each after its commit.
/// Each table has a Graph and a Job of its own. Any thread may use it.
class HEADRACE_API Gateway {
public:
    /// Connects, and checks the tables. Throws Error.
    explicit Gateway(GatewayOptions options);
    Gateway(const Gateway&) = delete;
    Gateway& operator=(const Gateway&) = delete;
    /// Closes it without waiting.
    ~Gateway();

    /// Whether the tables have been checked. If the database was down, it tries again, and throws as the constructor
    /// would have. Until it succeeds, requests are `busy`.
    bool connect();

    /// Adds a target, or replaces the one that is spelt alike. Requests that have been queued finish as they began.
    /// It throws, and changes nothing, if the table cannot take rows, or the job that it would replace is paused.
    void add_table(const GatewayTable& table);
    /// For a target, as it was spelt. Its queued requests finish. Throws if its job is paused.
    void remove_table(const std::string& table);

    /// Returns at once. `done` is called once, on this thread or another. It must neither block nor throw.
    void submit(Request request, std::function<void(Receipt)> done);

    /// Holds a sender back until there is room for a body that is yet to be read. Without it, submit() refuses
    /// what does not fit at once. `then` is called as `done` is, with null if no room came.
    void reserve(std::size_t bytes, std::function<void(std::shared_ptr<Reservation>)> then);

    /// Submits a file piece by piece as it comes, and waits for the answers.
    /// Throws if a piece is refused; others may have committed.
    Report load(const GatewayInput& input);

    /// Asks the database. Throws ErrorCode::input if the table takes no rows here.
    [[nodiscard]] TableInfo describe(const std::string& table, const std::vector<std::string>& allowed_tables = {});

    /// For a server of your own: logs why it turned a sender away. Past ten in ten seconds, they are only counted.
    void log_refusal(std::string_view sender, std::string_view why);

    /// Each as schema.table.
    [[nodiscard]] std::vector<std::string> tables() const;
    /// Throws ErrorCode::input if that table has none.
    [[nodiscard]] Job job(const std::string& table) const;

    /// Writes the catalog's heartbeat and rates now, and from now on this port with them. It does not throw.
    void update_catalog(std::uint16_t port);

    /// Refuses new requests, and gives the others so long to commit. Returns false if some had to be refused.
    /// A second call, with less patience, cuts the first one short.
    bool close(std::chrono::milliseconds patience);

private:
    friend class detail::GatewayCore;
    std::unique_ptr<detail::GatewayCore> core_;
};

}  // namespace headrace
