#pragma once

// The parts of headrace::hudi for a program that keeps a target in step with a table, and stores its own progress.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include "headrace/source.hpp"
#include "headrace/value.hpp"

namespace headrace::hudi {

/// The table, or the progress, changed under a run. Starting again helps.
struct ConcurrentChange : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// A completed write. Instants are compared as text, and never with a clock.
struct Commit {
    std::string instant{};
    std::string completed{};  ///< Layout 1 does not record it, and has the instant here.
    std::string path{};
    std::optional<TimestampTz> written{};
};

/// What a table says about itself.
struct TableFacts {
    struct Column {
        std::string name;
        std::string sql_type;  ///< The PostgreSQL type that holds all of its values.
        bool is_meta = false;  ///< It is one of Hudi's own.
    };
    std::vector<Column> columns{};  ///< None while the table has no schema.
    /// Columns. A key that is generated, or lies inside a record, is _hoodie_record_key.
    std::vector<std::string> key{};
    std::vector<std::string> partition_fields{};
    std::vector<std::string> ordering_fields{};
    std::vector<std::string> ordering_columns{};  ///< Those that hold these fields.
    std::string payload_class{};
    std::string legacy_payload_class{};  ///< What a table that has been upgraded had before.
    bool has_meta_fields = true;
};

/// Which column of the source feeds one of the target.
struct Feed {
    std::string target;
    std::string source;
    bool in_key = false;
    bool operator==(const Feed&) const = default;
};

/// In the order of the target's columns.
using Mapping = std::vector<Feed>;

/// The hashes of the keys that stand more than once. Nothing if they are not known, or are too many to keep.
using Contested = std::optional<std::set<std::uint64_t>>;

/// Which snapshot a target holds.
struct Progress {
    std::string path{};
    int table_version = 0;
    std::vector<std::string> applied{};  ///< Those that were in the active timeline, in order.
    std::string archived_before{};
    std::string oldest_pending{};
    Mapping mapping{};
    Contested contested{};
};

/// Where a target stands, and how it may be brought up to date.
struct PlanRequest {
    Mapping mapping{};
    /// What it holds: the table as of the commit `after` or, without one, as `progress` says.
    std::string after{};
    std::optional<Progress> progress{};
    std::string why_full{};  ///< If this gives a reason, neither is looked at.
    bool target_has_rows = false;
    /// Allows a plan that saves reading by not looking for every duplicate key.
    bool may_skip_check = false;
};

struct Differences;

/// The rows that bring a target up to date. It must not outlive its reader.
struct Plan {
    /// Why it has every row of the table. Empty if it has only the changes.
    std::string why_full{};
    /// The target must refuse an insert whose key it has. If it does so, plan again without `may_skip_check`.
    bool is_unchecked = false;
    bool is_large = false;
    std::uint64_t dropped = 0;  ///< Rows that lost to a newer one with their key.
    bool drops_between_partitions = false;
    Progress reached{};  ///< To store with the rows.
    std::shared_ptr<const Differences> differences{};
};

struct SentRows {
    std::uint64_t written = 0;
    std::uint64_t deleted = 0;
};

/// A table, as one listing of its timeline saw it. Use it from one thread at a time.
/// Calls throw Error, and ConcurrentChange if a file has been cleaned away since.
class TableReader {
public:
    /// Leaves out the commits after `until`, if that is given.
    explicit TableReader(const std::string& location, const std::string& until = {}, std::stop_token stop = {});
    TableReader(const TableReader&) = delete;
    TableReader& operator=(const TableReader&) = delete;
    ~TableReader();

    /// In one spelling, which does not depend on the working directory.
    [[nodiscard]] const std::string& location() const;
    /// The last commit that is read. Empty if there is none.
    [[nodiscard]] std::string instant() const;
    [[nodiscard]] std::optional<Commit> newest_commit() const;
    /// The n-th commit after `start`, or the newest if there are too few. An archived one has only its instant.
    [[nodiscard]] std::optional<Commit> commit_after(const std::string& start, std::uint64_t n);

    [[nodiscard]] TableFacts facts();
    /// The key, with the partition added only if rows would otherwise be lost. That reads every key.
    [[nodiscard]] std::vector<std::string> key_for_new_table();

    [[nodiscard]] bool is_reached_by(const Progress& progress) const;
    /// Nothing if the target is up to date.
    [[nodiscard]] std::optional<Plan> plan(const PlanRequest& request);
    /// Gives the plan's deletes, updates and inserts, in that order, as changes for that target, and adds to `counts`.
    /// With `plain_inserts`, inserts are plain rows, which a table refuses if it has their key.
    [[nodiscard]] Split rows(const Plan& plan, std::string target, bool plain_inserts, SentRows& counts);

private:
    friend class HudiSource;
    struct State;
    std::unique_ptr<State> state_;
};

/// A location as TableReader::location() spells it.
[[nodiscard]] std::string normal_location(const std::string& location);
/// All of hoodie.properties, also of a table that cannot be read.
[[nodiscard]] std::map<std::string, std::string> read_properties(const std::string& location);
/// Refuses what is not spelt as a commit's instant.
void check_instant(const std::string& text);

}  // namespace headrace::hudi
