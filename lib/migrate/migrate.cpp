#include "headrace/migrate.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "headrace/backoff.hpp"
#include "migrate/copier.hpp"
#include "migrate/first_copy.hpp"
#include "migrate/follower.hpp"
#include "migrate/other_data.hpp"
#include "migrate/schema_changes.hpp"
#include "migrate/slot.hpp"
#include "migrate/source_view.hpp"
#include "postgres/replication/replication_source.hpp"

namespace headrace {
namespace migration {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds lock_poll{100};
/// The session of a process that was killed may take a moment to end.
constexpr milliseconds lock_patience{5000};
constexpr milliseconds hand_over_patience{60'000};
constexpr int most_drains = 5;
constexpr milliseconds quiet_time{1000};
constexpr Backoff after_outage{.first = milliseconds(200), .longest = milliseconds(5000)};

/// One command's work on a target.
class Migration {
public:
    explicit Migration(const MigrateOptions& options) : options_(&options) {}

    MigrationReport migrate() {
        open();
        if (!options_->dry_run) take_lock(lock_patience);
        std::optional<Plan> earlier = stored_plan();
        if (earlier && earlier->slot.empty() == options_->follow) {
            throw Error(ErrorCode::usage,
                        fmt::format("this migration was begun {} `follow`", options_->follow ? "without" : "with"),
                        "Give the same options, or give it up with headrace cleanup.");
        }
        plan_ = complete_copy(*options_, *target_, std::move(earlier), report_, [this] { show_progress(); });
        if (options_->dry_run) return finished(report_.phase);
        if (options_->follow) return follow();
        restore_target(*target_, plan_);
        drop_state(*target_);
        return finished(MigrationReport::Phase::done);
    }

    MigrationReport cutover() {
        open();
        const std::optional<Plan> seen = stored_plan();
        if (!seen || seen->slot.empty())
            throw Error(ErrorCode::usage, "no migration with `follow` is under way at this target");
        if (seen->stage < Plan::Stage::complete)
            throw Error(ErrorCode::usage, "the first copy is not complete",
                        "Let migrate finish it, or run that again.");
        take_over();
        report_.not_copied = plan_.not_copied;
        Follower follower(*options_, *target_, plan_, report_);
        if (plan_.stage != Plan::Stage::drained) {
            drain(follower);
            report_.missed = catch_up_definitions(follower.source(), *target_, plan_);
            copy_the_rest(follower.source());
            plan_.stage = Plan::Stage::drained;
            save_plan(*target_, plan_);
        }
        end(follower.source());
        return finished(MigrationReport::Phase::done);
    }

    std::vector<std::string> clean_up() {
        open();
        if (!stored_plan()) return {};
        take_over();
        end(*source_session());
        return plan_.slot.empty() ? std::vector<std::string>() : std::vector{plan_.slot};
    }

    [[nodiscard]] std::vector<std::string> clean_up_source() const {
        const ConnectionPtr source = source_session();
        std::vector<std::string> names;
        for (const Record& row : source->query(R"(
            SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND starts_with(slot_name, $1)
            UNION SELECT pubname FROM pg_publication WHERE starts_with(pubname, $1)
            EXCEPT SELECT unnest(ARRAY[slot_name, replace(slot_name, '_copying', '')::name]) FROM pg_replication_slots WHERE active)",
                                               {std::string(slot_prefix)})) {
            drop_slot_and_publication(*source, names.emplace_back(row.text(0)));
        }
        return names;
    }

private:
    [[nodiscard]] ConnectionPtr source_session() const {
        return about("the source",
                     [&] { return connect({.db = options_->from, .log = options_->log, .stop = options_->stop}); });
    }

    void open() {
        (void)workers_for(options_->parallel);
        const ConnectionPtr source = source_session();
        source_identity_ = identity_of(*source);
        target_ = about("the target",
                        [&] { return connect({.db = options_->db, .log = options_->log, .stop = options_->stop}); });
        // Identities would not do: a server that was restored from the source's backup has its identity, but not its
        // sessions.
        const std::string session = fmt::format("headrace {}", new_slot_name());
        source->query("SELECT set_config('application_name', $1, false)", {session});
        if (!target_
                 ->query("SELECT FROM pg_stat_activity WHERE application_name = $1 AND datname = current_database()",
                         {session})
                 .empty())
            throw Error(ErrorCode::usage, "the source and the target are the same database");
        target_->execute(
            "SELECT set_config(name, 'local', false) FROM pg_settings WHERE name = 'synchronous_commit' AND setting = "
            "'off'");
        // Event triggers are for the users' own DDL.
        act_as_replica(*target_);
    }

    [[nodiscard]] std::optional<Plan> stored_plan() const {
        std::optional<Plan> plan = load_plan(*target_);
        if (plan && plan->source != source_identity_) {
            throw Error(
                ErrorCode::usage, "the target holds an unfinished migration from another source",
                fmt::format("Name that source or, if it is gone, drop the schema {} at the target.", state_schema));
        }
        return plan;
    }

    void take_lock(milliseconds patience) const {
        for (const Clock::time_point start = Clock::now(); !try_lock(*target_, Lock::working);) {
            if (Clock::now() - start > patience)
                throw Error(ErrorCode::busy, "another process is migrating into this target");
            if (!sleep_for(lock_poll, options_->stop)) throw_cancelled();
        }
    }

    /// A follower lets go while this session holds the second lock.
    void take_over() {
        if (!try_lock(*target_, Lock::taking_over))
            throw Error(ErrorCode::busy, "another process is ending this migration");
        take_lock(hand_over_patience);
        std::optional<Plan> plan = stored_plan();
        if (!plan) throw Error(ErrorCode::usage, "the migration has just ended");
        plan_ = std::move(*plan);
    }

    void show_progress() {
        report_.seconds = std::chrono::duration<double>(Clock::now() - began_).count();
        if (options_->on_progress) options_->on_progress(report_);
    }

    MigrationReport finished(MigrationReport::Phase phase) {
        report_.phase = phase;
        report_.seconds = std::chrono::duration<double>(Clock::now() - began_).count();
        if (phase == MigrationReport::Phase::done) report_.slot.clear();
        return std::move(report_);
    }

    MigrationReport follow() {
        report_.phase = MigrationReport::Phase::following;
        report_.slot = plan_.slot;
        for (unsigned failures = 0; !options_->stop.stop_requested();) {
            const Clock::time_point started = Clock::now();
            try {
                if (!pg::with_errors([&] { return follow_for_a_while(); }))
                    return finished(MigrationReport::Phase::done);
            } catch (const Error& error) {
                if (options_->stop.stop_requested()) break;
                if (!error.may_pass() && error.code() != ErrorCode::in_doubt) throw;
                failures = Clock::now() - started > after_outage.longest ? 1 : failures + 1;
                if (options_->log) options_->log(LogLevel::warning, error.failure().message + "; trying again");
                target_.reset();
                after_outage.wait(failures, options_->stop);
            }
        }
        return finished(MigrationReport::Phase::following);
    }

    /// Returns false once the migration has been ended by another command.
    bool follow_for_a_while() {
        if (!target_) {
            open();
            has_lock_ = false;
        }
        while (!has_lock_ &&
               (is_locked(*target_, Lock::taking_over) || !(has_lock_ = try_lock(*target_, Lock::working)))) {
            if (!sleep_for(lock_poll, options_->stop)) return true;
        }
        std::optional<Plan> plan = stored_plan();
        if (!plan || plan->slot != plan_.slot) return false;
        if (plan->stage == Plan::Stage::drained)
            throw Error(ErrorCode::usage, "a cut-over was interrupted", "Run headrace cutover again.");
        plan_ = std::move(*plan);
        Follower(*options_, *target_, plan_, report_).run(std::nullopt, [&] {
            show_progress();
            return !options_->stop.stop_requested() && !is_locked(*target_, Lock::taking_over);
        });
        unlock(*target_, Lock::working);
        has_lock_ = false;
        return true;
    }

    /// Whatever the source takes after the slot is gone would be lost, so it must be seen to have stopped.
    void drain(Follower& follower) {
        report_.phase = MigrationReport::Phase::following;
        for (int round = 0; round < most_drains; ++round) {
            if (round > 0 && !sleep_for(quiet_time, options_->stop)) throw_cancelled();
            const std::uint64_t before = report_.changes;
            follower.run(pg::end_of_log(follower.source()), [&] {
                show_progress();
                return !options_->stop.stop_requested();
            });
            if (options_->stop.stop_requested()) throw_cancelled();
            if (round > 0 && report_.changes == before && !has_writers(follower.source())) return;
        }
        throw Error(ErrorCode::input, "the source's tables are still being written, so nothing was cut over",
                    "Stop the programs that write to them, and run this again.");
    }

    /// Those whose transactions are still open, prepared ones included.
    [[nodiscard]] bool has_writers(Connection& source) const {
        std::vector<std::string> oids;
        for (const Plan::Table& table : plan_.tables) oids.push_back(std::to_string(table.oid));
        return !source
                    .query(R"(
            SELECT FROM pg_locks WHERE mode = 'RowExclusiveLock' AND relation = ANY ($1::oid[])
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
                           {pg::array_parameter(oids)})
                    .empty();
    }

    [[nodiscard]] bool has_equal_rows(const std::string& table) const {
        const auto is_equal = [](const Comparison& each) { return each.differences.empty() && !each.has_more; };
        return std::ranges::all_of(verify({.from = options_->from,
                                           .db = options_->db,
                                           .filter = {.tables = {table}},
                                           .max_keys = 1,
                                           .stop = options_->stop}),
                                   is_equal);
    }

    /// A table that is emptied and then refuses the rows would be worse than one that is known to differ.
    [[nodiscard]] bool takes_every_row(Connection& source, const std::string& table) const {
        const std::vector<SourceColumn> stored = columns_of(*target_, table);
        return std::ranges::all_of(columns_of(source, table), [&](const SourceColumn& column) {
            const auto twin = std::ranges::find(stored, column.name, &SourceColumn::name);
            return twin != stored.end() ? holds_all_of(*twin, column) : column.is_generated;
        });
    }

    /// All that the stream does not carry. That includes what DDL has done to the rows of a table.
    void copy_the_rest(Connection& source) {
        report_.phase = MigrationReport::Phase::finishing;
        SourceView view(*options_, plan_.filter);
        Copier copier({.options = options_,
                       .source = &view.connection(),
                       .snapshot = view.snapshot(),
                       .is_mpp = target_->is_mpp()},
                      report_);
        std::map<Oid, std::string> signatures = table_signatures(view.connection());
        std::vector<std::string> altered;
        for (const Plan::Table& table : plan_.tables) {
            const SourceTable* now = view.tables().find(table.oid);
            if (now == nullptr || now->sql != table.sql || table.destination.empty()) continue;
            if (table.is_followed && (table.signature == signatures[table.oid] || has_equal_rows(table.sql))) continue;
            if (table.is_followed || table.destination != table.sql) altered.push_back(table.sql);
            if (table.destination != table.sql || !takes_every_row(view.connection(), table.sql)) continue;
            view.lock({now});
            target_->execute(fmt::format("DELETE FROM ONLY {} {}", table.destination, now->condition));
            copier.add_table(*now, table.destination, now->bytes + 1);
        }
        copier.run([this] { show_progress(); });
        for (const std::string& table : altered) {
            if (!has_equal_rows(table))
                report_.missed.push_back(printable(table, 300) + ": its rows differ, since the source has altered it");
        }
        if (plan_.has_large_objects) copy_large_objects(view.connection(), *target_, plan_.keep_owners);
        copy_sequences(source, *target_, plan_.sequences);
        finish_columns(source, *target_, plan_);
        refresh_views(*target_, plan_.materialized_views);
    }

    void end(Connection& source) {
        if (!plan_.slot.empty()) drop_slot_and_publication(source, plan_.slot);
        restore_target(*target_, plan_);
        drop_state(*target_);
    }

    const MigrateOptions* options_;
    Clock::time_point began_ = Clock::now();
    ConnectionPtr target_;
    bool has_lock_ = true;  ///< While following.
    std::string source_identity_;
    Plan plan_;
    MigrationReport report_;
};

}  // namespace
}  // namespace migration

MigrationReport migrate(const MigrateOptions& options) {
    return pg::with_errors([&] { return migration::Migration(options).migrate(); });
}

MigrationReport cutover(const MigrateOptions& options) {
    return pg::with_errors([&] { return migration::Migration(options).cutover(); });
}

std::vector<std::string> cleanup_migration(const MigrateOptions& options, bool for_any_target) {
    migration::Migration migration(options);
    return pg::with_errors([&] { return for_any_target ? migration.clean_up_source() : migration.clean_up(); });
}

}  // namespace headrace
