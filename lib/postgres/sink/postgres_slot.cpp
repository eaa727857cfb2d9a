#include "postgres/sink/postgres_slot.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "postgres/changes/change_writer.hpp"
#include "postgres/commit/other_loads.hpp"
#include "postgres/load/planning.hpp"
#include "postgres/load/slot_record.hpp"
#include "postgres/load/table_writer.hpp"
#include "postgres/load/transaction_fate.hpp"
#include "postgres/refresh/in_place_refresh.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/sink/lent_connection.hpp"
#include "postgres/state/database_access.hpp"
#include "postgres/target/key.hpp"

namespace headrace::pg {
namespace {

constexpr std::chrono::milliseconds look_period{300};
constexpr std::chrono::milliseconds recently{200};
/// After so many, a deadlock counts against the retries.
constexpr int most_free_deadlocks = 5;

/// One connection and its open transaction. The job calls it from one thread at a time, so it locks nothing itself.
class PostgresSlot final : public Slot {
public:
    PostgresSlot(SinkState& sink, SlotContext context) : sink_(&sink), context_(std::move(context)) {
        context_.reject = [this, reject = std::move(context_.reject)](Reject row) {
            --sink_->good_rows();
            ++rows_rejected_;
            reject(std::move(row));
        };
        if (sink.attempt().audit_log == nullptr) return;
        record_ = std::make_unique<SlotRecord>(sink, context_);
    }
    ~PostgresSlot() override {
        if (open_) abort();
        if (own_) sink_->give_back(std::move(own_));
    }

    void begin(const BeginContext& context) override {
        const bool extra = context.extra;
        rows_rejected_ = 0;
        hooks_ = context.hooks;
        if (is_lent()) return guarded([&] { start_on_lent_connection(*hooks_->lent); });
        const bool reused = own_ != nullptr;
        try {
            start(extra);
        } catch (const Error& error) {
            // The server, or a firewall, may have dropped the connection while it was idle.
            if (!reused || error.code() != ErrorCode::transient || error.failure().sqlstate == "55P03") throw;
            // A hook may have done something that a rollback does not undo.
            if (has_run_hook_ && sink_->attempt().independent) throw;
            abort();
            hooks_ = context.hooks;
            start(extra);
        }
    }

    void write(const Batch& batch) override {
        guarded([&] {
            look_for_waiters();
            has_written_ = true;
            prepared_ = {};
            sink_->good_rows() += batch.size();
            if (batch.changes() != nullptr) return write_changes(batch);
            if (changes_) changes_->finish();
            if (refresh_) {
                (void)sink_->target(batch.target());  // It refuses rows for another table.
                if (record_) record_->add_rows(batch);
                write_to_refresh(batch);
            } else {
                write_rows(batch);
            }
            lighten_record();
            written_ = Clock::now();
        });
    }

    void store(std::span<const Checkpoint> checkpoints) override {
        guarded([&] {
            prepared_ = {};
            finish_writers();
            if (const std::optional<Label>& label = sink_->attempt().label) {
                std::vector<Checkpoint> positions(checkpoints.begin(), checkpoints.end());
                if (rows_rejected_ > 0) positions.push_back(reject_count(checkpoints.front(), rows_rejected_));
                label->store(*connection_, positions);
            }
            fate_.note_witness(checkpoints.front());
            if (const auto& store_positions = sink_->options().store_positions) {
                Database transaction = DatabaseAccess::lend(*connection_);
                store_positions(transaction, checkpoints);
            }
        });
    }

    void left_out(const Reject& reject) override {
        ++rows_rejected_;
        if (record_) record_->add_left_out(reject);
        if (refresh_) refresh_->note_unread_row();
        guarded([&] { lighten_record(); });
    }

    void end_input() override {
        has_ended_ = true;
        if (refresh_) guarded([&] { refresh_->apply(); });
    }

    void prepare() override {
        guarded([&] {
            if (sink_->widening().is_due())
                throw Error(ErrorCode::restart, "a column of the new table must be widened");
            // The second call is to find a connection that has died meanwhile.
            if (is_prepared_ && !record_ && Clock::now() - prepared_ < recently && connection_->is_quiet()) return;
            const bool joins = has_written_ && !is_lent() && sink_->attempt().way != Way::shadow;
            if (joins) sink_->joint_commit().expect(*connection_, lockable_);
            finish_writers();
            const bool is_first = !std::exchange(is_prepared_, true);
            if (is_first) run_hook(&TransactionHooks::after_rows);
            if (is_lent()) {
                // COMMIT would check them too, but it cannot be cancelled.
                if (may_defer_checks_) connection_->execute("SET CONSTRAINTS ALL IMMEDIATE");
                return run_hook(&TransactionHooks::before_commit);
            }
            if (record_) record_->write(*connection_, fate_.self().pid);
            if (const auto& marks = sink_->commit_marks(); marks && is_first && has_written_)
                fate_.mark(*marks, *connection_, context_.index);
            if (joins && sink_->attempt().spread && !connection_->is_mpp()) connection_->defer(JointCommit::lead_sql);
            const bool is_ready = has_number_ && is_first && has_written_ && !may_defer_checks_ && !has_run_hook_ &&
                                  connection_->is_quiet();
            if (!is_ready) {
                connection_->defer("SET CONSTRAINTS ALL IMMEDIATE");
                fate_.note_transaction(
                    connection_->query(fmt::format("SELECT {}", TransactionFate::transaction_sql())).at(0), 0);
            }
            if (is_first) run_hook(&TransactionHooks::before_commit);
            prepared_ = Clock::now();
            if (joins)
                sink_->joint_commit().join(
                    *connection_, {.pid = fate_.self().pid, .transaction = fate_.number(), .tables = lockable_});
        });
    }

    void commit() override {
        try {
            if (!has_ended_) sink_->check_early_commit();
            guarded([&] { sink_->joint_commit().commit(*connection_); });
        } catch (const Error&) {
            abort();
            throw;
        }
        connection_->endpoint().trace(3, fmt::format("stream {}: committed", context_.index + 1));
        sink_->note_commit();
        close_transaction();
    }

    Outcome resolve() override { return fate_.resolve(*sink_); }

    void abort() noexcept override {  // NOLINT(bugprone-exception-escape): only out of memory
        if (connection_ == nullptr) return void(hooks_ = nullptr);
        const bool is_rolled_back = open_ && sink_->attempt().independent && connection_->roll_back();
        if (open_ && !is_rolled_back) sink_->add_orphan(fate_.self());
        close_transaction();
        connection_ = nullptr;
        if (!is_rolled_back) own_.reset();
    }

    void idle() override {
        if (sink_->joint_commit().is_armed()) return;
        guarded([&] {
            look_for_waiters();
            if (current_ != nullptr && Clock::now() - written_ > look_period) current_->rest();
        });
    }

private:
    void note_session(const Record& row) {
        open_ = true;
        session_ = Session::read(row);
        fate_.note_session(*connection_, row);
    }

    [[nodiscard]] bool is_lent() const { return hooks_ != nullptr && hooks_->lent != nullptr; }

    /// Whether this one transaction appends a file's rows and does nothing else. It then takes its number at once,
    /// which saves a round trip before the commit. One that may stand idle would hold back VACUUM with it.
    [[nodiscard]] bool is_whole_load() const {
        const SinkState::Attempt& attempt = sink_->attempt();
        return !attempt.spread && attempt.commits_once && attempt.can_restart && attempt.way == Way::direct &&
               !attempt.label && !record_ && !sink_->commit_marks() && !sink_->options().changes &&
               !sink_->options().store_positions && sink_->init() != InitState::pending;
    }

    void run_hook(std::function<void(Database&)> TransactionHooks::* hook) {
        for (const TransactionHooks* hooks : {&sink_->options().hooks, hooks_}) {
            if (hooks == nullptr || !(hooks->*hook)) continue;
            has_run_hook_ = true;
            Database transaction = DatabaseAccess::lend(*connection_);
            (hooks->*hook)(transaction);
        }
    }

    /// Such transactions are many and short, so each begins in one round trip.
    void start_on_lent_connection(detail::LentConnection& lent) {
        connection_ = lent.connection;
        sink_->end_orphans(*connection_);
        if (lent.find_table) return start_for_several_tables(lent);
        const TargetState target = sink_->target({});
        const Record row = begin_and_lock(target.sql_name, lent.before_waiting);
        note_session(row);
        fate_.note_transaction(row, 4);
        lent.table = sink_->recent_table().get(*connection_, target.sql_name, upserts(target.target), row.text(6));
        lent.backend = row.number(2);
        run_hook(&TransactionHooks::after_begin);
        add_writer(target, lent.table);
    }

    void start_for_several_tables(detail::LentConnection& lent) {
        sink_->begin(*connection_);
        const Record row =
            connection_
                ->query(fmt::format("{}, {}", TransactionFate::session_sql(), TransactionFate::transaction_sql()))
                .at(0);
        note_session(row);
        fate_.note_transaction(row, 4);
        lent.backend = row.number(2);
        run_hook(&TransactionHooks::after_begin);
    }

    Record begin_and_lock(const std::string& sql_name, const std::function<void()>& before_waiting) {
        static const std::string sql = fmt::format("{}, {}, {}", TransactionFate::session_sql(),
                                                   TransactionFate::transaction_sql(), table_stamp_sql);
        sink_->begin(*connection_);
        if (before_waiting) connection_->defer("SET LOCAL lock_timeout = 1");
        lock_table(*connection_, sql_name, upserts(sink_->options().target));
        if (before_waiting) connection_->defer("SET LOCAL lock_timeout TO DEFAULT");
        try {
            return connection_->query_often(sql, sql_name).at(0);
        } catch (const ServerError& error) {
            // A timeout that rings just as the lock is granted comes out as a cancellation.
            const bool is_timeout = error.sqlstate == "55P03" || error.sqlstate == "57014";
            if (!before_waiting || !is_timeout || !connection_->roll_back()) throw;
        }
        before_waiting();
        return begin_and_lock(sql_name, {});
    }

    void start(bool extra) {
        bool answered = false;
        try {
            guarded([&] {
                const std::chrono::milliseconds limit = extra ? extra_slot_limit : std::chrono::milliseconds();
                if (!own_) own_ = sink_->connect_slot(context_.index, limit);
                connection_ = own_.get();
                connection_->set_limit(limit);
                if (sink_->attempt().independent) sink_->end_orphans(*connection_);
                sink_->begin(*connection_);
                // Behind DDL that waits for another slot, this one would wait for ever.
                if (extra) connection_->defer("SET LOCAL lock_timeout = '500ms'");
                has_number_ = is_whole_load();
                const std::string more = has_number_ ? ", " + TransactionFate::transaction_sql() : "";
                const Record row = connection_->query(TransactionFate::session_sql() + more).at(0);
                note_session(row);
                if (has_number_) fate_.note_transaction(row, 4);
                answered = true;
                connection_->clear_limit();
                // One server cannot tell who waits for whom on another.
                if (!connection_->is_mpp() && fate_.self().host.empty() && !sink_->attempt().independent)
                    sink_->deadlock_detector().join(*connection_, row.number(2), sink_);
                if (const std::optional<Label>& label = sink_->attempt().label) label->hold(*connection_);
                run_hook(&TransactionHooks::after_begin);
                // Changes use one slot, which has no reason to hold a table before it needs to.
                if (!sink_->options().changes) take_table(extra);
                if (extra && sink_->attempt().way != Way::shadow)
                    connection_->defer("SET LOCAL lock_timeout TO DEFAULT");
                connection_->endpoint().trace(3, fmt::format("stream {}: began a transaction in backend {}",
                                                             context_.index + 1, fate_.self().pid));
            });
        } catch (const Error& error) {
            if (!extra || answered || error.code() != ErrorCode::transient) throw;
            throw Error(ErrorCode::busy, error.failure().message);
        }
    }

    void meet_other_loads(const Table& table, bool extra) {
        const SinkState::Attempt& attempt = sink_->attempt();
        if (!attempt.may_conflict || !fate_.self().host.empty()) return;
        if (extra) return claim_several_connections(*connection_, table, sink_->number());
        if (attempt.can_restart) take_turn(*connection_, table, sink_->learned().deadlocks > 0);
    }

    void write_rows(const Batch& batch) {
        if (record_) record_->add_rows(batch);
        // Further rounds are for a column that has just been added, or that another load has.
        constexpr int most_rounds = 3;
        for (int round = 0; writer_for(batch.target(), batch.schema()).has_drifted(batch); ++round) {
            if (round == most_rounds)
                throw Error(ErrorCode::input, "a new field cannot be told from another by its name");
            alter_table();
        }
        TableWriter& writer = *current_;
        writer.has_guessed_types() ? write_to_new_table(batch) : writer.write(writer.shaped(batch));
    }

    void write_to_refresh(const Batch& batch) {
        TableWriter& writer = refresh_->writer();
        if (writer.has_drifted(batch)) alter_table();
        const Batch rows = writer.has_guessed_types() && !writer.target().guessed_types ? writer.examine(batch) : batch;
        if (rows.size() < batch.size()) refresh_->note_unread_row();
        refresh_->write(writer.shaped(rows, [&] { refresh_->note_unread_row(); }));
    }

    /// ALTER TABLE would wait for the other slots, and miss a staging table. The next attempt does it first.
    void alter_table() {
        const SinkState::Attempt& attempt = sink_->attempt();
        if (attempt.spread || attempt.way == Way::shadow || attempt.way == Way::in_place)
            throw Error(ErrorCode::restart, "the table needs another column, or a wider one");
        const TargetState target = current_->target();
        current_->finish();
        current_ = nullptr;
        writers_.clear();
        (void)sink_->drift().apply(*connection_, target.sql_name, target.target, attempt.decided);
    }

    void take_table(bool extra) {
        const SinkState::Attempt& attempt = sink_->attempt();
        if (!sink_->drift().is_empty() && !attempt.spread) {
            const TargetState target = sink_->target({});
            // Widening rewrites the rows, which would then look like another session's work.
            if (attempt.way == Way::in_place)
                sink_->writer_lock().take(*connection_, target.sql_name, target.target, attempt.can_restart);
            (void)sink_->drift().apply(*connection_, target.sql_name, target.target, attempt.decided);
        }
        if (attempt.way == Way::in_place) {
            current_ = &refresh_.emplace(*sink_, *connection_, context_, session_).writer();
            return;
        }
        const Table& table = writer_for({}, {}).table();
        if (attempt.way == Way::into_new_table && !is_empty(*connection_, table.sql_name))
            throw Error(ErrorCode::transient, "another session has put rows into the new table");
        if (attempt.way != Way::shadow) return meet_other_loads(table, extra);
        // It could wait for a session that waits for the lock on the live table, which nobody would see.
        connection_->defer("SET LOCAL lock_timeout = '10s'");
    }

    void write_to_new_table(const Batch& batch) {
        Batch rows = widened_for(batch);
        rows = current_->shaped(rows);
        if (!current_->target().target.set.empty()) rows = widened_for(rows);
        current_->write(rows);
    }

    /// The rows that the new columns hold, once those have been widened for them.
    Batch widened_for(const Batch& batch) {
        if (batch.size() == 0) return batch;
        Batch rows = current_->examine(batch);
        Widening& widening = sink_->widening();
        if (!widening.is_due()) return rows;
        // These rows will be read again, since prepare() starts the run anew.
        if (widening.way() == Widening::Way::restart) return rows.slice(0, 0);
        current_->finish();
        current_ = nullptr;
        writers_.clear();
        widening.apply(*connection_, sink_->attempt().decided);
        (void)writer_for(rows.target(), rows.schema());
        return rows;
    }

    void write_changes(const Batch& batch) {
        require(sink_->options().changes.has_value(), "changes came to a sink that was made without `changes`");
        if (current_ != nullptr) current_->finish();
        if (!changes_) changes_.emplace(*sink_, *connection_, context_, session_, conflicts_);
        if (record_) record_->add_rows(batch);
        changes_->write(batch);
        lighten_record();
    }

    TableWriter& writer_for(const std::string& name, const Schema& schema) {
        const std::string& key = name.empty() ? sink_->options().target.table : name;
        const auto known = writers_.find(key);
        if (known != writers_.end() && &known->second == current_) return *current_;
        // Rows for one table may refer to those that came before for another.
        if (current_ != nullptr) current_->finish();
        if (known != writers_.end()) return *(current_ = &known->second);

        if (is_lent() && hooks_->lent->find_table) {
            const auto [target, table] = hooks_->lent->find_table(key);
            return add_writer(target, table);
        }
        TargetState target = sink_->target(key);
        const std::shared_ptr<const Table> table = lock_and_check(*sink_, *connection_, target, schema);
        return add_writer(target, table);
    }

    TableWriter& add_writer(const TargetState& target, const std::shared_ptr<const Table>& table) {
        const std::string& key = target.target.table;
        // A deferred refusal could not be traced to its row. With other tables or late triggers, it may be mended by
        // then.
        if (table->traits.has_late_checks && !table->traits.has_after_triggers && sink_->target_names().size() == 1) {
            connection_->defer("SET CONSTRAINTS ALL IMMEDIATE");
        }
        const TableTraits& traits = table->traits;
        may_defer_checks_ = may_defer_checks_ || traits.has_late_checks || traits.has_triggers || traits.needs_insert;
        if (table->may_lock) lockable_.insert(table->sql_name);
        current_ = &writers_.try_emplace(key, *sink_, *connection_, context_, session_, target, table).first->second;
        return *current_;
    }

    void lighten_record() {
        if (!record_ || !record_->is_heavy()) return;
        if (current_ != nullptr) current_->pause();
        record_->write_rejects(*connection_);
    }

    void finish_writers() {
        if (changes_) changes_->finish();
        if (current_ != nullptr) current_->finish();
    }

    void look_for_waiters() {
        if (Clock::now() - looked_ < look_period || !sink_->deadlock_detector().any_stuck(*connection_)) return;
        if (current_ != nullptr) current_->pause();
        sink_->deadlock_detector().release_waiters(*connection_);
        looked_ = Clock::now();
    }

    void close_transaction() {
        sink_->deadlock_detector().leave(*connection_);
        sink_->joint_commit().leave(*connection_);
        has_written_ = is_prepared_ = has_run_hook_ = may_defer_checks_ = false;
        lockable_.clear();
        current_ = nullptr;
        writers_.clear();
        refresh_.reset();
        changes_.reset();
        if (record_) record_->clear();
        open_ = false;
        if (is_lent()) connection_ = nullptr;
        hooks_ = nullptr;
    }

    /// Starts the run again on fewer connections. That costs no retry, unless the input might not allow it.
    [[noreturn]] void go_on_with(std::size_t slots, const std::string& why) {
        const SinkState::Attempt& attempt = sink_->attempt();
        const bool is_news = sink_->learned().most_slots.exchange(slots) != slots || attempt.slots == 1;
        if (!attempt.can_restart) throw Error(ErrorCode::transient, why);
        if (is_news && attempt.endpoint.log) {
            attempt.endpoint.log(LogLevel::warning, fmt::format("the load starts again on {} connection{}: {}", slots,
                                                                slots == 1 ? "" : "s", printable(why, 300)));
        }
        throw Error(ErrorCode::restart, why);
    }

    /// Turns the server's refusals into errors, and tells a wait for another slot for what it is.
    template <class Call>
    void guarded(Call call) {
        try {
            call();
        } catch (const ServerError& error) {
            DeadlockDetector::Verdict verdict = connection_ != nullptr && error.sqlstate == "57014"
                                                    ? sink_->deadlock_detector().verdict(*connection_)
                                                    : DeadlockDetector::Verdict::none;
            const bool over_a_row = error.sqlstate == "40P01" && error.detail.find("on relation") == std::string::npos;
            if (over_a_row && sink_->deadlock_detector().is_among_own_slots(error.detail))
                verdict = DeadlockDetector::Verdict::conflict;
            if (verdict == DeadlockDetector::Verdict::other_sink) {
                throw Error(ErrorCode::destination,
                            "it waited for a lock that another sink of this run holds until the end",
                            "Two sinks cannot write the same rows. Give changes a target of their own with "
                            "to_target(), or use two runs.");
            }
            // The slots then let go of the table together, and try again.
            if (verdict == DeadlockDetector::Verdict::queued && writers_.empty() && !refresh_)
                throw Error(ErrorCode::transient,
                            "another session waited for one slot, and another slot waited for it");
            if (verdict == DeadlockDetector::Verdict::queued) {
                ++sink_->learned().deadlocks;
                go_on_with(1, "its connections were waiting for a lock that one of them holds");
            }
            const std::size_t slots = sink_->attempt().slots;
            if (error.sqlstate == "53200" && slots > 1) go_on_with((slots + 3) / 4, error.message);
            if (verdict == DeadlockDetector::Verdict::none && error.sqlstate == "40P01" &&
                !sink_->attempt().independent && sink_->attempt().may_conflict &&
                ++sink_->learned().deadlocks <= most_free_deadlocks)
                go_on_with(1, "it was in a deadlock with another session");
            if (verdict == DeadlockDetector::Verdict::none) throw error.to_error();
            const std::string reason =
                "duplicate key: another row of this load has the same value in a unique or exclusion constraint";
            const std::string remedy =
                sink_->options().target.mode == LoadMode::append
                    ? "Remove one of the rows, keep the first with `max_errors`, or keep the last with `upsert_key`."
                    : "Remove one of the rows, or keep the first with `max_errors`.";
            if (!error.row)
                throw Error(
                    Failure{.code = ErrorCode::bad_row, .message = reason, .remedy = remedy, .sqlstate = "23505"});
            Reject row = *error.row;
            row.error = reason;
            row.remedy = remedy;
            row.sqlstate = "23505";
            throw Error(std::move(row));
        }
    }

    SinkState* sink_;
    SlotContext context_;
    std::uint64_t rows_rejected_ = 0;  ///< In the open transaction.
    std::unique_ptr<Connection> own_;
    const TransactionHooks* hooks_ = nullptr;  ///< Of the open Transaction, if there is one.
    Connection* connection_ = nullptr;         ///< Its own, or the one that those lend it.
    std::unique_ptr<SlotRecord> record_;
    bool may_defer_checks_ = false;
    bool has_number_ = false;  ///< Whether the transaction took its number when it began.
    bool open_ = false;
    bool has_written_ = false;
    bool has_ended_ = false;
    bool is_prepared_ = false;
    bool has_run_hook_ = false;
    std::set<std::string> lockable_;  ///< The SQL names of its tables, where this role may lock them.
    Session session_;
    TransactionFate fate_;
    std::map<std::string, TableWriter> writers_;
    TableWriter* current_ = nullptr;
    std::optional<InPlaceRefresh> refresh_;
    std::optional<ChangeWriter> changes_;
    ChangeAttempt::ConflictHistory conflicts_;
    Clock::time_point prepared_;
    Clock::time_point looked_;
    Clock::time_point written_;
};

}  // namespace

std::unique_ptr<Slot> make_postgres_slot(SinkState& sink, SlotContext context) {
    return std::make_unique<PostgresSlot>(sink, std::move(context));
}

}  // namespace headrace::pg
