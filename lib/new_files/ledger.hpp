#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "headrace/database.hpp"
#include "headrace/postgres.hpp"
#include "postgres/client/connection.hpp"

namespace headrace::new_files {

/// One row of the table headrace.files.
struct LedgerEntry {
    std::string file{};
    std::string version{};
    std::string digest{};
    std::uint64_t bytes = 0;
    std::uint64_t rows = 0;
    std::uint64_t rejects = 0;
    /// False from the commit of a file that was loaded on several connections until all of those are known to be in.
    bool is_complete = true;
};

/// What one table has had, as headrace.files has it. Its primary key is what keeps a file from loading twice.
/// It holds a connection of its own, so use it from one thread at a time. Calls throw Error.
class Ledger {
public:
    /// Unless it `only_reads`, it makes headrace.files, and forgets the files of a table that has been dropped.
    Ledger(const PostgresOptions& options, Log log, std::stop_token stop, bool only_reads);

    [[nodiscard]] std::unordered_map<std::string, LedgerEntry> find(const std::vector<std::string>& files);
    /// For files whose content is the same under a new version.
    void note_versions(std::span<const LedgerEntry> entries);
    /// Waits until no other run loads new files into the table, and keeps others waiting for as long as this lives.
    /// That only spares two runs the same work.
    void take_turn();

    // The next two run in a transaction that holds rows. Several threads may call them at once.

    /// Throws if another run has noted one of the files.
    void add(Database& transaction, std::span<const LedgerEntry> entries) const;
    /// For a file whose rows are in several transactions, each of which calls this. One of them notes it.
    void add_once(Database& transaction, const LedgerEntry& entry) const;

    /// All rows of such a file are in, so the label under which they were loaded has done its work.
    void complete(const LedgerEntry& entry, bool has_counts, const std::string& label) const;

private:
    void forget_other_tables();
    void follow_rename();

    pg::Connection connection_;
    DatabaseOptions database_;
    std::string given_name_;
    std::string table_;  ///< Qualified and quoted.
    bool has_table_ = false;
    bool has_entries_ = true;
};

}  // namespace headrace::new_files
