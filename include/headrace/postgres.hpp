#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/database.hpp"
#include "headrace/sink.hpp"
#include "headrace/transaction.hpp"

namespace headrace {

/// What becomes of a row whose key is already in the table. Only columns that the input has are touched.
enum class OnConflict {
    replace,      ///< The new values win, NULL included.
    merge,        ///< The new values win, but a new NULL keeps the old value.
    deduplicate,  ///< The old values win, and only NULLs are filled.
    skip,         ///< The stored row stays as it is, and the new one counts as skipped.
};

/// What becomes of the rows that a table already has. All but `append` need an input that ends, and commit once.
enum class LoadMode {
    append,              ///< They stay, unless an upsert changes them.
    replace,             ///< The table ends with exactly the input's rows.
    replace_partitions,  ///< The same, for just the partitions that the input has rows for.
    sync,                ///< As `replace`, but only the differences are written, and other columns keep their values.
};

/// What becomes of a field that has no column.
enum class NewFields {
    /// It is ignored with a warning, unless a column gets nothing at the same time, or the load has made the table.
    automatic,
    ignore,
    fail,
    /// It gets a column, and a column that is too narrow for a value is widened. That commits with the rows, so such a
    /// load takes one connection, and readers of the table wait for it.
    add,
};

/// One table of a PostgreSQL sink.
struct Target {
    /// As SQL would name it: `orders`, `sales.orders`, `"Odd Name"`. Failing that, the name as it is spelt.
    std::string table{};
    /// From the input's field name to the column's. A field named like its column needs no entry.
    /// A name such as user.address.city takes a value out of the JSON in the field `user`.
    std::map<std::string, std::string> rename{};
    /// The columns of a unique index. With them, rows are upserted, in input order.
    /// Changes, a sync, OnConflict::skip and `newest_by` find their rows by it or, without it, by the primary key.
    std::vector<std::string> upsert_key{};
    OnConflict on_conflict = OnConflict::replace;
    /// Makes the table from the input's names and types, and its schema, if they are missing.
    bool create = false;
    /// Fields that are left out on purpose.
    std::vector<std::string> skip{};
    /// By column, how its values are written. It outranks the options for all columns, and what a sample shows.
    /// One of decimal-comma, decimal-point, a currency sign, dmy, mdy, ymd, unix-second, unix-ms, unix-us and
    /// unix-nano; a pattern such as %d.%m.%Y %H:%M; or raw, which leaves every value to the server.
    std::map<std::string, std::string> column_format{};
    /// By column, the SQL type that `create` or NewFields::add gives it.
    std::map<std::string, std::string> column_type{};

    /// Only a sink's first target, and then its only one, can have another mode.
    LoadMode mode = LoadMode::append;
    /// An SQL condition on the table's columns. A sync deletes only rows that meet it.
    std::string sync_where{};
    /// A column. An upsert skips a row whose value in it is less than the stored row's. NULL is the least.
    std::string newest_by{};

    // The server evaluates SQL for each row. A field goes by its column's name and has that column's type. One without
    // a column goes by its own name, and is text unless its source has types.

    /// By column, an SQL expression that gives its value.
    std::map<std::string, std::string> set{};
    /// An SQL condition. Rows that do not meet it count as skipped.
    std::string where{};
    /// A column that gets the name of each row's input.
    std::string file_column{};

    NewFields new_fields = NewFields::automatic;
    std::size_t max_new_columns = 100;  ///< That one run may add.
};

/// What the numbers in a timestamp column count. With `raw`, such a number is a bad row.
enum class TimeFormat { raw, unix_second, unix_ms, unix_us, unix_nano };

/// TCP ports on which the segments of an MPP database may reach the loader. The end is excluded.
struct PortRange {
    std::uint32_t start = 40000;
    std::uint32_t end = 41000;
};

/// How rows reach the segments of Greenplum, Cloudberry or YMatrix, or the nodes of Citus.
enum class Route {
    automatic,    ///< Past the coordinator, where the server and the role allow it.
    segments,     ///< An MPP database's segments pull them from the loader. Fails if they cannot.
    coordinator,  ///< By COPY to the server that `db` names.
};

struct ChangeOptions {
    /// A patch that finds no row is skipped. Otherwise it is a bad row.
    bool skip_missing_rows = false;
    /// A remove for a table without a key gives the old row, and deletes one row with those values. It is then like a
    /// patch if there is none. Each statement of such removes reads the whole table.
    bool remove_whole_rows = false;
    /// The changes are another PostgreSQL server's own. Values are taken as they are spelt, a table's key is only its
    /// `upsert_key`, and tables that inherit from it are left alone.
    bool as_replica = false;
};

struct PostgresOptions {
    /// A libpq URI or conninfo string. The PG* variables and .pgpass fill in what it leaves out.
    std::string db{};
    Target target{};

    /// Runs once, and commits, before any row is read. It may create the table.
    std::string init_sql{};
    /// Runs once, after every row has been committed.
    std::string finalize_sql{};

    TimeFormat time_format = TimeFormat::raw;
    /// The zone of times that name none. Empty is the session's.
    std::string timezone{};
    DateOrder date_order = DateOrder::unknown;
    /// Number columns are written as 1.234,5.
    bool decimal_comma = false;

    /// The most connections that carry rows. 0 leaves it to the job.
    std::size_t max_connections = 0;
    /// The longest wait for any one answer from the server. 0 is no limit, except 30 s for connecting.
    std::chrono::milliseconds timeout{0};
    /// What is logged as LogLevel::trace, from 0 to 9: 1 the plan, 3 connections and transactions,
    /// 5 each statement, 7 the server's notices, 9 each buffer sent.
    int trace_level = 0;

    Route route = Route::automatic;
    PortRange port_range{};
    /// The name or address at which segments reach this machine. Empty is the one that the coordinator sees.
    std::string advertise_address{};
    /// Servers that all write to the same tables, each as host or host:port. Slots take them in turn, with the rest
    /// of `db`. Not with a label, a catalog or changes.
    std::vector<std::string> hosts{};

    /// Records the run, its transactions and its bad rows in the schema matrixgate_internal.
    bool catalog = false;
    std::string catalog_source = "load";  ///< What the catalog gives as the source.

    /// Takes batches with Changes too, on one connection, with the result of applying them one by one.
    /// Every table that a batch names is then a target, and `target` may be left out.
    std::optional<ChangeOptions> changes{};

    /// They run in every transaction of every slot.
    TransactionHooks hooks{};
    /// Runs after the rows, if they came with checkpoints, so that a program can store its own positions with them.
    /// If it throws, the transaction is rolled back.
    std::function<void(Database&, std::span<const Checkpoint>)> store_positions{};

    /// With fewer good rows than this, the load fails and commits nothing. The default is 1, or 0 for an append.
    std::optional<std::uint64_t> min_rows{};
    /// Runs ANALYZE after a load that has changed a tenth of the table, and at least 1,000 rows.
    bool analyze = true;
    /// Hears what a replace or a sync is about to commit. If it throws, the table stays as it was.
    std::function<void(const RowCounts&)> check_counts{};
};

/// What a load would do.
struct Preview {
    struct Mapping {
        std::string field;   ///< Empty for a column that takes its default.
        std::string column;  ///< Empty for a field that is ignored.
        std::string type;
    };
    std::string table;
    std::string create_sql;  ///< Empty unless the table would be created.
    std::vector<Mapping> mapping;
    /// The first rows as the server would store them: one cell for each mapping that has both a field and a column.
    std::vector<std::vector<std::optional<std::string>>> rows;
    std::vector<Reject> rejects;  ///< Those of the first rows whose shape or values are wrong.
    std::vector<std::string> warnings{};
    std::vector<Decision> decisions{};
    /// For a replace or a sync: a sentence that says how it would be done, and why.
    std::string method{};
    std::string alter_sql{};  ///< What NewFields::add would run, as far as the first rows show.
};

/// Loads into PostgreSQL 13 or later, by binary COPY wherever that gives the same result, and into its MPP relatives.
/// Only the library derives from it.
class HEADRACE_API PostgresSink : public Sink {
public:
    /// Takes the batches whose Batch::target() is `target.table`. Any thread may call it, also during the run.
    virtual void add_target(Target target) = 0;
};

/// Checks the options, and does not connect yet.
[[nodiscard]] HEADRACE_API std::shared_ptr<PostgresSink> postgres(PostgresOptions options);

/// Shows how the first `rows` rows of a source would load, and changes nothing.
[[nodiscard]] HEADRACE_API Preview preview(Source& source, PostgresOptions options, std::size_t rows = 10,
                                           const Log& log = {});

}  // namespace headrace
