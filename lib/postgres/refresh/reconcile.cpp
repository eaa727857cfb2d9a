#include "postgres/refresh/reconcile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "base/strings.hpp"
#include "postgres/load/writer_lock.hpp"
#include "postgres/refresh/partition_scope.hpp"
#include "postgres/target/key.hpp"

namespace headrace::pg {
namespace {

constexpr std::uint64_t first_search_step = 1024;
constexpr std::uint64_t longest_search_step = 32'768;

bool is_conflict(const ServerError& error) {
    return error.sqlstate == "23505" || error.sqlstate == "23P01";
}

/// Runs the statements of one reconciliation, and searches for the rows that the table refuses.
class Reconciler {
public:
    Reconciler(Connection& connection, const Reconciliation& task)
        : connection_(&connection),
          task_(&task),
          keeps_rejected_(keeps_rejected(*task.target, task.effects)),
          sql_(task.rows, !keeps_rejected_),
          traits_(&task.rows.table->traits),
          refers_to_itself_(!traits_->self_references.empty()),
          has_other_index_(traits_->conflict_indexes.size() > 1),
          all_(task.rows.is_numbered ? fmt::format("{} >= 0", row_number_column) : "true") {}

    Reconciled run() {
        const StagedRows& rows = task_->rows;
        const LoadMode mode = task_->target->mode;
        const std::string condition = sync_condition(*task_->target);
        check_stored_keys();
        reject_unmatchable_rows();
        std::vector<std::uint64_t> twins;
        // A row that is rejected must keep neither a later one with its key out, nor a claim on its partition.
        for (bool is_settled = false; !is_settled;) {
            done_ = {};
            connection_->defer("SAVEPOINT headrace_round");
            twins = set_twins_aside(condition);
            const std::string staged = fmt::format("(SELECT * FROM {} WHERE {}) staged", rows.stage, all_);
            apply(mode == LoadMode::replace_partitions ? partition_scope(*connection_, *rows.table, staged)
                                                       : condition);
            is_settled = rejected_.empty() || (twins.empty() && mode != LoadMode::replace_partitions &&
                                               (keeps_rejected_ || rows.key.empty()));
            connection_->defer(is_settled ? "RELEASE headrace_round"
                                          : "ROLLBACK TO headrace_round; RELEASE headrace_round");
            if (!is_settled) withdraw_rejected();
        }
        for (const std::uint64_t twin : twins) reject_twin(twin);
        return done_;
    }

private:
    [[nodiscard]] static std::string among(const std::vector<std::uint64_t>& numbers) {
        return fmt::format("{} IN (SELECT pg_catalog.unnest('{{{}}}'::bigint[]))", row_number_column,
                           fmt::join(numbers, ","));
    }
    [[nodiscard]] static std::string between(std::uint64_t first, std::uint64_t end) {
        return fmt::format("{0} >= {1} AND {0} < {2}", row_number_column, first, end);
    }

    std::uint64_t number(const std::string& sql) {
        return static_cast<std::uint64_t>(connection_->query(sql).at(0).number(0));
    }
    std::uint64_t affected(const std::string& sql) { return sql.empty() ? 0 : connection_->execute_binary(sql, {}); }

    std::vector<std::uint64_t> numbers(const std::string& sql) {
        std::vector<std::uint64_t> all;
        connection_->execute_binary(fmt::format("DECLARE headrace_rows CURSOR FOR {} ORDER BY 1", sql), {});
        for (std::vector<Record> some; !(some = connection_->query("FETCH 10000 FROM headrace_rows")).empty();) {
            for (const Record& row : some) all.push_back(static_cast<std::uint64_t>(row.number(0)));
        }
        connection_->defer("CLOSE headrace_rows");
        return all;
    }

    [[nodiscard]] static ServerError fault(const char* sqlstate, const char* message,
                                           const std::vector<const TableColumn*>& columns) {
        ServerError error;
        error.sqlstate = sqlstate;
        error.message = message;
        for (const TableColumn* column : columns) error.column += (error.column.empty() ? "" : ", ") + column->name;
        return error;
    }

    /// Elsewhere an index sees to that.
    void check_stored_keys() {
        const StagedRows& rows = task_->rows;
        const bool may_repeat = connection_->is_mpp() || traits_->has_heirs || traits_->opaque;
        if (rows.key.empty() || !may_repeat || connection_->query(sql_.twins_in(rows.table->sql_name)).empty()) return;
        throw Error(ErrorCode::destination, "several rows of the table have the same key",
                    "Load it once with `replace`, and no `upsert_key`.");
    }

    /// Such rows could be loaded only by deleting their stored versions.
    void reject_unmatchable_rows() {
        if (!keeps_rejected_ || !task_->rows.is_numbered) return;
        const auto reject_all = [&](const std::string& sql, const ServerError& error) {
            for (const std::uint64_t row : sql.empty() ? std::vector<std::uint64_t>() : numbers(sql))
                reject(row, error);
            withdraw_rejected();
        };
        reject_all(sql_.null_keys(),
                   fault("23502", "the key is NULL, so the row could match no stored one", task_->rows.key));
        reject_all(sql_.other_identities(),
                   fault("428C9", "the stored row has another value in this column, which is GENERATED ALWAYS",
                         sql_.identities()));
    }

    void withdraw_rejected() {
        if (rejected_.empty()) return;
        const std::string rows = among(std::exchange(rejected_, {}));
        connection_->execute(
            keeps_rejected_ ? fmt::format("UPDATE {} SET {} = -1 WHERE {}", task_->rows.stage, row_number_column, rows)
                            : fmt::format("DELETE FROM {} WHERE {}", task_->rows.stage, rows));
    }

    void reject_twin(std::uint64_t row) const {
        task_->reject(row,
                      fault("23505", "duplicate key: an earlier row of the input has the same one", task_->rows.key));
    }

    std::vector<std::uint64_t> set_twins_aside(const std::string& scope) {
        const StagedRows& rows = task_->rows;
        if (!rows.is_numbered || rows.key.empty() || rows.has_distinct_keys) return {};
        std::vector<std::uint64_t> twins = numbers(sql_.twins(scope));
        if (twins.empty()) return {};
        if (!task_->rejects_allowed) reject_twin(twins.front());
        affected(fmt::format("DELETE FROM {} WHERE {} IN ({})", rows.stage, row_number_column, sql_.twins(scope)));
        return twins;
    }

    /// A row may go while the input has another with the value that other tables refer to.
    void check_cascades(const std::string& scope) {
        for (const DeleteEffects::Cascade& cascade : task_->effects.cascades) {
            const std::string sql = sql_.goes_though_given(scope, cascade.columns);
            if (sql.empty() || connection_->query(sql).empty()) continue;
            const std::string columns = printable(fmt::format("{}", fmt::join(cascade.columns, ",")), 300);
            throw Error(ErrorCode::input,
                        fmt::format("a row would be deleted, along with the rows of {} that refer to it, although the "
                                    "input has the same "
                                    "({}) under another key",
                                    printable(cascade.table, 300), columns),
                        fmt::format("Match the rows by that, with `upsert_key` \"{}\".", columns));
        }
    }

    /// A policy, a rule or a trigger can make a DELETE pass rows over. A trigger that marks rows as deleted does so on
    /// purpose.
    void check_deleted(const std::string& scope) {
        if (!task_->effects.may_be_ignored && !traits_->needs_insert && !traits_->opaque) return;
        const std::uint64_t left = number(sql_.count_missing(scope));
        if (left == 0) return;
        const std::string message =
            fmt::format("a policy, rule or trigger has kept {} of the rows that were to be deleted", left);
        if (task_->rows.key.empty() || !task_->effects.may_be_ignored) throw Error(ErrorCode::destination, message);
        if (const Log& log = connection_->endpoint().log) log(LogLevel::warning, message);
    }

    /// A row whose key a trigger rewrites never finds its stored version, which would be deleted every time.
    void check_inserted_keys() {
        const RowCounts& counts = done_.counts;
        if (!keeps_rejected_ || !traits_->has_before_triggers || task_->rows.key.empty() || counts.deleted == 0 ||
            counts.inserted == 0)
            return;
        if (number(sql_.count_matched(all_)) >= counts.inserted + counts.updated + counts.unchanged) return;
        throw Error(ErrorCode::destination,
                    "a trigger changes the keys of new rows, so they cannot be matched with the stored ones",
                    "Give the keys as they are stored, or use `upsert_key` without `sync`.");
    }

    /// Returns the server's refusal, after which nothing of `work` is left.
    template <class Work>
    std::optional<ServerError> refusal_of(Work work) {
        connection_->defer("SAVEPOINT headrace");
        try {
            work();
        } catch (const ServerError& error) {
            if (!error.blames_row()) throw;
            connection_->defer("ROLLBACK TO headrace; RELEASE headrace");
            return error;
        }
        connection_->defer("RELEASE headrace");
        return std::nullopt;
    }

    /// Deletes come first, since new rows may take over unique values. Rows that refer to the deleted ones must be
    /// updated before that, though.
    void apply(const std::string& scope) {
        const auto remove = [&] {
            if (!task_->deletes) return;
            check_cascades(scope);
            done_.counts.deleted = affected(sql_.remove(scope));
            check_deleted(scope);
        };
        const bool is_keyed = !task_->rows.key.empty();
        std::optional<ServerError> refusal;
        const bool must_wait = refers_to_itself_ && is_keyed;
        const bool tries_first = !must_wait || (has_other_index_ && !task_->effects.cascades_to_itself);
        if (tries_first) refusal = refusal_of(remove);
        if (refusal && !must_wait) refuse_delete(*refusal);
        write_all();
        if (tries_first && !refusal) return check_inserted_keys();

        const auto is_whole = [&] { return task_->effects.cascades_to_itself ? number(sql_.count_same(all_)) : 0; };
        const std::uint64_t before = is_whole();
        if (const std::optional<ServerError> late = refusal_of(remove)) refuse_delete(*late);
        if (is_whole() < before)
            throw Error(ErrorCode::input,
                        "some rows of the input refer to rows that it lacks, and deleting those would change them");
        check_inserted_keys();
    }

    [[noreturn]] static void refuse_delete(const ServerError& error) {
        throw Error(
            Failure{.code = ErrorCode::destination,
                    .message = "the rows that the input lacks cannot be deleted: " + printable(error.reason(), 1000),
                    .sqlstate = error.sqlstate});
    }

    void write(const std::string& range, bool reinserts) {
        const std::uint64_t rows = number(fmt::format("SELECT count(*) FROM {} WHERE {}", task_->rows.stage, range));
        if (rows == 0) return;
        const bool may_drop = traits_->has_triggers || traits_->needs_insert || traits_->opaque;
        const std::uint64_t same = may_drop && !task_->rows.key.empty() ? number(sql_.count_same(range)) : 0;
        const std::string update = reinserts ? sql_.reinsert(range) : sql_.update(range);
        RowCounts counts;
        if (refers_to_itself_ && !update.empty() && !reinserts) {
            // Foreign keys are checked at the end of a statement, and either kind of row may refer to the other.
            const Record both =
                connection_
                    ->query(fmt::format(
                        "WITH headrace_updated AS ({} RETURNING 1), headrace_inserted AS ({} RETURNING 1) "
                        "SELECT (SELECT count(*) FROM headrace_updated), (SELECT count(*) FROM headrace_inserted)",
                        update, sql_.insert(range)))
                    .at(0);
            counts = {.inserted = static_cast<std::uint64_t>(both.number(1)),
                      .updated = static_cast<std::uint64_t>(both.number(0))};
        } else {
            counts.updated = std::min(rows, affected(update));
            if (counts.updated < rows) counts.inserted = affected(sql_.insert(range));
        }
        const std::uint64_t rest = rows - std::min(rows, counts.inserted + counts.updated);
        counts.unchanged = may_drop ? std::min(same, rest) : rest;
        done_.counts += counts;
        done_.skipped += rest - counts.unchanged;
    }

    [[nodiscard]] bool may_reinsert() const {
        return has_other_index_ && !task_->rows.key.empty() && !task_->effects.is_noticed && !traits_->has_triggers &&
               !traits_->needs_insert && traits_->sharding == Sharding::none;
    }

    /// An UPDATE checks a unique index row by row, so two rows cannot trade values in one.
    std::optional<ServerError> attempt(const std::string& range) {
        std::optional<ServerError> refusal = refusal_of([&] { write(range, false); });
        if (refusal && is_conflict(*refusal) && may_reinsert() && !refusal_of([&] { write(range, true); }))
            return std::nullopt;
        return refusal;
    }

    void reject(std::uint64_t row, const ServerError& error) {
        task_->reject(row, error);
        rejected_.push_back(row);
    }

    void write_all() {
        const std::optional<ServerError> refusal = attempt(all_);
        if (!refusal) return;
        if (!task_->rows.is_numbered) throw ServerError(*refusal);
        connection_->defer(
            fmt::format("CREATE INDEX ON {0} ({1}); ANALYZE {0} ({1})", task_->rows.stage, row_number_column));
        connection_->execute({});
        // These may yet pass, once later rows have made room for them or become their parents.
        std::vector<std::uint64_t> waiting;
        for (std::uint64_t first = 0, step = first_search_step; first < task_->numbers;) {
            const std::uint64_t end = std::min(first + step, task_->numbers);
            const std::optional<ServerError> error = attempt(between(first, end));
            if (error && end - first > 1) {
                step = (end - first) / 2;
                continue;
            }
            if (error && may_pass_later(*error)) {
                waiting.push_back(first);
            } else if (error) {
                reject(first, *error);
            }
            step = error ? 1 : std::min(2 * step, longest_search_step);
            first = end;
        }
        settle(std::move(waiting));
    }

    [[nodiscard]] bool may_pass_later(const ServerError& error) const {
        return (is_conflict(error) && has_other_index_ && !task_->rows.key.empty()) ||
               (error.sqlstate == "23503" && refers_to_itself_);
    }

    void settle(std::vector<std::uint64_t> waiting) {
        const auto passes = [&](std::uint64_t row) { return !attempt(between(row, row + 1)); };
        for (std::size_t before = 0; before != waiting.size(); std::ranges::reverse(waiting)) {
            if (waiting.empty() || !attempt(among(waiting))) return;
            before = waiting.size();
            std::erase_if(waiting, passes);
        }
        std::ranges::sort(waiting);
        // The stored version of a rejected row may be in the way of others. The next round deletes that.
        if (!keeps_rejected_ && !task_->rows.key.empty()) {
            if (rejected_.empty() && may_reinsert()) reject_without_stored_versions(waiting);
            if (!rejected_.empty()) return;
        }
        reject_refused(waiting);
    }

    void reject_refused(const std::vector<std::uint64_t>& rows) {
        for (const std::uint64_t row : rows) {
            if (const std::optional<ServerError> error = attempt(between(row, row + 1))) reject(row, *error);
        }
    }

    /// Those versions go in any case, so only a row that is refused without them is bad. It changes nothing.
    void reject_without_stored_versions(const std::vector<std::uint64_t>& rows) {
        const Reconciled before = done_;
        connection_->defer("SAVEPOINT headrace_trial");
        if (!refusal_of([&] { affected(sql_.remove_matched(among(rows))); })) reject_refused(rows);
        connection_->defer("ROLLBACK TO headrace_trial; RELEASE headrace_trial");
        done_ = before;
    }

    Connection* connection_;
    const Reconciliation* task_;
    bool keeps_rejected_;
    ReconcileSql sql_;
    const TableTraits* traits_;
    bool refers_to_itself_;
    bool has_other_index_;
    std::string all_;
    Reconciled done_;
    std::vector<std::uint64_t> rejected_;
};

}  // namespace

Reconciled reconcile(Connection& connection, const Reconciliation& task) {
    // For a few rows the index is faster, since the table has just been read. For many, the default work_mem is too
    // small.
    if (!connection.is_mpp()) {
        connection.defer(
            "SET LOCAL jit = off; SET LOCAL cursor_tuple_fraction = 1; SET LOCAL random_page_cost = 1.1; "
            "SELECT pg_catalog.set_config(name, '64MB', true) "
            "FROM pg_catalog.pg_settings WHERE name = 'work_mem' AND setting::bigint < 65536");
    }
    // A deferred refusal could not be traced to its row. A late trigger may mend it, and so may the INSERT after a
    // DELETE.
    const TableTraits& traits = task.rows.table->traits;
    if (!traits.has_after_triggers && !(task.rows.key.empty() && task.effects.is_referenced))
        connection.defer("SET CONSTRAINTS ALL IMMEDIATE");
    return Reconciler(connection, task).run();
}

}  // namespace headrace::pg
