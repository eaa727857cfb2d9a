#include "migrate/follower.hpp"

#include <algorithm>

#include "headrace/database.hpp"
#include "headrace/graph.hpp"
#include "headrace/postgres.hpp"
#include "migrate/schema_changes.hpp"
#include "migrate/slot.hpp"
#include "postgres/replication/replication_source.hpp"

namespace headrace::migration {
namespace {

constexpr std::chrono::milliseconds look_period{200};
/// An idle server writes some log too.
constexpr std::uint64_t idle_lag_bytes = std::uint64_t{1} << 20;
/// The stream has these spellings.
constexpr const char* reading_sql =
    "SET LOCAL lc_monetary = 'C'; SET LOCAL IntervalStyle = postgres; SET LOCAL xmloption = content; "
    "SET LOCAL statement_timeout = 0";

}  // namespace

Follower::Follower(const MigrateOptions& options, Connection& target, Plan& plan, MigrationReport& report)
    : options_(&options),
      target_(&target),
      plan_(&plan),
      report_(&report),
      source_(connect({.db = options.from, .log = options.log, .stop = options.stop})),
      is_replica_(act_as_replica(target)) {
    relax_target(target, plan, true);
}

void Follower::run(std::optional<pg::Lsn> until, const std::function<bool()>& goes_on) {
    while (true) {
        try {
            stream(until, goes_on);
            return;
        } catch (const Error&) {
            if (!mismatch_) throw;
        }
        // All that came before was made for the table as it was, and goes in first.
        const Mismatch first = *std::exchange(mismatch_, std::nullopt);
        if (!stream(first.commit, goes_on)) return;
        adapt_target(*source_, *target_, *plan_, first.relation, until.has_value());
    }
}

bool Follower::stream(std::optional<pg::Lsn> until, const std::function<bool()>& goes_on) {
    release_slot(*source_, plan_->slot);
    std::atomic<pg::Lsn> stored = load_position(*target_);
    std::atomic<std::int64_t> commit_time = 0;
    const std::shared_ptr<PostgresSink> sink = postgres(
        {.db = options_->db,
         .changes = ChangeOptions{.remove_whole_rows = true, .as_replica = true},
         .hooks = {.after_begin =
                       [&](Database& transaction) {
                           transaction.execute(std::string(reading_sql) +
                                               (is_replica_ ? "; SET LOCAL session_replication_role = replica" : ""));
                       }},
         .store_positions =
             [&](Database& transaction, std::span<const Checkpoint> checkpoints) {
                 const pg::Lsn position = pg::position_of(checkpoints.front());
                 if (transaction.query(move_position_sql(stored.exchange(position), position)).empty())
                     throw Error(ErrorCode::transient, "another process has applied changes meanwhile");
             },
         .analyze = false});
    std::map<std::string, std::vector<std::string>> keys;
    const auto on_relation = [&](const pg::Relation& given, pg::RelationUse& use, pg::Lsn commit) {
        pg::Relation relation = given;
        std::erase_if(relation.columns, [&](const auto& column) { return use.left_out.contains(column.name); });
        if (const std::scoped_lock lock(sessions_mutex_);
            !fits_target(*target_, *plan_, relation) || !retyped_column(*source_, *target_, *plan_, relation).empty()) {
            mismatch_ = {.relation = std::move(relation), .commit = commit};
            throw Error(ErrorCode::input, "the target's " + use.target + " differs from the source's");
        }
        use.target = std::ranges::find(plan_->tables, relation.oid, &Plan::Table::oid)->destination;
        if (use.target.empty()) return;
        use.feeders =
            static_cast<std::size_t>(std::ranges::count(plan_->tables, use.target, &Plan::Table::destination));
        const auto [known, is_new] = keys.try_emplace(use.target, use.key);
        if (is_new) sink->add_target({.table = use.target, .upsert_key = use.key});
        if (known->second == use.key) return;
        // The next stream starts with this transaction, and with the new key.
        mismatch_ = {.relation = std::move(relation), .commit = commit};
        if (commit == std::exchange(key_changed_at_, commit)) mismatch_.reset();
        throw Error(ErrorCode::input, "the changes of " + use.target + " come with two different keys");
    };
    Graph graph({.log = options_->log});
    graph
        .from(pg::replication_source(
            {.db = options_->from, .slot = plan_->slot, .publication = plan_->slot},
            {.start = stored.load(), .until = until, .on_relation = on_relation, .commit_time = &commit_time}))
        .to(sink, {.parallel = 1, .retry_count = 0});
    const std::uint64_t before = report_->changes;
    Run run = graph.start();
    bool is_wanted = true;
    while (is_wanted && !run.wait_for(look_period)) {
        report_->changes = before + run.progress().rows_loaded;
        const std::scoped_lock lock(sessions_mutex_);
        measure_lag(stored, commit_time);
        is_wanted = goes_on();
    }
    if (!is_wanted) run.cancel();
    try {
        report_->changes = before + run.wait().rows_loaded;
    } catch (const Error& error) {
        report_->changes = before + error.failure().report.rows_loaded;
        if (!is_wanted) return false;
        // The position is stored, so what the engine says of loading rows twice does not hold.
        Failure failure = error.failure();
        failure.effect.clear();
        if (failure.code == ErrorCode::bad_row || failure.code == ErrorCode::destination) {
            failure.node = "the target";
            failure.remedy =
                "If the source's definitions have changed, make the same change at the target, and run this again.";
        }
        throw Error(std::move(failure));
    }
    return is_wanted;
}

void Follower::measure_lag(pg::Lsn applied, std::int64_t commit_time) {
    const Record row =
        source_->query("SELECT pg_current_wal_lsn() - '0/0', (extract(epoch FROM now() - '2000-01-01Z') * 1e6)::int8")
            .at(0);
    const auto end = static_cast<pg::Lsn>(row.number(0));
    report_->lag_bytes = end - std::min(end, applied);
    // A source that is idle has an old last commit, but the target lacks nothing.
    const bool is_moving = commit_time != std::exchange(last_commit_time_, commit_time);
    const bool is_behind =
        report_->lag_bytes > 0 && commit_time > 0 && (is_moving || report_->lag_bytes > idle_lag_bytes);
    report_->lag_seconds = is_behind ? std::max(0.0, static_cast<double>(row.number(1) - commit_time) / 1e6) : 0;
}

}  // namespace headrace::migration
