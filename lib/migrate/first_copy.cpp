#include "migrate/first_copy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "migrate/copier.hpp"
#include "migrate/other_data.hpp"
#include "migrate/planning.hpp"
#include "migrate/schema_changes.hpp"
#include "migrate/slot.hpp"

namespace headrace::migration {
namespace {

using Phase = MigrationReport::Phase;

/// Each takes some locks, of which a server has room for a few thousand.
constexpr std::size_t definitions_at_once = 1000;
constexpr std::uint64_t least_range_bytes = std::uint64_t{32} << 20;

/// One run's part in the first copy.
class FirstCopy {
public:
    FirstCopy(const MigrateOptions& options, Connection& target, MigrationReport& report,
              std::function<void()> show_progress)
        : options_(&options), target_(&target), report_(&report), show_progress_(std::move(show_progress)) {}

    Plan run(std::optional<Plan> earlier) && {
        if (earlier && earlier->stage != Plan::Stage::copying) {
            plan_ = std::move(*earlier);
        } else {
            try {
                copy_rows(earlier);
            } catch (...) {
                undo_start(earlier.has_value());
                throw;
            }
        }
        report_->not_copied = plan_.not_copied;
        if (plan_.stage == Plan::Stage::copied && !options_->dry_run) finish();
        return std::move(plan_);
    }

private:
    void say(const std::string& message) const {
        if (options_->log) options_->log(LogLevel::info, message);
    }

    [[nodiscard]] ConnectionPtr source_session(const std::stop_token& stop) const {
        return connect({.db = options_->from, .log = options_->log, .stop = stop});
    }

    void copy_rows(const std::optional<Plan>& earlier) {
        std::optional<SourceView> view(std::in_place, *options_, options_->filter);
        PlannedCopy copy = plan_copy(*options_, *view, *target_, earlier);
        if (earlier && earlier->fingerprint != copy.plan.fingerprint) {
            throw Error(ErrorCode::destination,
                        "the source's definitions or the options have changed since this copy was begun",
                        "Give the same options, or drop the target's database and begin again.");
        }
        if (options_->dry_run) return list(std::move(copy.plan), view->tables());
        std::optional<TemporarySlot> slot;
        if (options_->follow) {
            // The name is stored first, so that the next run finds whatever this one leaves at the source.
            plan_ = copy.plan;
            plan_.slot = earlier ? earlier->slot : new_slot_name();
            plan_.defined = earlier ? earlier->defined : 0;
            if (earlier) plan_.restoring_sql = earlier->restoring_sql;
            save();
            const ConnectionPtr source = source_session(options_->stop);
            drop_slot_and_publication(*source, plan_.slot);
            about("the source", [&] { create_publication(*source, view->tables(), plan_); });
            view.reset();
            say("waiting for the source's open transactions to end, in order to start the slot " + plan_.slot);
            about("the source", [&] { slot.emplace(source->endpoint(), plan_.slot); });
            view.emplace(*options_, options_->filter, slot->snapshot());
            copy = plan_copy(*options_, *view, *target_, plan_);
            if (copy.plan.fingerprint != plan_.fingerprint)
                throw Error(ErrorCode::transient, "the source's definitions changed just as the copy began",
                            "Run it again.");
            copy.plan.slot = plan_.slot;
        }
        copy.plan.defined = earlier ? earlier->defined : 0;
        if (earlier) {
            copy.plan.has_large_objects = earlier->has_large_objects;
            copy.plan.restoring_sql = earlier->restoring_sql;
        }
        list(std::move(copy.plan), view->tables());
        view->lock(view->tables().with_rows());
        define(copy);
        if (!plan_.makes_tables) relax_target(*target_, plan_, false);
        if (earlier) empty_tables(view->tables());
        fill_tables(*view);
        if (plan_.has_large_objects)
            about("the large objects", [&] { copy_large_objects(view->connection(), *target_, plan_.keep_owners); });
        view->connection().execute("COMMIT");
        copy_sequences(view->connection(), *target_, plan_.sequences);
        if (slot) target_->execute(move_position_sql(std::nullopt, slot->keep(view->connection())));
        // From here on the slot stays, since it cannot be told whether a commit that fails has been made.
        plan_.stage = Plan::Stage::copied;
        save();
    }

    void list(Plan plan, const SourceTables& tables) {
        plan_ = std::move(plan);
        for (const SourceTable* table : tables.with_rows())
            report_->tables.push_back({.name = table->sql, .bytes = table->bytes});
    }

    void save() {
        save_plan(*target_, plan_);
        has_state_ = true;
    }

    void define(const PlannedCopy& copy) {
        report_->phase = Phase::defining;
        show_progress_();
        for (std::size_t done = plan_.defined; !has_defined_ || done < copy.early.size(); has_defined_ = true) {
            target_->defer(fmt::format("BEGIN; {}", definition_settings_sql));
            for (const std::size_t end = std::min(done + definitions_at_once, copy.early.size()); done < end; ++done)
                define(copy.early[done]);
            Plan further = plan_;
            further.defined = done;
            save_plan(*target_, further);
            save_steps(*target_, copy.steps);
            target_->execute("COMMIT");
            plan_.defined = done;
            has_state_ = true;
        }
    }

    void define(const Definition& entry) {
        if (entry.type == "SCHEMA" && entry.sql.find("CREATE SCHEMA") != std::string::npos &&
            !target_->query("SELECT FROM pg_namespace WHERE nspname = $1", {entry.name}).empty())
            return;
        try {
            target_->execute(entry.sql);
        } catch (const pg::ServerError& error) {
            const bool lacks_role = error.message.starts_with("role ") || error.sqlstate == "42501";
            throw Error(Failure{
                .code = error.to_error().code(),
                .message = fmt::format("{} cannot be made: {}", entry.title(), printable(error.message, 500)),
                .remedy = lacks_role && options_->keep_owners ? "Create the source's roles at the target first (see "
                                                                "pg_dumpall --roles-only), and connect as a role "
                                                                "that may act for them. Or give `no_owner`."
                                                              : "",
                .sqlstate = error.sqlstate});
        }
    }

    /// What the earlier run has copied is of another moment.
    void empty_tables(const SourceTables& tables) {
        say("an earlier run did not finish, so all rows are copied again, as of now");
        std::set<std::string> names;
        for (const Plan::Table& table : plan_.tables) {
            const SourceTable& source = *tables.find(table.oid);
            if (source.is_extensions) {
                target_->execute(fmt::format("DELETE FROM {} {}", table.destination, source.condition));
            } else {
                names.insert((table.destination == table.sql ? "ONLY " : "") + table.destination);
            }
        }
        if (!plan_.makes_tables) {
            // Other tables may refer to these, and TRUNCATE would have to name them too.
            for (const std::string& name : names) target_->execute("DELETE FROM " + name);
            return;
        }
        for (const std::string& name : names) target_->execute("TRUNCATE " + name);
    }

    void fill_tables(SourceView& view) {
        report_->phase = Phase::copying;
        std::uint64_t total = 0;
        for (const MigrationReport::Table& table : report_->tables) total += table.bytes;
        const std::uint64_t range_bytes =
            options_->range_bytes > 0 ? options_->range_bytes
                                      : std::max(total / (2 * workers_for(options_->parallel)), least_range_bytes);
        Copier copier({.options = options_,
                       .source = &view.connection(),
                       .snapshot = view.snapshot(),
                       .may_freeze = plan_.makes_tables,
                       .is_mpp = target_->is_mpp()},
                      *report_);
        for (const Plan::Table& table : plan_.tables)
            copier.add_table(*view.tables().find(table.oid), table.destination, range_bytes);
        for (Step& step : undone_steps(*target_)) {
            if (!step.table.empty()) copier.add_step(std::move(step));
        }
        copier.run(show_progress_);
    }

    void finish() {
        report_->phase = Phase::finishing;
        show_progress_();
        // A foreign key needs the keys of partitioned tables, which come before it.
        const std::vector<Step> steps = undone_steps(*target_);
        const auto is_foreign_key = [](const Step& step) { return step.title.starts_with("fk constraint "); };
        for (auto step = steps.begin(); step != steps.end();) {
            const auto end = std::find_if_not(step, steps.end(), is_foreign_key);
            if (end - step > 1) add_foreign_keys({step, end});
            for (const auto last = std::max(end, step + 1); step != last; ++step) Copier::run_step(*target_, *step);
        }
        refresh_views(*target_, plan_.materialized_views);
        analyze_the_rest();
        plan_.stage = Plan::Stage::complete;
        save();
    }

    /// Each locks two tables. One that would have to wait is left for afterwards.
    void add_foreign_keys(std::span<const Step> steps) const {
        std::atomic<std::size_t> next = 0;
        run_workers(
            std::min(workers_for(options_->parallel), steps.size()), options_->stop,
            [&](const std::stop_token& stop) {
                const ConnectionPtr target = connect({.db = options_->db, .stop = stop});
                act_as_replica(*target);
                target->execute("SET lock_timeout = '20ms'; SET synchronous_commit = off");
                for (std::size_t i = next++; i < steps.size(); i = next++) {
                    try {
                        Copier::run_step(*target, steps[i]);
                    } catch (const Error& error) {
                        if (!error.may_pass() || !target->roll_back()) throw;
                    }
                }
            },
            show_progress_);
    }

    /// Partitioned tables, and those whose statistics objects or indexes on expressions have come since their ANALYZE.
    void analyze_the_rest() const {
        std::vector<std::string> names;
        std::set<std::string> due;
        for (const Plan::Table& table : plan_.tables) {
            names.push_back(table.destination);
            if (table.destination != table.sql) due.insert(table.destination);
        }
        if (!target_->is_mpp()) {
            for (const Record& row : target_->query(R"(
                SELECT DISTINCT coalesce(pg_partition_root(c.oid), c.oid::regclass) FROM pg_class c
                WHERE c.oid = ANY ($1::regclass[]) AND (relispartition OR relhassubclass
                    OR EXISTS (SELECT FROM pg_statistic_ext WHERE stxrelid = c.oid)
                    OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indexprs IS NOT NULL)))",
                                                    {pg::array_parameter(names)})) {
                due.insert(row.text(0));
            }
        }
        for (const std::string& name : due) target_->execute("ANALYZE " + name);
    }

    /// A failed start leaves nothing at the source, and nothing at a target that it has not changed.
    void undo_start(bool has_earlier) const noexcept {
        if (!has_state_ || plan_.stage != Plan::Stage::copying) return;
        try {
            pg::with_errors([&] {
                if (!plan_.slot.empty()) drop_slot_and_publication(*source_session({}), plan_.slot);
                if (has_earlier || has_defined_ || plan_.defined > 0) return;
                (void)target_->roll_back();
                drop_state(*connect({.db = options_->db}));
            });
        } catch (const std::exception& error) {
            if (options_->log) options_->log(LogLevel::warning, std::string("could not clean up: ") + error.what());
        }
    }

    const MigrateOptions* options_;
    Connection* target_;
    MigrationReport* report_;
    std::function<void()> show_progress_;
    Plan plan_;
    bool has_state_ = false;
    bool has_defined_ = false;
};

}  // namespace

Plan complete_copy(const MigrateOptions& options, Connection& target, std::optional<Plan> earlier,
                   MigrationReport& report, const std::function<void()>& show_progress) {
    return FirstCopy(options, target, report, show_progress).run(std::move(earlier));
}

}  // namespace headrace::migration
