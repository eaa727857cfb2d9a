#include "postgres/refresh/shadow_load.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <map>
#include <ranges>

#include "base/strings.hpp"
#include "postgres/refresh/aftercare.hpp"
#include "postgres/refresh/other_sessions.hpp"
#include "postgres/refresh/reconcile.hpp"
#include "postgres/refresh/swap_obstacles.hpp"
#include "postgres/refresh/table_switch.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/write/upsert_batch.hpp"

namespace headrace::pg {
namespace {

/// The least time for which the switch waits for other sessions. A plain load has less to gain by it.
constexpr std::chrono::seconds replace_patience{10};
constexpr std::chrono::seconds append_patience{1};

bool would_pass_later(const ServerError& error) {
    const Cause cause = cause_of(error.sqlstate);
    return error.sqlstate != "55P03" && (cause == Cause::transient || cause == Cause::server);
}

/// Several slots may have reported one split, as they do for an operator's state.
std::vector<Checkpoint> latest_of(const std::vector<Checkpoint>& checkpoints) {
    std::map<std::string, Checkpoint> by_split;
    for (const Checkpoint& checkpoint : checkpoints) {
        Checkpoint& kept = by_split.try_emplace(checkpoint.split, checkpoint).first->second;
        if (checkpoint.offset > kept.offset) kept = checkpoint;
    }
    const auto values = std::views::values(by_split);
    return {values.begin(), values.end()};
}

}  // namespace

/// Leaves positions and the commit to the load, and keeps the shadows' names out of errors.
class ShadowLoad::ShadowSlot final : public Slot {
public:
    ShadowSlot(ShadowLoad& load, SlotContext context, const std::function<std::unique_ptr<Slot>(SlotContext)>& make)
        : load_(&load), count_(context.count) {
        context.reject = [&load, reject = std::move(context.reject)](Reject row) {
            row.error = load.shadows_->with_live_names(std::move(row.error));
            reject(std::move(row));
        };
        inner_ = make(std::move(context));
        const std::scoped_lock lock(load.mutex_);
        load.slots_.push_back(this);
    }
    ~ShadowSlot() override {
        const std::scoped_lock lock(load_->mutex_);
        std::erase(load_->slots_, this);
    }

    void begin(const BeginContext& context) override {
        renaming([&] { inner_->begin(context); });
        is_open_ = true;
    }
    void write(const Batch& batch) override {
        renaming([&] { inner_->write(batch); });
    }
    void store(std::span<const Checkpoint> checkpoints) override {
        const std::scoped_lock lock(load_->mutex_);
        load_->positions_.insert(load_->positions_.end(), checkpoints.begin(), checkpoints.end());
    }
    void end_input() override { inner_->end_input(); }
    void prepare() override {
        renaming([&] { inner_->prepare(); });
    }
    void commit() override { load_->commit(); }
    Outcome resolve() override { return load_->resolve(); }
    void abort() noexcept override {
        is_open_ = false;
        inner_->abort();
    }
    void idle() override {
        if (is_open_) renaming([&] { inner_->idle(); });
    }

    /// Returns false if it had no transaction.
    bool commit_to_shadows() {
        if (!std::exchange(is_open_, false)) return false;
        try {
            renaming([&] { inner_->commit(); });
        } catch (const Error& error) {
            // Whether these rows are in makes no difference to the live table.
            if (error.code() != ErrorCode::in_doubt) throw;
            throw Error(ErrorCode::transient, error.failure().message);
        }
        return true;
    }
    void count(const RowCounts& counts) const { count_(counts); }

private:
    template <class Call>
    void renaming(Call call) {
        try {
            call();
        } catch (const Error& error) {
            Failure failure = error.failure();
            failure.message = load_->shadows_->with_live_names(failure.message);
            if (failure.reject) failure.reject->error = load_->shadows_->with_live_names(failure.reject->error);
            throw Error(std::move(failure));
        }
    }

    ShadowLoad* load_;
    std::function<void(const RowCounts&)> count_;
    std::unique_ptr<Slot> inner_;
    bool is_open_ = false;
};

void ShadowLoad::release() noexcept {  // NOLINT(bugprone-exception-escape): only out of memory
    sink_->writer_lock().follow({});
    try {
        if (guard_ && live_ && keeps_lock_ && !has_sent_commit_) {
            guard_->execute("ROLLBACK TO headrace_locked; RELEASE headrace_locked");
            return sink_->writer_lock().keep(std::move(guard_));
        }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next attempt finds the lock lost
    }
    // The next attempt would otherwise wait for its lock.
    if (guard_ && !guard_->roll_back() && !fate_.self().pid.empty()) sink_->add_orphan(fate_.self());
    guard_.reset();
}

void ShadowLoad::open_guard() {
    WriterLock& lock = sink_->writer_lock();
    guard_ = lock.take_kept();
    if (!guard_ || !guard_->is_quiet()) {
        Endpoint endpoint = sink_->attempt().endpoint;
        endpoint.stop = lock.new_stop_token();
        guard_ = std::make_unique<Connection>(std::move(endpoint), extra_slot_limit);
        sink_->begin(*guard_);
    }
    lock.follow(sink_->attempt().endpoint.stop);
    fate_.note_session(*guard_, guard_->query(TransactionFate::session_sql()).at(0));
    guard_->clear_limit();
}

std::string ShadowLoad::lock_live_table(const TargetState& target, bool can_restart) {
    try {
        open_guard();
    } catch (const Error& error) {
        if (error.code() == ErrorCode::cancelled) throw;
        return "a swap takes a second connection: " + error.failure().message;
    }
    const LoadMode mode = target.target.mode;
    if (keeps_lock_) {
        sink_->writer_lock().take(*guard_, target.sql_name, target.target, can_restart);
    } else {
        mode == LoadMode::append ? lock_table(*guard_, target.sql_name) : hold_writers_off(*guard_, target.sql_name);
    }
    guard_->defer("SAVEPOINT headrace_locked");
    live_ = describe_table(*guard_, target.sql_name, false);
    began_ = Clock::now();
    return swap_obstacle(*guard_, *live_, mode);
}

std::string ShadowLoad::begin(Connection& connection, TargetState& target, bool can_restart) {
    // Behind a pooler, this keeps one connection while it is found out whether there is a second.
    sink_->begin(connection);
    connection.execute({});
    std::string obstacle = lock_live_table(target, can_restart);
    if (obstacle.empty()) numbers_.push_back(shadows_.emplace(*sink_, *guard_, *live_).number());
    if (obstacle.empty() && target.target.mode == LoadMode::append)
        obstacle = wait_for_lockers(*guard_, shadows_->sql(*guard_).locked_relations(), Clock::now());
    try {
        if (obstacle.empty()) {
            shadows_->create(connection, !can_restart || sink_->learned().needs_indexes_first);
            target.shadow = describe_table(connection, shadows_->sql_name(), false);
        }
    } catch (const ServerError& error) {
        if (would_pass_later(error)) throw;
        obstacle = "no copy of the table can be made: " + printable(error.reason(), 500);
    }
    connection.execute(obstacle.empty() ? "COMMIT" : "ROLLBACK");
    sink_->writer_lock().follow({});
    return obstacle;
}

std::unique_ptr<Slot> ShadowLoad::make_slot(SlotContext context,
                                            const std::function<std::unique_ptr<Slot>(SlotContext)>& make) {
    return std::make_unique<ShadowSlot>(*this, std::move(context), make);
}

void ShadowLoad::make_visible_to_old_snapshots(Connection& connection) {
    sink_->attempt().phase("waiting for readers");
    // Copying takes about as long as loading did.
    const std::string why = wait_for_snapshots(*guard_, Clock::now() + ((Clock::now() - began_) / 2));
    if (why.empty()) return;
    guard_->endpoint().trace(1, "freezing the new rows, because " + why);
    sink_->attempt().phase("freezing rows");
    ShadowTables frozen(*sink_, *guard_, *live_);
    numbers_.push_back(frozen.number());
    guard_->defer("SAVEPOINT headrace_reading");
    frozen.copy_frozen(*shadows_, *guard_, connection);
    guard_->execute("ROLLBACK TO headrace_reading");
    const std::int32_t used_up = shadows_->number();
    shadows_ = std::move(frozen);
    drop_unused_shadows(connection, live_->sql_name, {used_up});
}

std::uint64_t ShadowLoad::count_live_rows() {
    if (const std::optional<std::uint64_t> counted = sink_->writer_lock().rows()) return *counted;
    std::string sql = "SELECT 0";
    for (const std::string& table : shadows_->live_leaves())
        sql += fmt::format(" + (SELECT pg_catalog.count(*) FROM {})", table);
    return static_cast<std::uint64_t>(guard_->query(sql).at(0).number(0));
}

std::string ShadowLoad::prepare_and_switch(RowCounts& counts) {
    const PostgresOptions& options = sink_->options();
    const bool appends = options.target.mode == LoadMode::append;
    std::unique_ptr<Connection> connection = sink_->take_connection();
    if (options.target.mode == LoadMode::replace_partitions) shadows_->keep_filled(*connection);
    if (shadows_->live_leaves().size() > most_swapped_partitions)
        return fmt::format("the input has rows for more than {} partitions", most_swapped_partitions);
    // An old snapshot has seen no rows in an empty table either.
    if (!appends) make_visible_to_old_snapshots(*connection);
    {
        std::future<std::uint64_t> deleted = std::async(std::launch::async, [&] { return count_live_rows(); });
        shadows_->build(*connection);
        counts = {.inserted = sink_->good_rows(), .deleted = deleted.get()};
    }
    sink_->begin(*connection);
    advance_before_commit(*sink_, *connection, *describe_table(*connection, shadows_->sql_name(), false));
    connection->execute("COMMIT");
    sink_->give_back(std::move(connection));
    if (options.check_counts && !appends) options.check_counts(counts);
    const Clock::duration patience = std::max<Clock::duration>(appends ? append_patience : replace_patience,
                                                               (appends ? 1 : 3) * (Clock::now() - began_));
    return switch_tables(*sink_, *guard_, *live_, *shadows_, Clock::now() + patience);
}

RowCounts ShadowLoad::reconcile_with_shadows(const std::string& why) {
    if (const Log& log = guard_->endpoint().log)
        log(LogLevel::info, "replacing the rows in place after all, because " + why);
    sink_->attempt().phase("writing the differences");
    const Target target = sink_->options().target;
    Reconciliation task{.rows = {.table = live_.get(), .stage = shadows_->sql_name()},
                        .target = &target,
                        .effects = delete_effects(*guard_, *live_)};
    for (const TableColumn& column : live_->columns) {
        if (!column.generated) task.rows.columns.push_back(&column);
    }
    task.rows.key = choose_key(*live_, {.mode = LoadMode::replace}, task.rows.columns, task.effects);
    const RowCounts counts = reconcile(*guard_, task).counts;
    // Rows with one key would have been taken for one.
    if (!task.rows.key.empty() && !guard_->query(ReconcileSql(task.rows).twins_in(task.rows.stage)).empty())
        refuse_twins();
    if (sink_->options().check_counts) sink_->options().check_counts(counts);
    advance_before_commit(*sink_, *guard_, *live_);
    return counts;
}

void ShadowLoad::finish() {
    const std::scoped_lock lock(mutex_);
    // The failure that ends this attempt must not end the guard.
    sink_->writer_lock().follow(sink_->attempt().endpoint.stop);
    const std::shared_ptr<void> unfollow(nullptr, [&](void*) { sink_->writer_lock().follow({}); });
    const ShadowSlot* reporter = nullptr;
    for (ShadowSlot* slot : slots_) {
        if (slot->commit_to_shadows()) reporter = slot;
    }
    // Positions go first, since nothing may come between the switch and the commit.
    if (const std::optional<Label>& label = sink_->attempt().label) {
        label->hold(*guard_);
        if (!positions_.empty()) label->store(*guard_, latest_of(positions_));
        if (!positions_.empty()) fate_.note_witness(positions_.front());
    }
    guard_->execute("SAVEPOINT headrace_start");
    RowCounts counts;
    std::string obstacle;
    try {
        try {
            obstacle = prepare_and_switch(counts);
        } catch (const ServerError& error) {
            if (would_pass_later(error) || error.blames_row()) throw;
            obstacle = "the copy could not be finished: " + printable(shadows_->with_live_names(error.reason()), 500);
        }
        has_swapped_ = obstacle.empty();
        if (!has_swapped_ && sink_->options().target.mode == LoadMode::append) {
            sink_->learned().avoids_shadow = true;
            throw Error(ErrorCode::restart, obstacle);
        }
        if (!has_swapped_) {
            guard_->defer("ROLLBACK TO headrace_start");
            counts = reconcile_with_shadows(obstacle);
        }
    } catch (ServerError& error) {
        error.message = shadows_->with_live_names(error.message);
        error.detail = shadows_->with_live_names(error.detail);
        const bool can_tell_more =
            sink_->attempt().can_restart && (!sink_->learned().needs_indexes_first || !obstacle.empty());
        if (!error.blames_row() || !can_tell_more) throw;
        guard_->endpoint().trace(1, "starting again, to find the rows: " + printable(error.reason(), 500));
        sink_->learned().needs_indexes_first = true;
        sink_->learned().avoids_shadow = !obstacle.empty() || sink_->options().target.mode == LoadMode::append;
        throw Error(ErrorCode::restart, error.message);
    }
    fate_.note_transaction(guard_->query("SELECT " + TransactionFate::transaction_sql()).at(0), 0);
    if (reporter != nullptr) reporter->count(counts);
    is_finished_ = true;
}

void ShadowLoad::commit() {
    const std::scoped_lock lock(mutex_);
    if (!is_finished_) {
        sink_->check_early_commit();
        // A plain load whose source asks for a commit must be able to give it one.
        sink_->learned().avoids_shadow = true;
        throw Error(ErrorCode::restart, "the source commits as it goes");
    }
    if (!std::exchange(has_sent_commit_, true)) {
        try {
            with_errors([&] { guard_->commit(); });
        } catch (const Error&) {
            commit_failure_ = std::current_exception();
            sink_->add_orphan(fate_.self());
        }
    }
    if (commit_failure_) std::rethrow_exception(commit_failure_);
}

Outcome ShadowLoad::resolve() {
    const std::scoped_lock lock(mutex_);
    if (!outcome_) outcome_ = fate_.resolve(*sink_);
    return *outcome_;
}

}  // namespace headrace::pg
