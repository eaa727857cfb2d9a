#pragma once

// What a migration keeps at the target, so that a later run can go on with it.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "migrate/source_tables.hpp"
#include "postgres/replication/pgoutput.hpp"

namespace headrace::migration {

struct Plan {
    /// The rows are being copied; they are all there; so are the indexes and constraints; the stream has been drained.
    enum class Stage { copying, copied, complete, drained };

    struct Table {
        Oid oid = 0;
        std::string sql{};
        std::string destination{};  ///< Its own name or, if the target lacks that partition, its root's.
        Oid file = 0;
        bool is_followed = false;
        std::string signature{};  ///< As of the copy. See table_signatures().
    };

    Stage stage = Stage::copying;
    std::string source{};       ///< Its identity.
    std::string fingerprint{};  ///< Of the definitions and the list of tables.
    bool makes_tables = true;   ///< If not, the target had them already.
    std::size_t defined = 0;    ///< How many of the early definitions have committed.
    std::string slot{};         ///< Empty unless it follows.
    TableFilter filter{};
    bool keep_owners = true;
    bool has_large_objects = false;
    std::vector<Table> tables{};
    std::vector<std::string> sequences{};
    std::vector<std::string> materialized_views{};  ///< Those with rows, each after those that it reads.
    std::vector<std::string> not_copied{};
    std::vector<Oid> left_out{};  ///< The source's other tables and sequences, as of the copy.
    /// By table, those that were added while following, and lack their defaults and constraints.
    std::map<std::string, std::vector<std::string>> unfinished_columns{};
    std::vector<std::string> restoring_sql{};  ///< Undoes what relax_target() has done.
};

/// A statement that is due after the rows.
struct Step {
    std::int64_t number = 0;
    std::string table{};  ///< For an index or a key: it can run as soon as this table has its rows.
    bool locks_table = false;
    std::string title{};
    std::string sql{};
};

/// Only one process at a time works on a target.
enum class Lock { working = 1, taking_over = 2 };
[[nodiscard]] bool try_lock(Connection& target, Lock lock);
void unlock(Connection& target, Lock lock);
[[nodiscard]] bool is_locked(Connection& target, Lock lock);

[[nodiscard]] std::optional<Plan> load_plan(Connection& target);
/// Makes the state's tables if need be.
void save_plan(Connection& target, const Plan& plan);
void drop_state(Connection& target);

/// Keeps the marks of those that are done.
void save_steps(Connection& target, const std::vector<Step>& steps);
[[nodiscard]] std::vector<Step> undone_steps(Connection& target);
/// It belongs into the step's own transaction.
[[nodiscard]] std::string mark_done_sql(const Step& step);

/// It waits for a commit that is under way.
[[nodiscard]] pg::Lsn load_position(Connection& target);
/// It affects no row unless the position is still `from`.
[[nodiscard]] std::string move_position_sql(std::optional<pg::Lsn> from, pg::Lsn to);

}  // namespace headrace::migration
