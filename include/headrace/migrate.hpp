#pragma once

// A whole database: copying it, following its changes, and comparing it with the copy.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/log.hpp"

namespace headrace {

/// Which tables are meant. A pattern may have * and ?, and a table's may begin with its schema and a dot. A partitioned
/// table brings its partitions along. Without `schemas` and `tables`, all are meant that are not excluded.
struct TableFilter {
    std::vector<std::string> schemas{};
    std::vector<std::string> tables{};
    std::vector<std::string> exclude_schemas{};
    std::vector<std::string> exclude_tables{};
};

struct MigrationReport {
    struct Table {
        enum class State { waiting, copying, indexing, done };

        std::string name{};       ///< Qualified, and quoted where SQL needs that.
        std::uint64_t bytes = 0;  ///< Its size at the source, without indexes.
        std::uint64_t rows = 0;   ///< Those that this run has copied.
        State state = State::waiting;
    };
    enum class Phase { planned, defining, copying, finishing, following, done };

    Phase phase = Phase::planned;
    std::vector<Table> tables{};            ///< The largest first.
    std::vector<std::string> not_copied{};  ///< One sentence for each thing.
    /// After a cut-over: how the source's tables have changed in ways that the stream does not carry.
    std::vector<std::string> missed{};
    std::string slot{};  ///< The name of the replication slot and the publication, while they exist.
    std::uint64_t changes = 0;
    std::uint64_t lag_bytes = 0;  ///< Of the source's log, which the target has not applied yet.
    double lag_seconds = 0;
    double seconds = 0;
};

struct MigrateOptions {
    std::string from{};  ///< As PostgresOptions::db.
    std::string db{};    ///< The target, a database that exists.
    TableFilter filter{};
    /// How many tables or indexes are worked on at once. 0 is one a core, from 2 to 8. Each takes a connection to
    /// either server, and so does the run itself.
    std::size_t parallel = 0;
    /// A table is copied in ranges of this size. 0 divides only those that would otherwise keep the others waiting.
    std::uint64_t range_bytes = 0;
    bool keep_owners = true;         ///< And privileges. Their roles must exist at the target.
    std::filesystem::path pg_bin{};  ///< The folder of pg_dump and pg_restore. Empty has them searched for.
    bool follow = false;             ///< Goes on to apply the source's changes, until `stop` or a cut-over.
    bool dry_run = false;            ///< Checks and plans, and changes nothing.

    Log log{};  ///< Several threads may call it at once.
    std::stop_token stop{};
    /// Called a few times a second, on the calling thread.
    std::function<void(const MigrationReport&)> on_progress{};
};

/// Copies definitions and rows as of one moment. If it fails or is killed, calling it again completes the copy.
HEADRACE_API MigrationReport migrate(const MigrateOptions& options);

/// Ends a migration that follows, once the source's writers have stopped: applies the last changes, brings over what
/// the stream does not carry, and drops the slot. A follower that is running stands aside, and then ends.
HEADRACE_API MigrationReport cutover(const MigrateOptions& options);

/// Gives a migration up: drops its slot, its publication and its state, and leaves the copied tables. With
/// `for_any_target`, `db` is not used, and every migration's slot in the source's database goes, unless it is being
/// read. Returns the names of the slots.
HEADRACE_API std::vector<std::string> cleanup_migration(const MigrateOptions& options, bool for_any_target = false);

struct VerifyOptions {
    std::string from{};
    std::string db{};
    TableFilter filter{};
    std::string target{};  ///< If the filter leaves one table: the one to compare it with, if that has another name.
    std::size_t parallel = 0;
    std::size_t max_keys = 20;  ///< That are named for each table.
    Log log{};
    std::stop_token stop{};
};

/// What comparing one table, the sequences or the large objects has shown.
struct Comparison {
    struct Difference {
        enum class Kind { missing, extra, changed };  ///< As the target has it.
        Kind kind = Kind::changed;
        std::string key{};  ///< As in (1,a). Without a key, it is the whole row.
    };

    std::string name{};
    std::uint64_t source_rows = 0;
    std::uint64_t target_rows = 0;
    std::vector<std::string> key_columns{};
    std::string error{};  ///< Such as a missing table or column.
    std::vector<Difference> differences{};
    bool has_more = false;  ///< There are differences that are not listed.

    [[nodiscard]] bool is_equal() const { return error.empty() && differences.empty() && !has_more; }
};

/// Compares by checksums that the servers compute, so only rows that may differ are read. Each table is seen at one
/// moment on either side; rows that are being written may show as differences.
[[nodiscard]] HEADRACE_API std::vector<Comparison> verify(const VerifyOptions& options);

}  // namespace headrace
