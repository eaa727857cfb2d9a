#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/audit/audit_log.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/commit/deadlock_detector.hpp"
#include "postgres/commit/joint_commit.hpp"
#include "postgres/encode/zone_table.hpp"
#include "postgres/load/writer_lock.hpp"
#include "postgres/mpp/cluster.hpp"
#include "postgres/schema/recent_table.hpp"
#include "postgres/state/commit_marks.hpp"
#include "postgres/state/init_sql.hpp"
#include "postgres/state/labels.hpp"
#include "postgres/target/drift.hpp"
#include "postgres/target/mapping.hpp"
#include "postgres/target/widening.hpp"

namespace headrace::pg {

/// A pooler with no free connection makes its client wait, and says nothing.
inline constexpr std::chrono::seconds extra_slot_limit{3};

/// One target, and what has been settled about it for the whole run.
struct TargetState {
    Target target{};
    std::string sql_name{};  ///< Empty until it has been looked up.
    std::vector<std::string> column_order{};
    /// As it was when the number of slots was chosen.
    std::shared_ptr<const Table> planned{};
    Doubts doubts = Doubts::refused;
    bool guessed_types = false;
    bool created = false;
    /// The copy of the table that takes the rows, under Way::shadow.
    std::shared_ptr<const Table> shadow{};
    std::string created_schema{};  ///< Quoted. Empty unless this run has made it.
    /// What the first input gave the names in `set` and `where`: their SQL types, by name.
    std::map<std::string, std::string> operand_types{};
};

/// How an attempt's rows get into the first target.
enum class Way {
    direct,
    into_new_table,  ///< The same, for a replace or a sync of a table that this run has made, and that is still empty.
    shadow,          ///< They fill a copy of the table, which then takes its place.
    in_place,        ///< They fill a temporary table, with which the target is then reconciled.
};

/// A transaction that may still be open on the server, although its connection is gone.
struct OrphanTransaction {
    /// Finds it by $1 and $2.
    static constexpr std::string_view from_sql =
        "FROM pg_catalog.pg_stat_activity WHERE pid = $1 AND (pg_catalog.date_part('epoch', xact_start) * "
        "1000)::bigint = $2";

    std::string host;  ///< As Endpoint has it.
    std::string pid;
    std::string started;
    bool operator==(const OrphanTransaction&) const = default;
};

/// What a sink and its slots share. Any thread may use it.
class SinkState {
public:
    /// Without a `cluster`, it has its own.
    explicit SinkState(PostgresOptions options, std::shared_ptr<Cluster> cluster = {});

    [[nodiscard]] const PostgresOptions& options() const { return options_; }

    // These are set before each attempt's slots are made.
    struct Attempt {
        Endpoint endpoint{};
        bool rejects_allowed = false;
        bool independent = false;  ///< As SinkContext::independent_transactions.
        DecisionLog decided = [](const Decision&) {};
        std::optional<Label> label{};
        bool spread = false;    ///< There may be several slots.
        bool regroups = false;  ///< There are several from the start, so no one counts on the order of rows.
        std::size_t slots = 1;
        bool can_restart = false;
        bool commits_once = true;
        bool may_conflict = false;  ///< Two rows, of this load or another, could have the same key.
        AuditLog* audit_log = nullptr;
        std::shared_ptr<DeadlockDetector> deadlock_detector = std::make_shared<DeadlockDetector>();
        std::vector<std::string> hosts{};  ///< That slots take in turn.
        std::string shared_settings{};     ///< SQL for each transaction on one of those.
        std::function<void(std::string)> phase = [](const std::string&) {};
        Way way = Way::direct;
        std::size_t connections = 1;  ///< How many may work side by side, however many slots there are.
    };
    [[nodiscard]] const Attempt& attempt() const { return attempt_; }
    [[nodiscard]] Attempt& attempt() { return attempt_; }
    [[nodiscard]] Cluster& cluster() { return *cluster_; }
    [[nodiscard]] DeadlockDetector& deadlock_detector() { return *attempt_.deadlock_detector; }
    [[nodiscard]] JointCommit& joint_commit() { return joint_commit_; }
    /// What has become of the init SQL.
    [[nodiscard]] std::atomic<InitState>& init() { return init_; }
    [[nodiscard]] WriterLock& writer_lock() { return writer_lock_; }
    [[nodiscard]] Widening& widening() { return widening_; }
    /// Set between attempts, for the rest of the run.
    [[nodiscard]] std::optional<CommitMarks>& commit_marks() { return commit_marks_; }
    [[nodiscard]] const std::optional<CommitMarks>& commit_marks() const { return commit_marks_; }
    [[nodiscard]] Drift& drift() { return drift_; }

    /// What earlier attempts have taught about the input, and the others who use the table.
    struct LearnedLimits {
        std::atomic<std::size_t> most_slots = 0;  ///< 0 is no limit.
        std::atomic<int> deadlocks = 0;
        bool needs_indexes_first =
            false;  ///< A shadow's rows broke a constraint, which only this way names their lines.
        bool avoids_shadow = false;
    };
    [[nodiscard]] LearnedLimits& learned() { return learned_; }
    /// Tells this load's advisory locks from those of others.
    [[nodiscard]] std::int32_t number() const { return number_; }

    /// A slot's transaction has committed.
    void note_commit();
    /// Whether this run has committed to a target, in this attempt or an earlier one.
    [[nodiscard]] bool has_committed() const { return has_committed_; }
    /// Throws if the load must commit only at the end of its input.
    void check_early_commit() const;
    /// How many rows this attempt's slots have taken and not rejected.
    [[nodiscard]] std::atomic<std::uint64_t>& good_rows() { return good_rows_; }
    void check_min_rows() const;

    void add_target(Target target);
    [[nodiscard]] std::vector<std::string> target_names() const;
    /// An empty name is the first target's.
    [[nodiscard]] TargetState target(const std::string& name);
    void update(const TargetState& state);

    /// A connection with no transaction open.
    [[nodiscard]] std::unique_ptr<Connection> take_connection(std::chrono::milliseconds limit = {});
    /// The same, to the host whose turn it is.
    [[nodiscard]] std::unique_ptr<Connection> connect_slot(std::size_t slot, std::chrono::milliseconds limit);
    /// Has all slots but the first connect in the background, while that one waits for its lock.
    void connect_early(std::size_t slots);
    void give_back(std::unique_ptr<Connection> connection);
    void drop_spare();

    void add_orphan(OrphanTransaction orphan);
    /// Ends those on the connection's host, since their locks would block a retry.
    void end_orphans(Connection& connection);

    /// Has the other hosts read dates and times as this connection does.
    void share_settings(Connection& connection);
    /// Starts a transaction with the session settings that the options ask for.
    void begin(Connection& connection) const;

    [[nodiscard]] std::shared_ptr<const ZoneTable> zone(const std::string& name,
                                                        const std::function<Connection&()>& free_connection);

    /// The first target's definition.
    [[nodiscard]] RecentTable& recent_table() { return recent_; }

    /// The value of a constant expression, which is the same for all slots even if it is now().
    [[nodiscard]] std::optional<std::string> constant(const std::string& key,
                                                      const std::function<std::optional<std::string>()>& evaluate);

    /// Maps the fields, with those that shaping adds, and logs each warning the first time that it comes up.
    [[nodiscard]] Mapping map(const Schema& schema, std::shared_ptr<const Table> table, const TargetState& state);

    void warn_once(const std::string& subject, const std::string& warning);

    /// The columns with a sequence that some field has gone to, each with the SQL name of its table.
    [[nodiscard]] std::vector<std::pair<std::string, TableColumn>> loaded_serials() const;

private:
    void refuse_lost_columns(const Mapping& mapping, const TargetState& state);
    void note_mapping(const Mapping& mapping, const TargetState& state);
    [[nodiscard]] std::future<std::unique_ptr<Connection>> take_early(std::size_t slot);

    PostgresOptions options_;
    std::shared_ptr<Cluster> cluster_;
    std::string begin_sql_;
    Attempt attempt_;
    JointCommit joint_commit_;
    std::atomic<InitState> init_ = InitState::not_run;
    std::atomic<bool> has_committed_ = false;
    std::atomic<std::uint64_t> good_rows_ = 0;
    LearnedLimits learned_;
    std::int32_t number_;
    WriterLock writer_lock_;
    Widening widening_;
    Drift drift_;
    std::optional<CommitMarks> commit_marks_;

    mutable std::mutex mutex_;
    std::map<std::string, TargetState> targets_;
    std::unique_ptr<Connection> spare_;
    std::map<std::size_t, std::future<std::unique_ptr<Connection>>> early_;  ///< By slot.
    std::vector<OrphanTransaction> orphans_;
    std::map<std::string, std::shared_ptr<const ZoneTable>> zones_;
    std::map<std::string, std::optional<std::string>> constants_;
    std::set<std::string> warned_;
    std::map<std::string, std::map<std::string, std::string>> columns_by_field_;  ///< For each table.
    std::vector<std::pair<std::string, TableColumn>> loaded_serials_;
    RecentTable recent_;
};

[[nodiscard]] Endpoint endpoint_of(const PostgresOptions& options, Log log, std::stop_token stop);

/// Whether a program runs statements of its own in the transactions.
[[nodiscard]] inline bool has_hooks(const PostgresOptions& options) {
    const TransactionHooks& hooks = options.hooks;
    return hooks.after_begin || hooks.after_rows || hooks.before_commit || options.store_positions;
}

[[nodiscard]] inline bool keeps_state(const PostgresOptions& options) {
    return options.catalog || options.changes || has_hooks(options);
}

[[noreturn]] void refuse_missing_table(const std::string& sql_name);

}  // namespace headrace::pg
