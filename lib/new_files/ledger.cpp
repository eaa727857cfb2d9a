#include "new_files/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/strings.hpp"
#include "postgres/load/sink_state.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/state/migration.hpp"
#include "postgres/state/state_schema.hpp"

namespace headrace::new_files {
namespace {

constexpr std::size_t most_files_asked = 20'000;
constexpr const char* ledger_table = R"(
    CREATE TABLE headrace.files (
        target text COLLATE "C" NOT NULL,
        file text COLLATE "C" NOT NULL,
        version text NOT NULL,
        digest text NOT NULL,
        bytes bigint NOT NULL,
        rows bigint NOT NULL,
        rejects bigint NOT NULL,
        loaded_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
        complete boolean NOT NULL,
        relation regclass,
        PRIMARY KEY (target, file)))";

template <class Get>
std::string array_of(std::span<const LedgerEntry> entries, Get get) {
    std::vector<std::string> texts;
    for (const LedgerEntry& entry : entries) texts.push_back(fmt::to_string(std::invoke(get, entry)));
    return Database::array(texts);
}

}  // namespace

Ledger::Ledger(const PostgresOptions& options, Log log, std::stop_token stop, bool only_reads) try
    : connection_(pg::endpoint_of(options, std::move(log), std::move(stop))),
      database_{.db = options.db, .timeout = options.timeout},
      given_name_(options.target.table) {
    const pg::TableName table = pg::resolve_target(connection_, given_name_);
    table_ = table.sql;
    has_table_ = table.exists;
    if (!has_table_ && !options.target.create && trim(options.init_sql).empty()) pg::refuse_missing_table(table_);
    if (only_reads) {
        has_entries_ =
            has_table_ && !connection_.query("SELECT pg_catalog.to_regclass('headrace.files')").at(0).is_null(0);
        return;
    }
    pg::ensure_state_schema(connection_);
    pg::migrate_program(connection_, "files", std::array{std::string(ledger_table)});
    forget_other_tables();
    follow_rename();
} catch (pg::ServerError& error) {
    if (error.sqlstate == "42501")
        error.message =
            "`new_files` keeps its ledger in the schema headrace, which this role cannot make or use: " + error.message;
    throw error.to_error();
}

/// A table of the same name that has rows has taken the earlier one's place, as after a replace.
void Ledger::forget_other_tables() {
    constexpr std::string_view of_others =
        "WHERE target = $1 AND relation::oid IS DISTINCT FROM pg_catalog.to_regclass($2)";
    const std::vector<std::string> name{table_, table_};
    if (connection_.query(fmt::format("SELECT FROM headrace.files {} LIMIT 1", of_others), name).empty()) return;
    const bool is_new = !has_table_ || pg::is_empty(connection_, table_);
    connection_.query(fmt::format("{} {}",
                                  is_new ? "DELETE FROM headrace.files"
                                         : "UPDATE headrace.files SET relation = pg_catalog.to_regclass($2)",
                                  of_others),
                      name);
}

void Ledger::follow_rename() {
    if (!has_table_ || !connection_.query("SELECT FROM headrace.files WHERE target = $1 LIMIT 1", {table_}).empty())
        return;
    const std::vector<Record> earlier =
        connection_.query("SELECT target FROM headrace.files WHERE relation = $1::regclass LIMIT 1", {table_});
    if (earlier.empty()) return;
    connection_.query("UPDATE headrace.files SET target = $1 WHERE target = $2 AND relation = $3::regclass",
                      {table_, earlier[0].text(0), table_});
}

std::unordered_map<std::string, LedgerEntry> Ledger::find(const std::vector<std::string>& files) {
    std::unordered_map<std::string, LedgerEntry> entries;
    for (std::size_t first = 0; first < files.size() && has_entries_; first += most_files_asked) {
        const auto some = std::span(files).subspan(first, std::min(most_files_asked, files.size() - first));
        for (const Record& row : pg::with_errors([&] {
                 return connection_.query(
                     "SELECT file, version, digest, bytes, complete FROM headrace.files "
                     "WHERE target = $1 AND file IN (SELECT pg_catalog.unnest($2::text[]))",
                     {table_, pg::array_parameter(some)});
             })) {
            entries[row.text(0)] = {.file = row.text(0),
                                    .version = row.text(1),
                                    .digest = row.text(2),
                                    .bytes = static_cast<std::uint64_t>(row.number(3)),
                                    .is_complete = row.flag(4)};
        }
    }
    return entries;
}

void Ledger::note_versions(std::span<const LedgerEntry> entries) {
    if (entries.empty()) return;
    pg::with_errors([&] {
        connection_.query(
            "UPDATE headrace.files SET version = seen.version FROM unnest($2::text[], $3::text[]) seen (file, version) "
            "WHERE target = $1 AND files.file = seen.file",
            {table_, array_of(entries, &LedgerEntry::file), array_of(entries, &LedgerEntry::version)});
    });
}

void Ledger::take_turn() {
    pg::with_errors([&] {
        connection_.defer("BEGIN ISOLATION LEVEL READ COMMITTED");
        if (connection_.server_version() >= 90600)
            connection_.defer("SET LOCAL idle_in_transaction_session_timeout = 0");
        connection_.query(
            "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('headrace.files'), pg_catalog.hashtext($1))",
            {table_});
    });
}

void Ledger::add(Database& transaction, std::span<const LedgerEntry> entries) const {
    // The init SQL may have made the table in another schema than was expected.
    const std::string table = has_table_ ? table_ : transaction.describe(given_name_).value().name;
    // Two runs that both lost their turn could otherwise wait for each other, on connections that the server cannot
    // pair.
    transaction.execute("SET LOCAL lock_timeout = '10s'");
    transaction.query(R"(
        INSERT INTO headrace.files (target, relation, file, version, digest, bytes, rows, rejects, complete)
        SELECT $1::text, $1::text::regclass, *
        FROM unnest($2::text[], $3::text[], $4::text[], $5::bigint[], $6::bigint[], $7::bigint[], $8::boolean[]))",
                      {table, array_of(entries, &LedgerEntry::file), array_of(entries, &LedgerEntry::version),
                       array_of(entries, &LedgerEntry::digest), array_of(entries, &LedgerEntry::bytes),
                       array_of(entries, &LedgerEntry::rows), array_of(entries, &LedgerEntry::rejects),
                       array_of(entries, &LedgerEntry::is_complete)});
    transaction.execute("SET LOCAL lock_timeout TO DEFAULT");
}

void Ledger::add_once(Database& transaction, const LedgerEntry& entry) const {
    const std::vector<std::string> key{table_, entry.file};
    const std::vector<Record> earlier =
        transaction.query("SELECT complete FROM headrace.files WHERE target = $1 AND file = $2", key);
    if (!earlier.empty() && earlier[0].flag(0)) throw Error(ErrorCode::input, "another run has loaded it");
    if (earlier.empty() &&
        transaction
            .query("SELECT pg_catalog.pg_try_advisory_xact_lock(pg_catalog.hashtext($1), pg_catalog.hashtext($2))", key)
            .at(0)
            .flag(0))
        add(transaction, {&entry, 1});
}

void Ledger::complete(const LedgerEntry& entry, bool has_counts, const std::string& label) const {
    Database database(database_);
    const std::string table = has_table_ ? table_ : database.describe(given_name_).value().name;
    database.transaction([&] {
        const std::vector<Record> noted = database.query(
            "UPDATE headrace.files SET complete = true, rows = coalesce(nullif($3, '')::bigint, rows), "
            "rejects = coalesce(nullif($4, '')::bigint, rejects) WHERE target = $1 AND file = $2 RETURNING 1",
            {table, entry.file, has_counts ? std::to_string(entry.rows) : "",
             has_counts ? std::to_string(entry.rejects) : ""});
        if (noted.empty()) add(database, {&entry, 1});
        database.query("DELETE FROM headrace.labels WHERE label = $1 AND target = $2", {label, table});
    });
}

}  // namespace headrace::new_files
