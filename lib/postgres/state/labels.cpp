#include "postgres/state/labels.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "postgres/state/state_schema.hpp"

namespace headrace::pg {
namespace {

constexpr const char* begin_transaction = "BEGIN ISOLATION LEVEL READ COMMITTED";
/// Ends the `reading` of a label whose table was still there after its finalize SQL.
constexpr std::string_view table_stayed = ", table stayed";
constexpr std::string_view reject_count_prefix = "rejected/";
constexpr std::string_view label_columns = "id, epoch, fingerprint, initialized, complete, finalized, created, reading";

/// On an MPP database, a lock on a row is one on its whole table. So a label has an advisory lock instead.
void lock_label(Connection& connection, const std::string& name, const std::string& table, std::string_view mode) {
    connection.query(
        fmt::format("SELECT pg_catalog.pg_advisory_xact_lock{}(pg_catalog.hashtext($1), pg_catalog.hashtext($2))",
                    mode),
        {name, table});
}

Record raise_epoch(Connection& connection, const std::string& name, const std::string& table) {
    const std::string insert = "INSERT INTO headrace.labels (label, target) VALUES ($1, $2)";
    constexpr std::string_view raise = "SET epoch = labels.epoch + 1, last_run = now()";
    if (!connection.is_mpp()) {
        return connection
            .query(
                fmt::format("{} ON CONFLICT (label, target) DO UPDATE {} RETURNING {}", insert, raise, label_columns),
                {name, table})
            .at(0);
    }
    lock_label(connection, name, table, "");
    const std::vector<Record> earlier = connection.query(
        fmt::format("UPDATE headrace.labels {} WHERE label = $1 AND target = $2 RETURNING {}", raise, label_columns),
        {name, table});
    return earlier.empty()
               ? connection.query(fmt::format("{} RETURNING {}", insert, label_columns), {name, table}).at(0)
               : earlier[0];
}

/// On an MPP database positions are only appended, since a change locks every slot out. This removes those that are
/// of no more use, unless it would have to wait.
void sweep_positions(Connection& connection) {
    try {
        connection.execute(R"(
            BEGIN; LOCK TABLE headrace.positions IN EXCLUSIVE MODE NOWAIT;
            DELETE FROM headrace.positions WHERE label_id NOT IN (SELECT id FROM headrace.labels WHERE NOT complete);
            DELETE FROM headrace.positions p
            USING (SELECT label_id, split, max(reached) reached FROM headrace.positions GROUP BY 1, 2) latest
            WHERE p.label_id = latest.label_id AND p.split = latest.split AND p.reached < latest.reached; COMMIT)");
    } catch (const ServerError& error) {
        if (error.sqlstate != "55P03" || !connection.roll_back()) throw;
    }
}

}  // namespace

std::string reading_of(const PostgresOptions& options, Doubts doubts) {
    const Target& target = options.target;
    std::string reading =
        fmt::format("time format {}, zone {}, date order {}, decimal comma {}, rename {}, key {}, policy {}",
                    fmt::underlying(options.time_format), options.timezone, fmt::underlying(options.date_order),
                    options.decimal_comma, target.rename, target.upsert_key, fmt::underlying(target.on_conflict));
    if (target.mode != LoadMode::append || !target.newest_by.empty())
        reading += fmt::format(", mode {}, where {}, newest {}", fmt::underlying(target.mode), target.sync_where,
                               target.newest_by);
    // SQL may hold a secret, such as a key to encrypt with.
    if (!target.set.empty() || !target.where.empty() || !target.file_column.empty())
        reading += fmt::format(", shaping {:016x}",
                               hash_bytes(fmt::format("{} {} {}", target.set, target.where, target.file_column)));
    if (doubts == Doubts::refused || !target.skip.empty() || !target.column_format.empty())
        reading += fmt::format(", skip {}, formats {}", target.skip, target.column_format);
    return printable(reading, std::string::npos);
}

Checkpoint reject_count(const Checkpoint& reached, std::uint64_t count) {
    return {.split = fmt::format("{}{}/{}", reject_count_prefix, reached.offset, reached.split), .offset = count};
}

std::uint64_t take_reject_counts(std::vector<Checkpoint>& positions) {
    std::uint64_t sum = 0;
    std::erase_if(positions, [&](const Checkpoint& position) {
        const bool is_count = position.split.starts_with(reject_count_prefix);
        if (is_count) sum += position.offset;
        return is_count;
    });
    return sum;
}

Label::Label(Connection& connection, const std::string& name, const std::string& table) : name_(name), target_(table) {
    if (!is_storable(name) || name.size() > 1000)
        throw Error(ErrorCode::usage, "a `label` is text of at most 1000 bytes");
    try {
        ensure_state_schema(connection);
        connection.defer(std::string(begin_transaction) + "; SET LOCAL lock_timeout = '5s'");
        const Record row = raise_epoch(connection, name, table);
        connection.execute("COMMIT");
        if (connection.is_mpp()) sweep_positions(connection);
        id_ = row.text(0);
        epoch_ = row.text(1);
        fingerprint_ = row.text(2);
        initialized_ = row.flag(3);
        complete_ = row.flag(4);
        finalized_ = row.flag(5);
        created_ = row.flag(6);
        reading_ = row.text(7);
        outlived_finalize_ = reading_.ends_with(table_stayed);
        if (outlived_finalize_) reading_.resize(reading_.size() - table_stayed.size());
    } catch (ServerError& error) {
        if (error.sqlstate == "55P03")
            error.message = fmt::format("another run is loading under the label {}", in_quotes(name));
        if (error.sqlstate == "42501")
            error.message =
                "a `label` is kept in the schema headrace, which this role cannot make or use: " + error.message;
        error.detail.clear();
        throw;
    }
}

std::vector<Checkpoint> Label::positions(Connection& connection) const {
    std::vector<Checkpoint> positions;
    if (complete_) return positions;
    for (const Record& row : connection.query(
             R"(
        SELECT DISTINCT ON (split) split, reached, state, counts_lines FROM headrace.positions WHERE label_id = $1
        ORDER BY split, reached DESC)",
             {id_})) {
        positions.push_back({.split = row.text(0),
                             .offset = std::stoull(row.text(1)),
                             .state = row.text(2),
                             .counts_lines = row.flag(3)});
    }
    return positions;
}

void Label::hold(Connection& connection) const {
    if (connection.is_mpp()) lock_label(connection, name_, target_, "_shared");
    const std::string sql = "SELECT true FROM headrace.labels WHERE id = $1 AND epoch = $2";
    if (connection.query(connection.is_mpp() ? sql : sql + " FOR SHARE", {id_, epoch_}).empty()) {
        throw Error(Failure{.code = ErrorCode::destination,
                            .message = fmt::format("another run has taken over the label {}", in_quotes(name_)),
                            .sqlstate = "55P03"});
    }
}

void Label::move_to(Connection& connection, const std::string& table) {
    if (table == target_) return;
    connection.query("DELETE FROM headrace.labels WHERE label = $1 AND target = $2", {name_, table});
    connection.query("UPDATE headrace.labels SET target = $2 WHERE id = $1", {id_, table});
    target_ = table;
}

bool Label::belongs_to(Connection& connection, const std::string& table) const {
    const Record then =
        connection.query("SELECT coalesce(relation::oid, 0), last_recovery FROM headrace.labels WHERE id = $1", {id_})
            .at(0);
    // Recovery from a crash empties unlogged tables, and resets the statistics.
    return connection
        .query(fmt::format(
                   R"(
        SELECT $1::oid = pg_catalog.to_regclass($2)
            AND ($3 = (SELECT coalesce(stats_reset::text, '') FROM pg_catalog.pg_stat_archiver)
                 OR NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relpersistence = 'u' AND (oid = $1 OR {}))))",
                   connection.since(120000, "(relispartition AND pg_catalog.pg_partition_root(oid) = $1)", "false")),
               {then.text(0), table, then.text(1)})
        .at(0)
        .flag(0);
}

void Label::start_afresh(Connection& connection) {
    constexpr std::string_view update = R"(
        UPDATE headrace.labels SET initialized = false, created = false, complete = false, finalized = false)";
    if (connection.is_mpp()) {
        // A new id leaves the positions behind, for a sweep.
        for (const Record& row : connection.query(
                 fmt::format("{}, id = DEFAULT WHERE id = $1 AND epoch = $2 RETURNING id", update), {id_, epoch_}))
            id_ = row.text(0);
    } else {
        update_and_forget(connection, fmt::format("{} WHERE id = $1 AND epoch = $2", update));
    }
    initialized_ = created_ = complete_ = finalized_ = false;
}

void Label::update_and_forget(Connection& connection, const std::string& update) const {
    connection.query(
        fmt::format("WITH label AS ({} RETURNING id) DELETE FROM headrace.positions WHERE label_id IN (TABLE label)",
                    update),
        {id_, epoch_});
}

void Label::bind(Connection& connection, const std::string& table, const std::string& fingerprint,
                 const std::string& reading) const {
    const std::string recovery = connection
                                     .query(
                                         "SELECT to_char(stats_reset AT TIME ZONE 'UTC', 'YYYY-MM-DD "
                                         "HH24:MI:SS.US+00') FROM pg_catalog.pg_stat_archiver")
                                     .at(0)
                                     .text(0);
    connection.query(R"(
        UPDATE headrace.labels SET relation = $3, fingerprint = $4, reading = $5, last_recovery = nullif($6, '')::timestamptz
        WHERE id = $1 AND epoch = $2)",
                     {id_, epoch_, table, fingerprint, reading, recovery});
}

void Label::store(Connection& connection, std::span<const Checkpoint> checkpoints) const {
    std::vector<std::string> splits;
    std::vector<std::string> offsets;
    std::vector<std::string> states;
    std::vector<std::string> by_line;
    for (const Checkpoint& checkpoint : checkpoints) {
        if (!is_storable(checkpoint.split) || !is_storable(checkpoint.state))
            throw Error(ErrorCode::usage, "a checkpoint must be UTF-8 text");
        splits.push_back(checkpoint.split);
        offsets.push_back(std::to_string(checkpoint.offset));
        states.push_back(checkpoint.state);
        by_line.emplace_back(checkpoint.counts_lines ? "t" : "f");
    }
    connection.query(
        fmt::format(
            "INSERT INTO headrace.positions SELECT $1, * FROM unnest($2::text[], $3::numeric[], $4::text[], "
            "$5::boolean[]) {}",
            connection.is_mpp()
                ? ""
                : "ON CONFLICT (label_id, split) DO UPDATE SET reached = excluded.reached, state = excluded.state"),
        {id_, array_parameter(splits), array_parameter(offsets), array_parameter(states), array_parameter(by_line)});
}

bool Label::has(Connection& connection, const Checkpoint& checkpoint) const {
    return !connection
                .query("SELECT FROM headrace.positions WHERE label_id = $1 AND split = $2 AND reached >= $3",
                       {id_, checkpoint.split, std::to_string(checkpoint.offset)})
                .empty();
}

void Label::mark_complete(Connection& connection) const {
    const std::string update =
        "UPDATE headrace.labels SET complete = true WHERE id = $1 AND epoch = $2 AND fingerprint <> ''";
    if (!connection.is_mpp()) return update_and_forget(connection, update);
    connection.query(update, {id_, epoch_});
    sweep_positions(connection);
}

void Label::note(Connection& connection, Step step, bool done) const {
    const std::string_view column =
        step == Step::initialized ? "initialized" : (step == Step::created ? "created" : "finalized");
    connection.query(fmt::format("UPDATE headrace.labels SET {} = {} WHERE id = $1", column, done), {id_});
    if (step != Step::finalized) return;
    connection.query(
        "UPDATE headrace.labels SET reading = reading || $2 WHERE id = $1 AND relation::oid = "
        "pg_catalog.to_regclass($3) "
        "AND pg_catalog.strpos(reading, $2) = 0",
        {id_, std::string(table_stayed), target_});
}

void Label::run_once(Connection& connection, Step step, const std::string& sql) const {
    connection.defer(begin_transaction);
    hold(connection);
    try {
        connection.execute(sql);
        note(connection, step);
        connection.execute("COMMIT");
    } catch (const ServerError& error) {
        if (!error.needs_own_transactions()) throw;
        connection.execute("ROLLBACK");
        connection.execute(sql);
        note(connection, step);
    }
}

}  // namespace headrace::pg
