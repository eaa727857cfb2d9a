#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "headrace/postgres.hpp"
#include "postgres/audit/load_audit.hpp"
#include "postgres/load/expressions.hpp"
#include "postgres/load/planning.hpp"
#include "postgres/refresh/way.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/schema/table_storage.hpp"
#include "postgres/sink/closing.hpp"
#include "postgres/sink/lent_connection.hpp"
#include "postgres/sink/postgres_slot.hpp"
#include "postgres/sink/reject_target.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/new_table.hpp"
#include "postgres/target/shaping.hpp"

namespace headrace {
namespace pg {
namespace {

constexpr std::chrono::seconds look_up_limit{10};

/// Does what belongs to a whole load: the label, init and finalize SQL, the tables and the rules for the slots. Its job
/// calls it from one thread; what the slots share is in the SinkState.
class TableSink final : public PostgresSink {
public:
    explicit TableSink(PostgresOptions options) : sink_(std::move(options)) {}
    TableSink(PostgresOptions options, const std::string& sql_name, std::shared_ptr<Cluster> cluster)
        : sink_(std::move(options), std::move(cluster)), borrows_connections_(true) {
        const Target& target = sink_.options().target;
        require(!upserts(target) || !target.upsert_key.empty(), "`on_conflict` and `newest_by` need an `upsert_key`");
        sink_.check_early_commit();
        sink_.update({.target = target, .sql_name = sql_name});
    }

    [[nodiscard]] std::string name() const override {
        const std::string& table = sink_.options().target.table;
        if (borrows_connections_) return printable(table, 200);
        return table.empty() ? "the tables" : "table " + printable(table, 200);
    }
    void add_target(Target target) override { sink_.add_target(std::move(target)); }
    void refresh() override { sink_.recent_table().forget(); }

    SinkInfo open(const SinkContext& context) override {
        const PostgresOptions& options = sink_.options();
        end_shadow_load();
        sink_.drop_spare();
        sink_.attempt() = {.endpoint = endpoint_of(options, context.log, context.stop),
                           .rejects_allowed = context.rejects_allowed,
                           .independent = context.independent_transactions,
                           .decided = context.decided,
                           .hosts = options.hosts,
                           .phase = context.phase};
        if (borrows_connections_) return {};
        sink_.good_rows() = 0;
        require(options.hosts.empty() || (context.label.empty() && !keeps_state(options)),
                "a `label`, a `catalog` and changes are kept on one server, so they cannot go with `hosts`");
        return with_errors([&] {
            std::unique_ptr<Connection> connection = sink_.take_connection();
            // DDL that waits for the lock of the last attempt would keep this one from looking at the table.
            if (sink_.writer_lock().is_kept()) connection->set_limit(look_up_limit);
            sink_.end_orphans(*connection);
            if (!shadow_numbers_.empty()) drop_unused_shadows(*connection, sink_.target({}).sql_name, shadow_numbers_);
            sink_.cluster().open(*connection);
            if (options.catalog) {
                if (!audit_log_) audit_log_.emplace(sink_.attempt().endpoint, options.catalog_source);
                sink_.attempt().audit_log = &audit_log_->audit_log();
                audit_log_->audit_log().beat(*connection);
            }
            SinkInfo info{.wants_positions = options.store_positions != nullptr, .keeps_positions = true};
            if (!context.label.empty()) take_label(*connection, context.label, info);
            if (sink_.init() == InitState::pending) sink_.init() = InitState::not_run;
            if (needs_init(*connection, info)) initialize(connection);
            if (!is_init_pending()) sink_.widening().apply(*connection, context.decided);
            if (!info.complete) look_up(*connection, info);
            if (!connection->is_mpp())
                info.takes_binary = [this, version = connection->server_version()](const Schema& schema) {
                    // Before 17, the binary form of an infinite interval is read as a finite one.
                    const auto is_interval = [](const Field& field) { return field.declared.starts_with("interval"); };
                    return (version >= 170000 || std::ranges::none_of(schema.fields(), is_interval)) &&
                           takes_binary(schema);
                };
            sink_.give_back(std::move(connection));
            return info;
        });
    }

    SlotRules plan(const PlanContext& context) override {
        if (borrows_connections_) return {};
        if (!context.commits_once) sink_.check_early_commit();
        return with_errors([&] {
            std::unique_ptr<Connection> connection = sink_.take_connection();
            SinkState::Attempt& attempt = sink_.attempt();
            const std::size_t most = sink_.options().max_connections;
            attempt.connections = most > 0 ? std::min(context.slots, most) : context.slots;
            SlotRules rules = plan_targets(*connection, context);
            if (context.must_resolve_commits && sink_.options().hosts.empty()) mark_commits(*connection);
            if (attempt.label)
                attempt.label->bind(*connection, sink_.target({}).sql_name, context.fingerprint,
                                    reading_of(sink_.options(), doubts_));
            rules.max_slots =
                rules.ordered && (!rules.hash || attempt.independent) ? 1 : sink_.options().max_connections;
            limit_slots(context, rules);
            if (rules.max_slots != 1 && is_short_from_afar(*connection, context)) rules.max_slots = 1;
            plan_widening(context, rules);
            attempt.spread = rules.max_slots != 1;
            attempt.slots = rules.max_slots > 0 ? std::min(context.slots, rules.max_slots) : context.slots;
            attempt.can_restart = context.can_restart;
            attempt.commits_once = context.commits_once;
            // Sinks that commit only at the end of the run could wait for each other just as slots can.
            if (context.commits_once && context.shared != nullptr) {
                const auto shared =
                    context.shared->try_emplace("postgres " + sink_.options().db, attempt.deadlock_detector).first;
                attempt.deadlock_detector = std::static_pointer_cast<DeadlockDetector>(shared->second);
            }
            sink_.joint_commit().reset(context.commits_once && attempt.slots > 1 && attempt.hosts.empty() &&
                                       !shadow_load_);
            if (!attempt.hosts.empty()) sink_.share_settings(*connection);
            sink_.give_back(std::move(connection));
            attempt.regroups = attempt.spread && !rules.ordered && context.slots > 1 && !attempt.independent;
            if (attempt.regroups) sink_.connect_early(attempt.slots);
            return rules;
        });
    }

    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext context) override {
        const auto make = [&](SlotContext each) { return make_postgres_slot(sink_, std::move(each)); };
        return shadow_load_ ? shadow_load_->make_slot(std::move(context), make) : make(std::move(context));
    }

    void before_commit() override {
        if (!sink_.has_committed() && !has_positions_) sink_.check_min_rows();
        // Only the first load of a new table can commit in parts. Any other further rows are not the whole input.
        const std::optional<Label>& label = sink_.attempt().label;
        require(sink_.options().target.mode == LoadMode::append || !label || !has_positions_ || label->created() ||
                    sink_.good_rows() == 0,
                "a replace or a sync has already run under this `label`, and the source now has more rows; give it "
                "another");
        with_errors([&] { shadow_load_ ? shadow_load_->finish() : sink_.joint_commit().arm(); });
    }

    void after_commit() noexcept override {
        sink_.joint_commit().end();
        if (shadow_load_) shadow_load_->release();
    }

    void close(const CloseContext& context) override {
        if (borrows_connections_) return;
        sink_.joint_commit().end();
        const Report& report = context.report;
        const std::shared_ptr<void> disconnect(nullptr, [&](void*) {
            end_audit(context);
            sink_.drop_spare();
            sink_.cluster().close();
        });
        const bool has_statistics = shadow_load_ && shadow_load_->has_analyzed();
        end_shadow_load();
        sink_.writer_lock().keep(nullptr);
        if (!shadow_numbers_.empty() && !is_init_pending()) drop_shadows(sink_, shadow_numbers_);
        if (const auto marks = std::exchange(sink_.commit_marks(), {});
            marks && report.commits > 0 && !(context.error && context.error->may_pass()))
            quietly(
                sink_, [&](Connection& connection) { marks->remove(connection); }, clean_up_limit, "could not tidy up");
        if (!context.error) return with_errors([&] { finalize(sink_, report, has_statistics); });
        if (sink_.init() == InitState::committed) context.also_committed("`init_sql`");
        // Any table that the run has made goes with that transaction.
        if (is_init_pending()) return;
        if (report.rows_loaded == 0 && report.rows_unknown == 0) return drop_created_tables(sink_);
        sink_.attempt().endpoint.stop = {};
        advance_sequences(sink_, clean_up_limit);
    }

private:
    void mark_commits(Connection& connection) {
        sink_.attempt().hosts.clear();
        if (sink_.commit_marks()) return;
        // The init SQL's transaction would hide the table from others, and take it along if it rolled back.
        std::optional<Connection> other;
        if (is_init_pending()) other.emplace(sink_.attempt().endpoint, look_up_limit);
        sink_.commit_marks() = CommitMarks::open(other ? *other : connection);
    }

    void take_label(Connection& connection, const std::string& name, SinkInfo& info) {
        require(!sink_.options().target.table.empty(), "a `label` needs a `target`");
        const TableName table = resolve_target(connection, sink_.options().target.table);
        Label& label = sink_.attempt().label.emplace(connection, name, table.sql);
        info.stored = label.positions(connection);
        info.rows_rejected = take_reject_counts(info.stored);
        if ((label.complete() || !info.stored.empty()) && !label.has_let_table_go() &&
            !label.belongs_to(connection, table.sql)) {
            if (table.exists && !is_empty(connection, table.sql)) {
                throw Error(
                    ErrorCode::destination,
                    fmt::format("the table has been replaced or reset since rows were loaded under the label {}, and "
                                "may or may not hold them",
                                in_quotes(name)),
                    "Use another `label` to load them all again.");
            }
            label.start_afresh(connection);
            info.stored.clear();
            info.rows_rejected = 0;
        }
        has_positions_ = !info.stored.empty();
        if (!has_earlier_rows_) has_earlier_rows_ = !info.stored.empty();
        // Giving a date order or a column's format at last changes nothing about the values that loaded without one.
        const auto is_as_before = [&](Doubts doubts) {
            PostgresOptions earlier = sink_.options();
            if (label.reading().ends_with("formats {}") || doubts == Doubts::accepted)
                earlier.target.column_format.clear();
            if (label.reading() == reading_of(earlier, doubts)) return true;
            earlier.date_order = DateOrder::unknown;
            return label.reading() == reading_of(earlier, doubts);
        };
        const bool is_unchanged = is_as_before(Doubts::refused);
        doubts_ = info.stored.empty() || is_unchanged ? Doubts::refused : Doubts::accepted;
        if (!info.stored.empty() && !is_unchanged && !is_as_before(Doubts::accepted)) {
            throw Error(
                ErrorCode::input,
                fmt::format("the options have changed since rows were loaded under the label {}", in_quotes(name)),
                "Give the same options, or another `label` to load every row again.");
        }
        info.fingerprint = label.fingerprint();
        info.complete = label.complete();
    }

    void end_shadow_load() {
        if (shadow_load_) std::ranges::copy(shadow_load_->numbers(), std::back_inserter(shadow_numbers_));
        shadow_load_.reset();
    }

    bool is_init_pending() { return sink_.init() == InitState::pending; }

    bool needs_init(Connection& connection, const SinkInfo& info) {
        if (sink_.init() == InitState::committed || trim(sink_.options().init_sql).empty() || info.complete ||
            !info.stored.empty())
            return false;
        const std::optional<Label>& label = sink_.attempt().label;
        return !label || !label->initialized() || !resolve_target(connection, sink_.options().target.table).exists;
    }

    void initialize(std::unique_ptr<Connection>& connection) {
        const PostgresOptions& options = sink_.options();
        std::optional<Label>& label = sink_.attempt().label;
        const auto target = [&] {
            return options.target.table.empty() ? "none" : resolve_target(*connection, options.target.table).sql;
        };
        const InitResult init = run_init_sql(*connection, options.init_sql, target(), label);
        sink_.init() = init.state;
        init_writes_to_target_ = init.writes_to_target;
        // It cannot wait for the rows, since the first transaction may fail and the next succeed.
        if (is_init_pending() && sink_.attempt().independent) {
            connection->execute("COMMIT");
            sink_.init() = InitState::committed;
        }
        if (!is_init_pending()) {
            // Whatever it set in its session would hold for one slot alone.
            connection.reset();
            connection = sink_.take_connection();
        }
        if (label) label->move_to(*connection, target());
    }

    bool adds_columns() {
        const auto adds = [&](const std::string& name) {
            return sink_.target(name).target.new_fields == NewFields::add;
        };
        return std::ranges::any_of(sink_.target_names(), adds);
    }

    void limit_slots(const PlanContext& context, SlotRules& rules) {
        SinkState::Attempt& attempt = sink_.attempt();
        const auto limit = [&](std::size_t most, std::string_view why) {
            if (context.slots > most && rules.max_slots != 1 && !why.empty() && attempt.endpoint.log)
                attempt.endpoint.log(LogLevel::info, fmt::format("loading on one connection, because {}", why));
            rules.max_slots = rules.max_slots == 0 ? most : std::min(rules.max_slots, most);
        };
        if (const std::size_t most = sink_.learned().most_slots; most > 0) limit(most, {});
        if (is_init_pending()) {
            limit(1, "`init_sql` has changed rows, and must commit with the load");
            attempt.hosts.clear();
        }
        if (!sink_.drift().is_empty() || (!context.can_restart && adds_columns())) {
            limit(1, sink_.drift().is_empty() ? "" : "columns are added or widened, which must commit with the rows");
            attempt.hosts.clear();
        }
        // Only one transaction at a time can add a chunk, and a pipe could not start again on finding that out.
        const auto is_hypertable = [](const auto& table) { return table.second->traits.is_hypertable; };
        if (!context.can_restart && std::ranges::any_of(tables_, is_hypertable)) limit(1, {});
        const auto may_lock = [](const auto& table) { return table.second->may_lock; };
        if (context.commits_once && !context.slots_are_chosen && attempt.hosts.empty() &&
            !std::ranges::all_of(tables_, may_lock)) {
            limit(1,
                  "readers could otherwise see a part of the load; to use several, grant this role UPDATE, DELETE or "
                  "TRUNCATE on the table, or "
                  "give `parallel`");
        }
    }

    /// Whether beginning and committing several transactions would take longer than sharing the rows out saves.
    bool is_short_from_afar(Connection& connection, const PlanContext& context) {
        constexpr std::chrono::milliseconds far{8};
        // About eight round trips, which must be less than half of the time that one connection takes.
        constexpr double round_trips = 16;
        const auto is_plain = [](const auto& named) {
            return named.second->traits == TableTraits() && !named.second->has_indexes;
        };
        const double bytes_a_second = std::ranges::all_of(tables_, is_plain) ? 128e6 : 8e6;
        const auto is_short = [&] {
            const std::chrono::duration<double> trip = connection.round_trip();
            return trip >= far && static_cast<double>(context.bytes) < round_trips * trip.count() * bytes_a_second;
        };
        if (context.slots == 1 || context.slots_are_chosen || !context.commits_once || context.bytes == 0 ||
            !sink_.attempt().hosts.empty() || connection.is_mpp() || !is_short())
            return false;
        // A new session's first queries are slow even from near by.
        connection.query("SELECT");
        return is_short();
    }

    void look_up(Connection& connection, SinkInfo& info) {
        tables_.clear();
        const std::vector<std::string> names = sink_.target_names();
        for (const std::string& name : names) {
            TargetState state = sink_.target(name);
            if (name == sink_.options().target.table) state.target = sink_.options().target;
            state.shadow.reset();
            const auto [found, described] = describe_target(connection, name, upserts(state.target));
            if (!found.exists && !state.target.create) refuse_missing_table(found.sql);
            state.sql_name = found.sql;
            state.doubts = doubts_;
            // A resumed run must be as wary of surprises as the one that made the table.
            const std::optional<Label>& label = sink_.attempt().label;
            state.guessed_types =
                state.target.create && (!found.exists || state.created || (label && label->created()));
            if (state.guessed_types)
                info.guess_kind = kind_guesser(state.target, sink_.options(), connection.endpoint().log);
            if (found.exists) {
                const Table& table = *(tables_[name] = plan_for(connection, described, state));
                if (info.expected.empty() && !state.guessed_types) info.expected = expected_fields(table, state.target);
                if (!state.guessed_types) describe_fields(tables_[name], state.target, connection.endpoint().log, info);
            }
            if (names.size() == 1) info.reject_target = target_for_rejects(connection, state);
            sink_.update(state);
        }
    }

    std::shared_ptr<const RejectTarget> target_for_rejects(const Connection& connection, const TargetState& state) {
        const auto look = [this, table = state.sql_name] {
            return with_errors([&] {
                std::unique_ptr<Connection> spare = sink_.take_connection();
                TableStorage storage = table_storage(*spare, table);
                sink_.give_back(std::move(spare));
                return storage;
            });
        };
        RejectTarget target = reject_target(connection, sink_.options(), state.target, state.sql_name, look);
        if (init_writes_to_target_) target.deletes = std::max(target.deletes, RejectTarget::Deletes::some);
        return std::make_shared<const RejectTarget>(std::move(target));
    }

    /// Tells the source to sample the fields that could become columns, or else which fields it need not read.
    void describe_fields(const std::shared_ptr<const Table>& table, const Target& target, const Log& log,
                         SinkInfo& info) {
        if (target.new_fields == NewFields::add) {
            info.guess_kind = new_field_guesser(info.expected, target, sink_.options(), log);
        } else if (sink_.target_names().size() == 1 && !sink_.options().changes) {
            info.uses_fields = [table, target](const Schema& schema) { return fields_in_use(schema, *table, target); };
        }
    }

    /// Whether every row would go by binary COPY, with no need to read or to quote a value.
    bool takes_binary(const Schema& schema) {
        const std::vector<std::string> names = sink_.target_names();
        if (names.size() != 1 || sink_.options().changes || sink_.attempt().rejects_allowed) return false;
        const TargetState state = sink_.target(names[0]);
        if (shapes(state.target) || state.target.new_fields == NewFields::add) return false;
        if (!tables_.contains(names[0])) return !upserts(state.target);
        const std::shared_ptr<const Table>& table = tables_.at(names[0]);
        if (order_matters(sink_, *table, state.target)) return false;
        const auto is_same = [&](const Binding& each) { return each.column->type_name == schema[each.field].declared; };
        try {
            return std::ranges::all_of(sink_.map(schema, table, state).bindings, is_same);
        } catch (const Error&) {
            return false;  // plan() will say why.
        }
    }

    static std::shared_ptr<const Table> plan_for(Connection& connection, std::shared_ptr<const Table> table,
                                                 TargetState& state) {
        settle_key(*table, state.target);
        check_refresh(connection, *table, state.target);
        if (state.column_order.empty()) state.column_order = column_order(*table);
        state.planned = table;
        return table;
    }

    SlotRules plan_targets(Connection& connection, const PlanContext& context) {
        const Schema& schema = context.schema;
        const std::vector<std::string> names = sink_.target_names();
        SlotRules rules{.ordered = sink_.options().changes.has_value()};
        for (const std::string& name : names) {
            TargetState state = sink_.target(name);
            if (state.sql_name.empty()) continue;
            if (!tables_.contains(name)) {
                std::string sql = create_table_sql(connection, state.sql_name, schema, state.target);
                state.created_schema = missing_schema(connection, state.sql_name);
                if (!state.created_schema.empty()) sql = fmt::format("CREATE SCHEMA {}; {}", state.created_schema, sql);
                const std::optional<Label>& label = sink_.attempt().label;
                if (label && !is_init_pending()) {
                    label->run_once(connection, Label::Step::created, sql);
                } else {
                    connection.execute(sql);
                    if (label) label->note(connection, Label::Step::created);
                }
                if (is_init_pending()) sink_.widening().apply(connection, sink_.attempt().decided, true);
                state.created = true;
                sink_.update(state);
                if (const Log& log = connection.endpoint().log) log(LogLevel::info, printable(sql, 4000));
                tables_[name] =
                    plan_for(connection, describe_table(connection, state.sql_name, upserts(state.target)), state);
                sink_.update(state);
                for (Decision& decision : type_decisions(*tables_[name], state.target))
                    sink_.attempt().decided(std::move(decision));
            }
            const std::shared_ptr<const Table>& table = tables_.at(name);
            if (names.size() == 1 && !sink_.options().changes) {
                if (!schema.empty()) {
                    const Mapping mapping = sink_.map(schema, table, state);
                    if (upserts(state.target)) check_upsert(connection, mapping, state.target);
                    sink_.drift().note_fields(mapping, state.sql_name, state.target);
                    state.operand_types = operand_types(mapping, state.target);
                }
                shadow_load_ = choose_way(sink_, connection, state, context, has_positions_);
                sink_.update(state);
                if (sink_.attempt().way != Way::direct) sink_.attempt().hosts.clear();
                if (sink_.attempt().way == Way::in_place) return {.ordered = true};
            }
            if (names.size() > 1 || schema.empty() || sink_.options().changes) {
                // Which fields come for which target is not known yet, and one table's rows may refer to another's.
                rules.ordered |= order_matters(sink_, *table, state.target) || table->traits.has_late_checks;
                sink_.attempt().may_conflict |= !table->traits.conflict_indexes.empty();
                continue;
            }
            const Mapping mapping = sink_.map(schema, state.shadow ? state.shadow : table, state);
            rules = slot_rules(sink_, connection, mapping, state);
            SinkState::Attempt& attempt = sink_.attempt();
            attempt.may_conflict = can_conflict(mapping);
            if (attempt.hosts.empty() && !attempt.label && !attempt.independent && !keeps_state(sink_.options()) &&
                sink_.options().route == Route::automatic) {
                attempt.hosts = citus_hosts(connection, mapping);
            }
        }
        return rules;
    }

    /// An input that cannot be read again takes one slot, which can then widen a column in its own transaction.
    void plan_widening(const PlanContext& context, SlotRules& rules) {
        const auto is_new = [&](const std::string& name) { return sink_.target(name).guessed_types; };
        if (!context.can_restart && std::ranges::any_of(sink_.target_names(), is_new) &&
            std::ranges::any_of(context.schema.fields(), may_need_widening))
            rules.max_slots = 1;
        using enum Widening::Way;
        // A column that is added in the load's transaction can be widened only there.
        const bool has_drift = !sink_.drift().is_empty() || (rules.max_slots == 1 && adds_columns());
        const bool can_alter = rules.max_slots == 1 && !(has_drift && sink_.attempt().way == Way::in_place);
        sink_.widening().begin(context.can_restart && !has_drift ? restart : (can_alter ? in_place : none),
                               has_earlier_rows_.value_or(false));
    }

    void end_audit(const CloseContext& context) {
        if (!audit_log_) return;
        sink_.drop_spare();
        sink_.attempt().endpoint.stop = {};
        std::optional<AuditLog::Entry> entry;
        if (context.error) {
            entry = {.flows = 1,
                     .lines = context.report.rows_uncommitted,
                     .table = sink_.options().target.table.empty() ? "" : sink_.target({}).sql_name,
                     .failure = context.error->failure().message};
        }
        quietly(sink_, [&](Connection& connection) { audit_log_->end(connection, entry); });
        sink_.attempt().audit_log = nullptr;
        audit_log_.reset();
    }

    SinkState sink_;
    bool borrows_connections_ = false;
    std::map<std::string, std::shared_ptr<const Table>> tables_;
    Doubts doubts_ = Doubts::refused;
    bool init_writes_to_target_ = false;
    bool has_positions_ = false;            ///< Whether the label had some when this attempt began.
    std::optional<bool> has_earlier_rows_;  ///< The same, when the run began.
    std::optional<LoadAudit> audit_log_;
    std::unique_ptr<ShadowLoad> shadow_load_;
    std::vector<std::int32_t> shadow_numbers_;  ///< Of all that this run has made.
};

}  // namespace

std::shared_ptr<Sink> sink_for_lent_connections(PostgresOptions options, const std::string& sql_name,
                                                std::shared_ptr<Cluster> cluster) {
    return std::make_shared<TableSink>(std::move(options), sql_name, std::move(cluster));
}

}  // namespace pg

std::shared_ptr<PostgresSink> postgres(PostgresOptions options) {
    return std::make_shared<pg::TableSink>(std::move(options));
}

}  // namespace headrace
